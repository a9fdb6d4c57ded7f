"""Shopping sessions: the last events as parallel lists, then a model of which sessions order.

    python pipelines/sessions.py build/sessions [INPUT]

INPUT is JSON Lines in the form of the OTTO data set; the default is a synthetic sample.
"""

import argparse
import pathlib

import tensorflow as tf

import tft_sparse as tfs

LAST = 20


def preprocessing_fn(inputs):
    is_order = tfs.map_values(lambda kind: tf.equal(kind, "orders"), inputs["events.type"])
    # The orders are the label, so the model must not see them. One mask keeps the lists parallel.
    browsing = tfs.subtract(1, is_order)
    aids, kinds, times = (
        tfs.boolean_mask(inputs[f"events.{field}"], browsing) for field in ("aid", "type", "ts")
    )
    items = tfs.compute_and_apply_vocabulary(aids, name="items", top_k=100_000)
    actions = tfs.compute_and_apply_vocabulary(kinds, name="actions")
    # How far into its session each event is. A session of one event divides by zero, and gets 0.
    elapsed = tfs.subtract(times, tfs.reduce_min(times))
    progress = tfs.divide(elapsed, tfs.reduce_max(elapsed))
    return {
        "items": tfs.to_dense(items, LAST, keep="last"),
        "actions": tfs.to_dense(actions, LAST, keep="last"),
        "progress": tfs.to_dense(progress, LAST, keep="last"),
        "ordered": tfs.reduce_max(is_order),
    }


def build_model(output):
    import keras
    from keras import layers, ops

    inputs = {
        "items": keras.Input([LAST], dtype="int64", name="items"),
        "actions": keras.Input([LAST], dtype="int64", name="actions"),
        "progress": keras.Input([LAST], name="progress"),
    }
    embedded = [
        layers.Embedding(tfs.load_vocabulary(output, name).size, 4)(inputs[name])
        for name in ("items", "actions")
    ]
    events = ops.concatenate([*embedded, ops.expand_dims(inputs["progress"], -1)], axis=-1)
    events = layers.Dense(8, activation="relu")(events)
    # Id 0 is padding, which the mean skips. Keras's own masked mean is NaN for an empty session.
    mask = ops.cast(inputs["items"] > 0, "float32")[:, :, None]
    session = ops.sum(events * mask, axis=1) / ops.maximum(ops.sum(mask, axis=1), 1)
    model = keras.Model(inputs, layers.Dense(1, activation="sigmoid")(session))
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
    return model


def main(argv=None):
    here = pathlib.Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=pathlib.Path, help="where the records and the model go")
    parser.add_argument("input", nargs="?", default=str(here / "samples/sessions.jsonl"))
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args(argv)
    output, exported = arguments.folder / "records", arguments.folder / "model"

    tfs.run(
        arguments.input,
        output,
        preprocessing_fn,
        schema=here.parent / "schemas/sessions.json",
        split={"train": 80, "eval": 20},
        split_key="session",
        overwrite=True,
    )

    model = build_model(output)
    train = tfs.load_dataset(output, "train", batch_size=32, label="ordered", shuffle=True)
    held_out = tfs.load_dataset(output, "eval", batch_size=32, label="ordered")
    model.fit(train, validation_data=held_out, epochs=arguments.epochs, shuffle=False, verbose=2)
    tfs.load_transform(output, label="ordered").export(model, exported)

    # From here on only TensorFlow is needed.
    session = {
        "events.aid": tf.ragged.constant([[1517085, 1563459]], tf.int64),
        "events.ts": tf.ragged.constant([[1659304800025, 1659304904511]], tf.int64),
        "events.type": tf.ragged.constant([["clicks", "carts"]]),
    }
    served = tf.saved_model.load(exported)
    print(f"Chance of an order after a click and a cart: {served.serve(session)[0, 0]:.2f}")
    return model


if __name__ == "__main__":
    main()

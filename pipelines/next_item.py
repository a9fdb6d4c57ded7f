"""An event log, next-item examples, a small model, and a raw request to its export.

    python pipelines/next_item.py build/next_item [INPUT]

INPUT has one row per event, with the columns user, item and ts. The default is a synthetic sample.
"""

import argparse
import pathlib

import tensorflow as tf

import tft_sparse as tfs

HISTORY = 20
STEPS = {
    "group_by": "user",
    "order_by": "ts",
    "next": "all",
    "history": HISTORY,
    # Each user's last event tests the model, and the one before it chooses the settings.
    "split": "train,valid,test",
    "split_by": "CASE events_left WHEN 0 THEN 'test' WHEN 1 THEN 'valid' ELSE 'train' END",
    "shuffle": True,
}


def preprocessing_fn(inputs):
    items = tfs.vocabulary([inputs["item"], inputs["next.item"]], name="items")
    # With the latest event first, a position means the same in every row.
    latest = tfs.apply_vocabulary(tfs.reverse(inputs["item"]), items)
    return {
        "history": tfs.to_dense(latest, HISTORY),
        "label": tfs.to_dense(tfs.apply_vocabulary(inputs["next.item"], items), 1),
    }


def build_model(items, width=64, dropout=0.5, negatives=512):
    """A model that scores every item id, by the dot product of its vector and the history's."""
    import keras
    from keras import layers, ops

    class NextItem(keras.Model):
        def __init__(self):
            super().__init__()
            self.vectors = self.add_weight(shape=(items, width), initializer="random_normal")
            self.biases = self.add_weight(shape=(items,), initializer="zeros")
            self.positions = self.add_weight(shape=(HISTORY, width), initializer="ones")
            self.dropout = layers.Dropout(dropout)

        def call(self, inputs, training=False):
            history = inputs["history"]
            real = ops.cast(history > 0, "float32")[:, :, None]  # Id 0 is padding.
            events = ops.take(self.vectors, history, axis=0) * self.positions * real
            taste = ops.sum(events, axis=1) / ops.sqrt(ops.maximum(ops.sum(real, axis=1), 1))
            if training:  # Scoring every item would take most of the time: see compute_loss.
                return self.dropout(taste, training=True)
            return taste @ ops.transpose(self.vectors) + self.biases

        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            if not training:
                return ops.mean(ops.sparse_categorical_crossentropy(y, y_pred, from_logits=True))
            # In training, the label competes with a random sample of the items.
            label, others = y[:, 0], tf.random.uniform([negatives], 1, items, tf.int64)
            own = ops.sum(y_pred * tf.gather(self.vectors, label), 1) + tf.gather(
                self.biases, label
            )
            rest = y_pred @ ops.transpose(tf.gather(self.vectors, others))
            scores = ops.concatenate([own[:, None], rest + tf.gather(self.biases, others)], 1)
            return ops.mean(ops.logsumexp(scores, 1) - own)

    model = NextItem()
    model.compile(keras.optimizers.Adam(0.01), jit_compile=False)
    return model


def main(argv=None):
    here = pathlib.Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=pathlib.Path, help="where the records and the model go")
    parser.add_argument("input", nargs="?", default=str(here / "samples/events.csv"))
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32, help="1024 suits a large log")
    arguments = parser.parse_args(argv)
    output, exported = arguments.folder / "records", arguments.folder / "model"

    tfs.run(
        arguments.input, output, preprocessing_fn, types={"item": "string"}, overwrite=True, **STEPS
    )

    items = tfs.load_vocabulary(output, "items")
    model = build_model(items.size)
    batches = {"batch_size": arguments.batch_size, "label": "label"}
    train = tfs.load_dataset(output, "train", shuffle=True, **batches)
    valid = tfs.load_dataset(output, "valid", **batches)
    model.fit(train, validation_data=valid, epochs=arguments.epochs, shuffle=False, verbose=2)
    tfs.load_transform(output, label="label").export(model, exported)

    # From here on only TensorFlow is needed. A request is a user's raw history, oldest first.
    served = tf.saved_model.load(exported)
    history = ["tent", "stove"]
    scores = served.serve({"item": tf.ragged.constant([history])})[0]
    ranked = (items.tokens[id] for id in tf.argsort(scores, direction="DESCENDING").numpy())
    best = [item for item in ranked if item not in (None, *history)][:3]
    print(f"After a tent and a stove: {best}")
    return model


if __name__ == "__main__":
    main()

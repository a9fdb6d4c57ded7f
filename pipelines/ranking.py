"""Ranking: crosses, encodings and a side table, then a second night that carries the model over.

    python pipelines/ranking.py build/ranking [ITEMS NIGHT1 NIGHT2 ...]

Each night's rows hold an `impression` id, a `country`, the `history` of items seen, the `item`
shown and whether it was `clicked`. ITEMS gives each `item` a `category` and a `price`. The default
is a synthetic sample.
"""

import argparse
import functools
import pathlib

import numpy as np
import tensorflow as tf

import tft_sparse as tfs

HISTORY = 10
CROSSES = 256
NUMBERS = ("price", "popularity", "click_rate", "seen_category")


def preprocessing_fn(inputs, items):
    item, history = tfs.fill_missing(inputs["item"], ""), inputs["history"]
    clicked = tfs.fill_missing(inputs["clicked"], 0)
    vocabulary = tfs.vocabulary(tfs.concat([history, item]), name="items")
    # The saved transform carries the side table, so a request sends only the item.
    shown = tfs.lookup(item, items, key="item", columns=["category", "price"])
    seen = tfs.lookup(history, items, key="item", columns=["category"])
    return {
        "item": tfs.apply_vocabulary(item, vocabulary),
        "history": tfs.to_dense(tfs.apply_vocabulary(history, vocabulary), HISTORY, keep="last"),
        "country_category": tfs.to_dense(
            tfs.cross([inputs["country"], shown["category"]], CROSSES), 1
        ),
        "price": tfs.scale_to_z_score(shown["price"]),
        "popularity": tfs.scale_to_0_1(tfs.count_encode(item)),
        # Each row's rate leaves out its own fold, so the model never sees the row's label in it.
        "click_rate": tfs.target_encode(item, clicked, fold=inputs["impression"]),
        "seen_category": tfs.reduce_max(tfs.isin(seen["category"], shown["category"])),
        "clicked": clicked,
    }


def build_model(output):
    import keras
    from keras import layers, ops

    widths = {"item": [], "history": [HISTORY], "country_category": [1]}
    inputs = {name: keras.Input(shape, dtype="int64", name=name) for name, shape in widths.items()}
    inputs |= {name: keras.Input([], name=name) for name in NUMBERS}
    embed = layers.Embedding(tfs.load_vocabulary(output, "items").size, 2)
    mask = ops.cast(inputs["history"] > 0, "float32")[:, :, None]
    parts = [
        embed(inputs["item"]),
        ops.sum(embed(inputs["history"]) * mask, axis=1) / ops.maximum(ops.sum(mask, axis=1), 1),
        layers.Embedding(1 + CROSSES, 2)(inputs["country_category"])[:, 0],
        ops.stack([inputs[name] for name in NUMBERS], axis=1),
    ]
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(ops.concatenate(parts, axis=1)))
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["auc"])
    return model


def carry_over(earlier, model):
    """Copies the weights. A new item starts from the row of id 1, which it had while unknown."""
    import keras

    for old, new in zip(earlier.layers, model.layers, strict=True):
        weights = old.get_weights()
        if isinstance(new, keras.layers.Embedding):
            (table,) = weights
            added = np.repeat(table[1:2], new.input_dim - len(table), axis=0)
            weights = [np.concatenate([table, added])]
        new.set_weights(weights)


def main(argv=None):
    samples = pathlib.Path(__file__).parent / "samples"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=pathlib.Path, help="where the records and the model go")
    parser.add_argument("items", nargs="?", default=str(samples / "ranking_items.csv"))
    parser.add_argument("nights", nargs="*", default=sorted(samples.glob("ranking_night*")))
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args(argv)
    function = functools.partial(preprocessing_fn, items=arguments.items)

    models, earlier = [], None
    for number, night in enumerate(arguments.nights, 1):
        output = arguments.folder / f"night{number}"
        splits = {"split": {"train": 80, "eval": 20}, "split_key": "impression"}
        tfs.run(night, output, function, keep_ids=earlier, overwrite=True, **splits)
        model = build_model(output)
        if models:
            carry_over(models[-1], model)
        train = tfs.load_dataset(output, "train", batch_size=32, label="clicked", shuffle=True)
        held_out = tfs.load_dataset(output, "eval", batch_size=256, label="clicked")
        model.fit(
            train, validation_data=held_out, epochs=arguments.epochs, shuffle=False, verbose=2
        )
        models.append(model)
        earlier = output
    tfs.load_transform(output, label="clicked").export(model, arguments.folder / "model")

    # From here on only TensorFlow is needed. A request has neither `impression` nor `clicked`.
    candidates = ["i0", "i1", "i2", "i23"]
    request = {
        "country": tf.ragged.constant([["JP"]] * len(candidates)),
        "history": tf.ragged.constant([["i3"]] * len(candidates)),
        "item": tf.ragged.constant([[item] for item in candidates]),
    }
    served = tf.saved_model.load(arguments.folder / "model")
    chances = served.serve(request)[:, 0].numpy()
    for chance, item in sorted(zip(chances, candidates, strict=True), reverse=True):
        print(f"{item}: {chance:.2f}")
    return models


if __name__ == "__main__":
    main()

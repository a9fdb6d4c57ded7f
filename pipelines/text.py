"""Text: tokens, a vocabulary and TF-IDF, then a softmax classifier on sparse batches.

    python pipelines/text.py build/text [TRAIN.tsv DEV.tsv]

The files are in the form of GoEmotions: text, comma-separated label ids and a row id, with no
header. Only rows with one label are used. The default is a synthetic sample.
"""

import argparse
import pathlib

import tensorflow as tf

import tft_sparse as tfs

CLASSES = 28


def words(text):
    """Runs of two or more letters or digits, as scikit-learn finds them."""
    text = tf.strings.lower(text, encoding="utf-8")
    text = tf.strings.regex_replace(text, r"[^\pL\pN_]+", "  ")
    return tf.strings.regex_replace(text, "(^| ).( |$)", " ")


def preprocessing_fn(inputs):
    tokens = tfs.split(tfs.map_values(words, inputs["text"]))
    ids = tfs.compute_and_apply_vocabulary(tokens, name="words", frequency_threshold=2)
    labels = tfs.split(inputs["labels"], ",")
    return {
        "tfidf": tfs.tfidf(ids),
        "labels": tfs.map_values(lambda label: tf.strings.to_number(label, tf.int64), labels),
    }


def batches(output, shuffle):
    """(features, label, weight): only rows with a single label have any weight."""

    def weigh(features, labels):
        single = tf.equal(tfs.lengths(labels), 1)
        return features, tfs.get(labels, 0, 0), tf.cast(single, tf.float32)

    dataset = tfs.load_dataset(output, batch_size=256, label="labels", shuffle=shuffle, seed=0)
    return dataset.map(weigh)


def fit(output, rows, epochs):
    import keras

    # A Dense layer multiplies a sparse batch as it is: [batch, vocabulary] is never built.
    tfidf = keras.Input([tfs.load_vocabulary(output, "words").size], sparse=True, name="tfidf")
    penalty = keras.regularizers.L2(0.5 / rows)  # As in scikit-learn's LogisticRegression.
    softmax = keras.layers.Dense(
        CLASSES, "softmax", kernel_initializer="zeros", kernel_regularizer=penalty
    )
    model = keras.Model({"tfidf": tfidf}, softmax(tfidf))

    train = batches(output, shuffle=True)
    optimizer = keras.optimizers.Adam(
        keras.optimizers.schedules.CosineDecay(0.1, epochs * len(train))
    )
    model.compile(optimizer, "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
    model.fit(train, epochs=epochs, shuffle=False, verbose=2)
    return model


def main(argv=None):
    here = pathlib.Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=pathlib.Path, help="where the records go")
    parser.add_argument("train", nargs="?", default=str(here / "samples/text_train.tsv"))
    parser.add_argument("dev", nargs="?", default=str(here / "samples/text_dev.tsv"))
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args(argv)
    train, dev = arguments.folder / "train", arguments.folder / "dev"

    schema = here.parent / "schemas/text.json"
    options = {"column_names": ["text", "labels", "id"], "overwrite": True}
    manifest = tfs.run(arguments.train, train, preprocessing_fn, schema=schema, **options)
    tfs.run(arguments.dev, dev, transform=train, **options)

    model = fit(train, manifest.rows_written, arguments.epochs)
    _, accuracy = model.evaluate(batches(dev, shuffle=False), verbose=0)
    print(f"Accuracy on the single-label rows of {arguments.dev}: {accuracy:.1%}")
    return model, accuracy


if __name__ == "__main__":
    main()

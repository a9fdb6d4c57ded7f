"""Sparse images: [batch, 32, 96, 3] through TFRecords into a convolution, at any batch size.

    python pipelines/images.py build/images [INPUT]

A row of INPUT lists the pixels that are lit, and has a label from 0 to 2. The default is a
synthetic sample of flat, upright and slanted strokes.
"""

import argparse
import pathlib

import tensorflow as tf

import tft_sparse as tfs

SHAPE = [32, 96, 3]
CLASSES = 3


def preprocessing_fn(inputs):
    positions = [inputs[f"pixels.{axis}"] for axis in ("y", "x", "channel")]
    image = tfs.coo.from_lists(positions, tfs.divide(inputs["pixels.value"], 255), SHAPE)
    return {"image": tfs.coo.annotate(image, SHAPE), "label": inputs["label"]}


def build_model():
    import keras
    from keras import layers

    image = keras.Input(SHAPE, sparse=True, name="image")
    # A convolution needs dense pixels. Only the current batch ever has them.
    pixels = layers.Lambda(tf.sparse.to_dense, output_shape=tuple(SHAPE))(image)
    strokes = layers.GlobalMaxPooling2D()(layers.Conv2D(16, 3, activation="relu")(pixels))
    model = keras.Model({"image": image}, layers.Dense(CLASSES, "softmax")(strokes))
    optimizer = keras.optimizers.Adam(0.03)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def main(argv=None):
    here = pathlib.Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", help="where the records go")
    parser.add_argument("input", nargs="?", default=str(here / "samples/images.jsonl"))
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args(argv)

    schema = here.parent / "schemas/images.json"
    tfs.run(arguments.input, arguments.output, preprocessing_fn, schema=schema, overwrite=True)

    model = build_model()
    batches = tfs.load_dataset(
        arguments.output, batch_size=arguments.batch_size, label="label", shuffle=True
    )
    model.fit(batches, epochs=arguments.epochs, shuffle=False, verbose=2)
    return model


if __name__ == "__main__":
    main()

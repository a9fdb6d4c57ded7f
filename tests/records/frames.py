"""TFRecord frames by TensorFlow's own writer and reader."""

import pathlib
import tempfile

import tensorflow as tf


def framed(records):
    with tempfile.NamedTemporaryFile() as file:
        with tf.io.TFRecordWriter(file.name) as writer:
            for record in records:
                writer.write(record)
        return pathlib.Path(file.name).read_bytes()


def unframed(content):
    with tempfile.NamedTemporaryFile() as file:
        pathlib.Path(file.name).write_bytes(content)
        return list(tf.data.TFRecordDataset(file.name).as_numpy_iterator())

"""Arrow arrays to eager tensors and back, with no Python object per value."""

from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

_BUCKETS = np.iinfo(np.int64).max


def row_splits(column: pa.Array) -> np.ndarray:
    """Where each row starts in `column.flatten()`, and where the last one ends."""
    offsets = column.offsets.to_numpy()
    return offsets - offsets[0]


def to_vector(values: pa.Array) -> tf.Tensor:
    if not pa.types.is_large_binary(values.type):
        return tf.constant(values.to_numpy())
    _, offsets, content = values.buffers()
    splits = np.frombuffer(offsets, np.int64, len(values) + 1, values.offset * 8)
    return _cut(content, splits)


def _cut(content: Any, splits: np.ndarray) -> tf.Tensor:
    """The byte ranges of a buffer between consecutive `splits`, as a vector of strings."""
    whole = bytes(memoryview(content).cast("B")[splits[0] : splits[-1]]) if len(content) else b""
    text = tf.constant(whole)  # Given bytes, the op would fail once and try again more slowly.
    return tf.raw_ops.Substr(input=text, pos=splits[:-1] - splits[0], len=np.diff(splits))


def from_vector(values: tf.Tensor) -> pa.Array:
    if values.dtype != tf.string:
        return pa.array(view(values))
    splits = np.zeros(values.shape[0] + 1, np.int64)
    np.cumsum(view(tf.strings.length(values)), dtype=np.int64, out=splits[1:])
    content = tf.strings.reduce_join(values, axis=0).numpy()
    buffers = [None, pa.py_buffer(splits), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(splits) - 1, buffers)


def view(numbers: tf.Tensor) -> np.ndarray:
    """`numbers.numpy()` without the copy."""
    return np.asarray(memoryview(numbers))


def fingerprints(strings: tf.Tensor) -> np.ndarray:
    """63-bit FarmHash fingerprints, which TensorFlow promises never to change."""
    return view(tf.strings.to_hash_bucket_fast(strings, _BUCKETS))


def row_fingerprints(numbers: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """`fingerprints` of the bytes between consecutive `splits`, as uint64."""
    lengths = np.diff(splits)
    if len(numbers) and (lengths == lengths[0]).all():
        # The same hashes, with no string made for each row. The op is slower given an array.
        hashes = tf.fingerprint(tf.constant(numbers.reshape(len(lengths), -1)))
        return view(hashes).view("<u8")[:, 0] % np.uint64(_BUCKETS)
    return fingerprints(_cut(numbers, splits * numbers.itemsize)).view(np.uint64)

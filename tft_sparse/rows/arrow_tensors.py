"""Arrow arrays to eager tensors and back, with no Python object per value."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tft_sparse.schema.arrow_compat import string_buffers
from tft_sparse.upstream.tf_serving import eager_tensor

_BUCKETS = np.iinfo(np.int64).max
_FEW_STRINGS = 256
"""Up to here, making a Python object of each string takes less time than one more op."""
_ALIGNMENT = 64
"""TensorFlow's kernels can use memory in place only if it starts at a multiple of this."""


def row_splits(column: pa.Array) -> np.ndarray:
    """Where each row starts in `column.flatten()`, and where the last one ends."""
    offsets = column.offsets.to_numpy()
    return offsets - offsets[0]


def to_vector(values: pa.Array) -> tf.Tensor:
    if not pa.types.is_large_binary(values.type):
        start = values.buffers()[1] if len(values) and not values.offset else None
        if start and start.address % _ALIGNMENT == 0 and tf.executing_eagerly():
            return tf.experimental.dlpack.from_dlpack(values.__dlpack__())
        return tf.constant(values.to_numpy())
    if len(values) <= _FEW_STRINGS:
        return eager_tensor(values.to_numpy(zero_copy_only=False), tf.string)
    splits, content = string_buffers(values)
    return cut(content, splits[:-1], np.diff(splits))


def int_vector(size: int) -> np.ndarray:
    """Room for int64s that `to_vector` will not have to copy."""
    return np.frombuffer(pa.allocate_buffer(8 * size), np.int64)


def cut(content: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> tf.Tensor:
    """Ascending ranges of bytes, as a vector of strings."""
    first, end = (starts[0], starts[-1] + lengths[-1]) if len(starts) else (0, 0)
    text = tf.constant(content[first:end].tobytes())
    return tf.raw_ops.Substr(input=text, pos=starts - first, len=lengths)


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

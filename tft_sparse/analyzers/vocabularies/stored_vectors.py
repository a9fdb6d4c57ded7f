"""Vectors that the saved transform carries as files, such as a value for each of millions of keys.

As constants they would be copied with every copy of the graph. Instead each is read once, when the
transform loads, as a lookup table is.
"""

import uuid

import pyarrow as pa
import tensorflow as tf

from tft_sparse.analyzers.vocabularies import vocabulary_table
from tft_sparse.analyzers.vocabularies.vocabulary_lookup import path_text
from tft_sparse.errors import Error
from tft_sparse.rows import arrow_tensors
from tft_sparse.upstream import tft_analyzers

_MOST_BYTES = 2**31 - 2**20
"""A TensorProto holds no more."""


def format_vector(values: pa.Array) -> bytes:
    if values.nbytes > _MOST_BYTES:
        raise Error(
            f"the values of these keys take {values.nbytes / 2**30:.1f} GB, and the limit is 2 GB. "
            "Use fewer keys, say by tfs.hash."
        )
    with tf.init_scope():
        return tf.io.serialize_tensor(arrow_tensors.to_vector(values)).numpy()


def read_vector(path: str | tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """The vector in a file that `format_vector` filled, without a copy for each batch."""
    if tf.executing_eagerly():
        return _parse(path, dtype)
    if not tf.compat.v1.executing_eagerly_outside_functions():
        raise Error("this needs TensorFlow 2 behaviour. Leave out force_tf_compat_v1.")
    with tf.init_scope():
        stored = _Stored(tf.saved_model.Asset(path_text(path)), dtype)
        if not vocabulary_table.is_saving():
            stored.fill()
    vector = tf.raw_ops.ReadVariableOp(resource=stored.resource_handle, dtype=dtype)
    vector.set_shape([None])
    return vector


class _Stored(tft_analyzers.FileResource):
    """A variable that is filled from its file, and so is in no checkpoint and never trained."""

    def __init__(self, file: tf.saved_model.Asset, dtype: tf.DType) -> None:
        super().__init__(file)
        self._dtype, self._name = dtype, f"tft_sparse_{uuid.uuid4().hex}"

    def create(self) -> tf.Tensor:
        return tf.raw_ops.VarHandleOp(dtype=self._dtype, shape=[None], shared_name=self._name)

    def fill(self) -> tf.Operation | None:
        value = _parse(self.file, self._dtype)
        return tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=value)


def _parse(file: str | tf.Tensor | tf.saved_model.Asset, dtype: tf.DType) -> tf.Tensor:
    return tf.reshape(tf.io.parse_tensor(tf.io.read_file(file), dtype), [-1])

"""The row model: any kind of tensor in, the same kind out. No other module branches on kind."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any, TypeAlias

import tensorflow as tf

from tft_sparse import partitions
from tft_sparse.errors import Error
from tft_sparse.ids import IdRange, id_range_of, set_id_range
from tft_sparse.partitions import Partition

Feature: TypeAlias = tf.Tensor | tf.SparseTensor | tf.RaggedTensor


class Kind(enum.IntEnum):
    """Ordered so that a result has the greatest kind among its inputs."""

    DENSE = 1
    RAGGED = 2
    SPARSE = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """A batch of lists: every value in one vector, and the row that each belongs to."""

    values: tf.Tensor
    partition: Partition
    kind: Kind
    row_shape: tuple[int | None, ...] | None = None
    """A dense batch's shape without the batch: `()` or `(k,)`. None once lengths may vary."""
    inner_splits: tuple[tf.Tensor, ...] = ()
    """For lists of lists, the row splits of each level below `partition`."""
    id_range: IdRange | None = None

    def with_values(self, values: tf.Tensor, id_range: IdRange | None = None) -> "Rows":
        """The same rows with new values."""
        return dataclasses.replace(self, values=values, id_range=id_range)

    def with_partition(self, values: tf.Tensor, partition: Partition) -> "Rows":
        """These values, or some of them, in rows of other lengths."""
        kind = Kind.SPARSE if self.kind is Kind.DENSE else self.kind
        return Rows(values, partition, kind, id_range=self.id_range)

    def checked_values(self) -> tf.Tensor:
        """The values for an analyzer, which would otherwise never run the alignment check."""
        if self.kind is not Kind.SPARSE:
            return self.values
        # The graph optimizer drops a control dependency or an IdentityN, but not this Reshape.
        return tf.reshape(self.values, tf.minimum([-1], self.partition.nrows))

    def to_tensor(self) -> Feature:
        values = _writable(self.values)
        if self.kind is Kind.DENSE and self.row_shape:
            (width,) = self.row_shape
            shape = [self.partition.nrows, self.partition.width if width is None else width]
            values = tf.reshape(values, shape)
        if self.id_range:
            set_id_range(values, self.id_range)
        if self.kind is Kind.DENSE:
            return values
        if self.kind is Kind.RAGGED:
            splits = (self.partition.splits, *self.inner_splits)
            return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)
        tensor = tf.SparseTensor(self.partition.indices, values, self.partition.dense_shape)
        partitions.remember(tensor, self.partition)
        return tensor


def read(x: Any, argument: str = "x", *, nested: bool = False) -> Rows:
    """The rows of `x`. Lists of lists are refused unless `nested`."""
    if isinstance(x, tf.compat.v1.SparseTensorValue):
        x = tf.SparseTensor.from_value(x)
    if isinstance(x, tf.SparseTensor):
        return _read_sparse(x, argument)
    if isinstance(x, tf.RaggedTensor):
        return _read_ragged(x, argument, nested)
    return _read_dense(tf.convert_to_tensor(x), argument)


def read_many(features: Mapping[str, Any]) -> list[Rows]:
    """`read` for each feature, lists of lists included, with one alignment check for all."""
    unchecked = {
        argument: x
        for argument, x in features.items()
        if isinstance(x, tf.SparseTensor) and x.shape.rank == 2 and not partitions.remembered(x)
    }
    if len(unchecked) > 1 and not tf.executing_eagerly():
        partitions.check_together(list(unchecked.values()), list(unchecked))
    return [read(x, argument, nested=True) for argument, x in features.items()]


def _read_sparse(x: tf.SparseTensor, argument: str) -> Rows:
    if x.shape.rank not in (2, None):
        raise Error(
            f"`{argument}` is a SparseTensor of rank {x.shape.rank}, but lists have rank 2. "
            "If its positions mean something, use tfs.coo."
        )
    partition = partitions.checked_partition(x, argument)
    return Rows(x.values, partition, Kind.SPARSE, id_range=id_range_of(x.values))


def _read_ragged(x: tf.RaggedTensor, argument: str, nested: bool) -> Rows:
    if x.shape.rank > 2 and not nested:
        raise Error(
            f"`{argument}` holds lists of lists (shape {x.shape}). Call tfs.flatten on it first."
        )
    id_range = id_range_of(x.flat_values)
    if x.flat_values.shape.rank > 1:
        inner = tf.RaggedTensor.from_tensor(
            x.flat_values, ragged_rank=x.flat_values.shape.rank - 1, row_splits_dtype=tf.int64
        )
        x = x.with_row_splits_dtype(tf.int64).with_flat_values(inner)
    outer, *inner_splits = (tf.cast(splits, tf.int64) for splits in x.nested_row_splits)
    partition = Partition(splits=outer)
    return Rows(x.flat_values, partition, Kind.RAGGED, None, tuple(inner_splits), id_range)


def _read_dense(x: tf.Tensor, argument: str) -> Rows:
    if x.shape.rank not in (1, 2):
        raise Error(
            f"`{argument}` has shape {x.shape}, but a dense feature is [batch] or [batch, k]. "
            "Reshape it first."
        )
    shape = tf.shape(x, out_type=tf.int64)
    nrows = shape[0]
    width = shape[1] if x.shape.rank == 2 else tf.constant(1, tf.int64)
    partition = Partition(nrows=nrows, width=width, splits=tf.range(nrows + 1) * width)
    values = tf.reshape(x, [-1]) if x.shape.rank == 2 else x
    return Rows(values, partition, Kind.DENSE, tuple(x.shape[1:]), id_range=id_range_of(x))


def _writable(values: tf.Tensor) -> tf.Tensor:
    """A tf.Example holds int64, float32 and strings only."""
    if values.dtype == tf.string:
        return values
    return tf.cast(values, tf.float32 if values.dtype.is_floating else tf.int64)

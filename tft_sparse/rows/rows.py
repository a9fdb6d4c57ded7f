"""The row model: any kind of tensor in, the same kind out. No other module branches on kind."""

import dataclasses
import enum
import reprlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import partitions, positional
from tft_sparse.rows.checks import after_check, fail_if
from tft_sparse.rows.ids import IdRange, id_range_of, with_id_range
from tft_sparse.rows.partitions import Partition

AnyTensor: TypeAlias = tf.Tensor | tf.SparseTensor | tf.RaggedTensor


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

    def select(self, wanted: tf.Tensor) -> "Rows":
        """The values for which the boolean vector `wanted` is true, each still in its list."""
        chosen = tf.reshape(tf.where(wanted), [-1])
        values = tf.gather(self.values, chosen)
        if not self.inner_splits:
            return self.with_partition(values, self.partition.select(chosen))
        *outer, innermost = self.inner_splits
        inner_splits = (*outer, Partition(splits=innermost).select(chosen).splits)
        return dataclasses.replace(self, values=values, inner_splits=inner_splits)

    def flattened(self) -> "Rows":
        """Each row's values as one list."""
        if not self.inner_splits:
            return self
        splits = self.partition.splits
        for inner in self.inner_splits:
            splits = tf.gather(inner, splits)
        return self.with_partition(self.values, Partition(splits=splits))

    def row_of(self, places: tf.Tensor) -> tf.Tensor:
        """The rows that hold the values at a few `places`."""
        ends = self.flattened().partition.ends
        return tf.searchsorted(ends, places, side="right", out_type=tf.int64)

    def checked_values(self) -> tf.Tensor:
        """The values for an analyzer, which would otherwise never run the alignment check."""
        check = self.partition.check
        return self.values if check is None else after_check(check, self.values)

    def to_tensor(self) -> AnyTensor:
        values = writable(self.values)
        if self.kind is Kind.DENSE and self.row_shape:
            values = tf.reshape(values, self.partition.dense_shape)
            values.set_shape([None, *self.row_shape])
        values = with_id_range(values, self.id_range)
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
    x = as_feature(x, argument)
    if isinstance(x, tf.SparseTensor):
        return _read_sparse(x, argument)
    if isinstance(x, tf.RaggedTensor):
        return _read_ragged(x, argument, nested)
    return _read_dense(x, argument)


def as_feature(x: Any, argument: str) -> AnyTensor:
    """`x` as a tensor of some kind. A Python list of lists becomes ragged."""
    if isinstance(x, AnyTensor):
        return x
    if isinstance(x, tf.compat.v1.SparseTensorValue):
        return tf.SparseTensor.from_value(x)
    if isinstance(x, tf.compat.v1.ragged.RaggedTensorValue):
        return tf.RaggedTensor.from_nested_row_splits(
            x.flat_values, x.nested_row_splits, validate=False
        )
    try:
        if not isinstance(x, list | tuple) or any(map(tf.is_tensor, x)):
            return tf.convert_to_tensor(x)
        tensor = tf.ragged.constant(x)
    except (TypeError, ValueError) as error:
        raise Error(
            f"`{argument}` is {reprlib.repr(x)}. Pass a dense, sparse or ragged tensor, or a list "
            "of rows whose values have one type."
        ) from error
    return tf.cast(tensor, tf.int64) if tensor.dtype == tf.int32 else tensor


def values_of(x: AnyTensor) -> tf.Tensor:
    """The tensor that holds the values of `x`, whatever its rank and alignment."""
    if isinstance(x, tf.RaggedTensor):
        return x.flat_values
    return x.values if isinstance(x, tf.SparseTensor) else x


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
    if positional.marked_shape(x) is not None:
        raise Error(
            f"`{argument}` is annotated as positional, so it does not hold lists. Use tfs.coo, "
            "or take its values as lists with tfs.left_align or tfs.coo.to_lists."
        )
    partition = partitions.checked_partition(x, argument)
    return Rows(x.values, partition, Kind.SPARSE, id_range=id_range_of(x.values))


def _read_ragged(x: tf.RaggedTensor, argument: str, nested: bool) -> Rows:
    if x.shape.rank is None:
        raise Error(f"`{argument}` has an unknown rank. Give it one with tf.ensure_shape.")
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
    inner_splits = tuple(tf.cast(splits, tf.int64) for splits in x.nested_row_splits[1:])
    partition = partitions.of_splits(x.row_splits)
    return Rows(x.flat_values, partition, Kind.RAGGED, None, inner_splits, id_range)


def _read_dense(x: tf.Tensor, argument: str) -> Rows:
    if x.shape.rank not in (1, 2):
        raise Error(
            f"`{argument}` has shape {x.shape}, but a dense feature is [batch] or [batch, k]. "
            "Reshape it first."
        )
    if x.shape.rank == 1:
        values, nrows, width = x, tf.size(x, out_type=tf.int64), tf.constant(1, tf.int64)
    else:
        values = tf.reshape(x, [-1])
        # tf.shape would make other ops when a learned width is known than when it is not.
        nrows, width = tf.unstack(tf.raw_ops.Shape(input=x, out_type=tf.int64), num=2)
    partition = Partition(nrows=nrows, uniform_length=width)
    return Rows(values, partition, Kind.DENSE, tuple(x.shape[1:]), id_range=id_range_of(x))


def writable(values: tf.Tensor) -> tf.Tensor:
    """A tf.Example holds int64, float32 and strings only."""
    if values.dtype == tf.string:
        return values
    return tf.cast(values, tf.float32 if values.dtype.is_floating else tf.int64)


def numbers(values: tf.Tensor, argument: str) -> tf.Tensor:
    """`values` as int64, float32 or float64, with none changed. Strings are refused."""
    if values.dtype == tf.string:
        raise Error(
            f"`{argument}` holds strings, but numbers are needed. "
            f"Convert it with tfs.map_values(tf.strings.to_number, {argument})."
        )
    return values if values.dtype == tf.float64 else writable(values)


def exact_floats(values: tf.Tensor, fix: str) -> tf.Tensor:
    """Ints as float32, to stand among floats. One that would change is refused."""
    floats = tf.cast(values, tf.float32)
    check = fail_if(
        tf.not_equal(tf.cast(floats, tf.int64), values),
        f"ints among floats make the result float32, which cannot hold {{}} exactly. {fix}",
        lambda first: [tf.gather(values, first)],
    )
    return after_check(check, floats)


def untyped(values: tf.Tensor) -> bool:
    """Whether these are the values of a Python list such as `[[], []]`, which fit any type."""
    return values.dtype == tf.float32 and tf.executing_eagerly() and values.shape == [0]

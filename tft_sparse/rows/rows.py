"""The row model: any kind of tensor in, the same kind out. No other module branches on kind."""

import dataclasses
import enum
import math
import reprlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import fillers, ids, partitions, positional, precision, stock_ids
from tft_sparse.rows.checks import after_check
from tft_sparse.rows.ids import IdRange
from tft_sparse.rows.partitions import Partition, places_of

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
    """As exact as they are known: float64 for a float32 result that remembers them."""
    partition: Partition
    kind: Kind
    row_shape: tuple[int | None, ...] | None = None
    """A dense batch's shape without the batch: `()` or `(k,)`. None once lengths may vary."""
    inner_splits: tuple[tf.Tensor, ...] = ()
    """For lists of lists, the row splits of each level below `partition`."""
    id_range: IdRange | None = None
    float_type: tf.DType = tf.float32
    """The type in which floats are returned, by the rule in `precision`."""

    def with_values(self, values: tf.Tensor, id_range: IdRange | None = None) -> "Rows":
        """The same rows with new values."""
        return dataclasses.replace(self, values=values, id_range=id_range)

    def of_feature(self, given: tf.Tensor) -> "Rows":
        """These rows, with the id range and float type of the values that the user passed."""
        id_range, float_type = ids.id_range_of(given), precision.float_type(given)
        return dataclasses.replace(self, id_range=id_range, float_type=float_type)

    def with_partition(self, values: tf.Tensor, partition: Partition) -> "Rows":
        """These values, or some of them, in rows of other lengths."""
        kind = Kind.SPARSE if self.kind is Kind.DENSE else self.kind
        return Rows(values, partition, kind, id_range=self.id_range, float_type=self.float_type)

    def take(self, places: tf.Tensor, partition: Partition | None = None) -> "Rows":
        """The values or inner lists at `places`, in the rows of `partition` or else in these."""
        if self.inner_splits:
            inner_splits, values = tf.raw_ops.RaggedGather(
                params_nested_splits=self.inner_splits,
                params_dense_values=self.values,
                indices=places,
                OUTPUT_RAGGED_RANK=len(self.inner_splits),
            )
            partition = partition or self.partition
            return dataclasses.replace(
                self, values=values, partition=partition, inner_splits=tuple(inner_splits)
            )
        taken = dataclasses.replace(self, values=tf.gather(self.values, places))
        return taken.with_partition(taken.values, partition) if partition else taken

    def select(self, wanted: tf.Tensor) -> "Rows":
        """The values for which the boolean vector `wanted` is true, each still in its list."""
        chosen = places_of(wanted)
        if not self.inner_splits:
            return self.take(chosen, self.partition.select(chosen))
        values = tf.gather(self.values, chosen)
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

    def with_kind_of(self, *others: "Rows") -> "Rows":
        """These lists in the greatest kind among the inputs. Lists of lists stay ragged."""
        kind = max(each.kind for each in (self, *others))
        return self if self.inner_splits else dataclasses.replace(self, kind=kind)

    def row_of(self, places: tf.Tensor) -> tf.Tensor:
        """The rows that hold the values at a few `places`."""
        ends = self.flattened().partition.ends
        return tf.searchsorted(ends, places, side="right", out_type=tf.int64)

    def checked_values(self) -> tf.Tensor:
        """The values for an analyzer, which would otherwise never run the alignment check."""
        check = self.partition.check
        return self.values if check is None else after_check(check, self.values)

    def with_filler(
        self, value: Any, argument: str, *, may_become_floats: bool = False
    ) -> tuple["Rows", tf.Tensor]:
        """These rows and the padding or default `value`, by default 0 or "", in one type."""
        if value is None and (
            not self.id_range.zero_is_padding if self.id_range else stock_ids.are_among(self.values)
        ):
            raise Error(
                "`x` holds ids from a stock TFT function, where 0 is a real token or bucket, so 0 "
                f"cannot also stand for nothing. Pass `{argument}`, such as {argument}=-1, or "
                "make the ids with tfs functions, which keep 0 for padding."
            )
        values, filler = fillers.beside(
            self.values, value, argument, self.float_type, may_become_floats
        )
        return self.with_values(values, ids.widened(self.id_range, filler)), filler

    def result(self, values: tf.Tensor) -> tf.Tensor:
        """A dense result made from these rows' values, with the right type and id range."""
        return ids.with_id_range(precision.result(values, self.float_type), self.id_range)

    def to_tensor(self) -> AnyTensor:
        values = self.values
        if self.kind is Kind.DENSE and self.row_shape:
            values = precision.move(self._as_matrix, values)
        values = self.result(values)
        if self.kind is Kind.DENSE:
            return values
        if self.kind is Kind.RAGGED:
            splits = (self.partition.splits, *self.inner_splits)
            return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)
        tensor = tf.SparseTensor(self.partition.indices, values, self.partition.dense_shape)
        partitions.remember(tensor, self.partition)
        return tensor

    def _as_matrix(self, values: tf.Tensor) -> tf.Tensor:
        matrix = tf.reshape(values, self.partition.dense_shape)
        matrix.set_shape([None, *(self.row_shape or ())])
        return matrix


def read(x: Any, argument: str = "x", *, nested: bool = False) -> Rows:
    """The rows of `x`. Lists of lists are refused unless `nested`."""
    x = as_feature(x, argument)
    given = values_of(x)
    values = precision.unrounded(given)
    if isinstance(x, tf.SparseTensor):
        lists = Rows(values, _sparse_partition(x, argument), Kind.SPARSE)
    elif isinstance(x, tf.RaggedTensor):
        lists = _read_ragged(x, values, argument, nested)
    else:
        lists = _read_dense(values, argument)
    return lists.of_feature(given)


def as_feature(x: Any, argument: str) -> AnyTensor:
    """`x` as a tensor of some kind. A Python list of lists becomes ragged.

    Its floats are float32 unless one is too large for that, as in a column of doubles.
    """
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
        tensor = tf.ragged.constant(x, tf.float64 if _needs_float64(x) else None)
    except (TypeError, ValueError) as error:
        raise Error(
            f"`{argument}` is {reprlib.repr(x)}. Pass a dense, sparse or ragged tensor, or a list "
            "of rows whose values have one type."
        ) from error
    return tf.cast(tensor, tf.int64) if tensor.dtype == tf.int32 else tensor


def _needs_float64(lists: Any) -> bool:
    numbers = [each for each in tf.nest.flatten(lists) if isinstance(each, int | float)]
    return any(isinstance(each, float) for each in numbers) and any(
        precision.EXACT_IN_FLOAT32 <= abs(each) < math.inf for each in numbers
    )


def values_of(x: AnyTensor) -> tf.Tensor:
    """The tensor that holds the values of `x`, whatever its rank and alignment."""
    if isinstance(x, tf.RaggedTensor):
        return x.flat_values
    return x.values if isinstance(x, tf.SparseTensor) else x


def _sparse_partition(x: tf.SparseTensor, argument: str) -> Partition:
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
    return partitions.checked_partition(x, argument)


def _read_ragged(x: tf.RaggedTensor, values: tf.Tensor, argument: str, nested: bool) -> Rows:
    if x.shape.rank is None:
        raise Error(f"`{argument}` has an unknown rank. Give it one with tf.ensure_shape.")
    if x.shape.rank > 2 and not nested:
        raise Error(
            f"`{argument}` holds lists of lists (shape {x.shape}). Call tfs.flatten on it first."
        )
    if values.shape.rank > 1:
        inner = tf.RaggedTensor.from_tensor(
            values, ragged_rank=values.shape.rank - 1, row_splits_dtype=tf.int64
        )
        values = inner.flat_values
        x = x.with_row_splits_dtype(tf.int64).with_flat_values(inner)
    inner_splits = tuple(tf.cast(splits, tf.int64) for splits in x.nested_row_splits[1:])
    partition = partitions.of_splits(x.row_splits)
    return Rows(values, partition, Kind.RAGGED, None, inner_splits)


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
    return Rows(values, partition, Kind.DENSE, tuple(x.shape[1:]))


def numbers(values: tf.Tensor, argument: str) -> tf.Tensor:
    """`values` as int64, float32 or float64, with none changed. Strings are refused."""
    if values.dtype == tf.string:
        raise Error(
            f"`{argument}` holds strings, but numbers are needed. "
            f"Convert it with tfs.map_values(tf.strings.to_number, {argument})."
        )
    return precision.standard(values)


def widest_float_type(features: Iterable[Rows]) -> tf.DType:
    """The type of a float result of all these features."""
    return max((each.float_type for each in features), key=lambda dtype: dtype.size)


def untyped(values: tf.Tensor) -> bool:
    """Whether these are the values of a Python list such as `[[], []]`, which fit any type."""
    return values.dtype == tf.float32 and tf.executing_eagerly() and values.shape == [0]

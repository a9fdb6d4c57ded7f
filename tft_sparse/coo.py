"""Sparse tensors of any rank whose positions mean something. An absent entry is zero."""

from collections.abc import Sequence

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.mappers import arithmetic
from tft_sparse.rows import ids, positional, precision, rows, scalars
from tft_sparse.rows.checks import after_check, fail_if, public
from tft_sparse.rows.pairing import parallel
from tft_sparse.rows.partitions import Partition, places_of
from tft_sparse.rows.rows import AnyTensor, Kind, Rows
from tft_sparse.rows.scalars import Scalar

__all__ = ["add", "annotate", "divide", "from_lists", "multiply", "to_lists"]

_HIGH = 2**32


@public
def add(x: tf.SparseTensor, y: tf.SparseTensor) -> tf.SparseTensor:
    """`x + y`, by position.

    Args:
        x: A sparse tensor of numbers, of rank 2 or more.
        y: Another of the same rank.

    Returns:
        A tensor with an entry wherever either has one.

    >>> x = tf.SparseTensor([[0, 2]], [1], [2, 3])
    >>> y = tf.SparseTensor([[0, 0], [0, 2]], [5, 6], [2, 3])
    >>> tf.sparse.to_dense(add(x, y)).numpy().tolist()
    [[5, 0, 7], [0, 0, 0]]
    """
    union = _Union(x, y)
    return union.result(arithmetic.combine(tf.add, union.x, union.y))


@public
def multiply(x: tf.SparseTensor, y: tf.SparseTensor) -> tf.SparseTensor:
    """`x * y`, by position.

    Args:
        x: A sparse tensor of numbers, of rank 2 or more.
        y: Another of the same rank.

    Returns:
        A tensor with an entry wherever both have one.

    >>> x = tf.SparseTensor([[0, 2]], [2], [2, 3])
    >>> y = tf.SparseTensor([[0, 0], [0, 2]], [5, 6], [2, 3])
    >>> tf.sparse.to_dense(multiply(x, y)).numpy().tolist()
    [[0, 0, 12], [0, 0, 0]]
    """
    union = _Union(x, y)
    return union.result(arithmetic.combine(tf.multiply, union.x, union.y), union.in_x & union.in_y)


@public
def divide(x: tf.SparseTensor, y: tf.SparseTensor, *, on_zero: Scalar = 0.0) -> tf.SparseTensor:
    """`x / y`, by position. An absent entry of `y` is a zero divisor.

    Args:
        x: A sparse tensor of numbers, of rank 2 or more.
        y: Another of the same rank.
        on_zero: What a zero divisor gives: a number, "drop" or "error". A number does not replace a
            NaN in `x`.

    Returns:
        Floats, with an entry wherever `x` has one.

    >>> x = tf.SparseTensor([[0, 1], [0, 2]], [1, 3], [2, 3])
    >>> y = tf.SparseTensor([[0, 0], [0, 2]], [5, 6], [2, 3])
    >>> tf.sparse.to_dense(divide(x, y, on_zero=-1)).numpy().tolist()
    [[0.0, -1.0, 0.5], [0.0, 0.0, 0.0]]
    """
    union = _Union(x, y)
    values, by_zero = arithmetic.quotients(union.x, union.y, on_zero, union.float_type)
    if not isinstance(on_zero, str):
        return union.result(values, union.in_x)
    if on_zero == "drop":
        return union.result(values, union.in_x & ~by_zero)
    check = fail_if(
        union.in_x & by_zero,
        '`y` is zero or absent at [{}]. Pass a number or "drop" as `on_zero` to allow that.',
        lambda first: [positional.spell(tf.gather(union.indices, first))],
    )
    return union.result(precision.move(lambda x: after_check(check, x), values), union.in_x)


@public
def to_lists(x: tf.SparseTensor) -> tuple[list[tf.SparseTensor], tf.SparseTensor]:
    """Each row's entries as parallel lists, without loss.

    Args:
        x: A sparse tensor of rank 2 or more.

    Returns:
        A list of indices for each axis after the batch, and the list of values.

    >>> from tft_sparse import to_ragged
    >>> (columns,), values = to_lists(tf.SparseTensor([[0, 1], [0, 4]], [7, 8], [2, 5]))
    >>> to_ragged(columns).to_list(), to_ragged(values).to_list()
    ([[1, 4], []], [[7, 8], []])
    """
    x = _sparse(x, "x")
    ordered = positional.ordered(x, "x")
    row_ids, *axes = tf.unstack(ordered.indices, num=x.shape.rank, axis=1)
    partition = Partition(nrows=x.dense_shape[0], row_ids=row_ids)
    values = Rows(ordered.values, partition, Kind.SPARSE).of_feature(x.values)
    return [values.with_values(axis).to_tensor() for axis in axes], values.to_tensor()


@public
def from_lists(
    indices: Sequence[AnyTensor], values: AnyTensor, shape: Sequence[Scalar]
) -> tf.SparseTensor:
    """Undoes `to_lists`.

    Args:
        indices: One feature of ints for each axis after the batch.
        values: A feature parallel to those.
        shape: The size of each axis after the batch: ints or analyzers' results.

    Returns:
        A sparse tensor, marked as by `annotate`.

    >>> tf.sparse.to_dense(from_lists([[[2, 0], []]], [[7, 8], []], [3])).numpy().tolist()
    [[8, 0, 7], [0, 0, 0]]
    """
    if not isinstance(indices, list | tuple) or not indices:
        raise Error("`indices` must be a list with one feature per axis, such as [columns].")
    sizes = _sizes(shape, len(indices))
    named = {f"indices[{axis}]": each for axis, each in enumerate(indices)}
    entries, *axes = parallel({"values": values, **named})
    for name, axis in zip(named, axes, strict=True):
        if not axis.values.dtype.is_integer:
            raise Error(f"`{name}` holds {axis.values.dtype.name} values. Pass ints.")
    columns = [entries.partition.row_ids, *(tf.cast(axis.values, tf.int64) for axis in axes)]
    dense_shape = tf.concat([[entries.partition.nrows], sizes], axis=0)
    tensor = tf.SparseTensor(tf.stack(columns, axis=1), entries.values, dense_shape)
    return _annotated(
        positional.ordered(tensor, "indices"), sizes, entries.float_type, entries.id_range
    )


@public
def annotate(x: tf.SparseTensor, shape: Sequence[Scalar]) -> tf.SparseTensor:
    """Marks an output to be written with its positions, and read back as the same tensor.

    Args:
        x: A sparse tensor of rank 2 or more. It is not changed.
        shape: The size of each axis after the batch: ints or analyzers' results.

    Returns:
        The tensor to return from the `preprocessing_fn`.

    >>> annotate(tf.SparseTensor([[0, 4]], [7], [2, 5]), [10]).dense_shape.numpy().tolist()
    [2, 10]
    """
    x = _sparse(x, "x")
    sizes = _sizes(shape, x.shape.rank - 1)
    resized = tf.SparseTensor(x.indices, x.values, tf.concat([x.dense_shape[:1], sizes], axis=0))
    float_type, id_range = precision.float_type(x.values), ids.id_range_of(x.values)
    return _annotated(positional.ordered(resized, "x"), sizes, float_type, id_range)


class _Union:
    """Two tensors' values at every position where either has an entry, in row-major order."""

    def __init__(self, x: tf.SparseTensor, y: tf.SparseTensor) -> None:
        x, y = _sparse(x, "x"), _sparse(y, "y")
        if x.shape.rank != y.shape.rank:
            raise Error(f"`x` has shape {x.shape} but `y` has {y.shape}. Pass tensors of one rank.")
        marks = [mark for mark in map(positional.marked_shape, (x, y)) if mark is not None]
        if len(marks) == 2 and not x.shape[1:].is_compatible_with(y.shape[1:]):
            raise Error(f"`x` has shape {x.shape} but `y` has {y.shape}. Annotate them alike.")
        self.float_type = precision.float_type(x.values, y.values)
        self.sizes = marks[0] if marks else None
        # Unannotated widths are often just each batch's widest row, so they may differ.
        nrows = x.dense_shape[:1], y.dense_shape[:1]
        check = fail_if(
            tf.not_equal(*nrows),
            "`x` has {} rows but `y` has {}. Pass features of one batch.",
            lambda first: [tf.gather(each, first) for each in nrows],
        )
        sizes = self.sizes
        if sizes is None:
            sizes = tf.maximum(x.dense_shape[1:], y.dense_shape[1:])
        self.dense_shape = tf.concat([nrows[0] + check, sizes], axis=0)
        self.static_shape = x.shape.most_specific_compatible_shape(y.shape)
        x, y = (
            positional.ordered(tf.SparseTensor(each.indices, each.values, self.dense_shape), name)
            for name, each in (("x", x), ("y", y))
        )
        # Merging the entries' numbers, not their values, tells an absent entry from a zero.
        x_count, y_count = (tf.size(each.values, out_type=tf.int64) for each in (x, y))
        self.indices, numbers, _ = tf.raw_ops.SparseAdd(
            a_indices=x.indices,
            a_values=tf.range(1, x_count + 1),
            a_shape=self.dense_shape,
            b_indices=y.indices,
            b_values=tf.range(_HIGH, (y_count + 1) * _HIGH, _HIGH),
            b_shape=self.dense_shape,
            thresh=tf.constant(0, tf.int64),
        )
        x_numbers = tf.bitwise.bitwise_and(numbers, _HIGH - 1)
        y_numbers = tf.bitwise.right_shift(numbers, 32)
        self.in_x, self.in_y = x_numbers > 0, y_numbers > 0
        self.x = _or_zero(rows.numbers(x.values, "x"), x_numbers)
        self.y = _or_zero(rows.numbers(y.values, "y"), y_numbers)

    def result(self, values: tf.Tensor, wanted: tf.Tensor | None = None) -> tf.SparseTensor:
        indices = self.indices
        if wanted is not None:
            chosen = places_of(wanted)
            indices = tf.gather(indices, chosen)
            values = precision.move(lambda each: tf.gather(each, chosen), values)
        values = precision.result(values, self.float_type)
        tensor = tf.SparseTensor(indices, values, self.dense_shape)
        if self.sizes is not None:
            return _annotated(tensor, self.sizes, self.float_type)
        sizes = self.static_shape[1:]
        tensor.set_shape([None, *sizes])
        positional.keep_positions(tensor, sizes.as_list() if sizes.is_fully_defined() else None)
        return tensor


def _or_zero(values: tf.Tensor, numbers: tf.Tensor) -> tf.Tensor:
    """The values with these numbers, counted from 1; number 0 gives a zero."""
    return tf.gather(tf.concat([tf.zeros([1], values.dtype), values], axis=0), numbers)


def _sparse(x: tf.SparseTensor, argument: str) -> tf.SparseTensor:
    x = rows.as_feature(x, argument)
    if not isinstance(x, tf.SparseTensor) or (x.shape.rank or 0) < 2:
        raise Error(
            f"`{argument}` must be a SparseTensor of known rank, 2 or more, but is a "
            f"{type(x).__name__} of shape {x.shape}. Build one with tfs.coo.from_lists."
        )
    return x


def _sizes(shape: Sequence[Scalar], count: int) -> tf.Tensor:
    if isinstance(shape, tf.Tensor) and shape.shape.rank == 1:
        shape = tf.unstack(shape)
    if scalars.is_scalar(shape) or len(shape) != count:
        raise Error(
            f"`shape` is {shape!r}. Pass a list of {count}: one size per axis, without the batch."
        )
    # A negative size that is not known yet fails later, when no entry fits inside it.
    return tf.stack([scalars.length(size, "shape")[0] for size in shape])


def _annotated(
    x: tf.SparseTensor, sizes: tf.Tensor, float_type: tf.DType, id_range: ids.IdRange | None = None
) -> tf.SparseTensor:
    values = precision.result(precision.move(tf.identity, x.values), float_type)
    values = ids.with_id_range(values, id_range)
    tensor = tf.SparseTensor(tf.identity(x.indices), values, x.dense_shape)
    positional.annotate(tensor, sizes)
    return tensor

"""Mappers that give one value per row, as dense `[batch]`."""

from collections.abc import Callable

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import precision, rows, scalars
from tft_sparse.rows.checks import after_check, fail_if, public
from tft_sparse.rows.pairing import pair
from tft_sparse.rows.partitions import Partition
from tft_sparse.rows.rows import AnyTensor, Rows
from tft_sparse.rows.scalars import Scalar


@public
def get(x: AnyTensor, index: Scalar, default: Scalar) -> tf.Tensor:
    """Each row's value at `index`, counted from the end if negative, or `default` if it has none.

    >>> get([[1, 2], []], -1, 9).numpy().tolist()
    [2, 9]
    """
    lists = rows.read(x)
    place = scalars.to_tensor(index, "index")
    if not place.dtype.is_integer:
        raise Error(f"`index` is {index!r}. Pass an int.")
    place = tf.cast(place, tf.int64)
    starts, ends = lists.partition.starts, lists.partition.ends
    sources = tf.where(place < 0, ends, starts) + place
    found = tf.reshape(tf.where((sources >= starts) & (sources < ends)), [-1])
    picked = tf.gather(lists.values, tf.gather(sources, found))
    return _scatter(lists.with_values(picked, lists.id_range), found, default, "default")


@public
def fill_missing(x: AnyTensor, value: Scalar) -> tf.Tensor:
    """An optional scalar as dense `[batch]`, with `value` for an empty row or a NaN.

    A fraction or a float tensor as `value`, such as a mean, makes ints float32.

    >>> fill_missing([[1.0], [float("nan")], []], 2).numpy().tolist()
    [1.0, 2.0, 2.0]
    """
    lists = rows.read(x)
    partition = lists.partition
    check = _at_most_one(
        partition,
        "`x` has {} values in row {}, but an optional scalar has at most one. "
        "For lists, use tfs.to_dense, tfs.get or a reduction such as tfs.reduce_mean.",
    )
    if partition.has("row_ids"):
        found = partition.row_ids
    else:
        found = tf.reshape(tf.where(partition.lengths), [-1])
    return _scatter(lists, after_check(check, found), value, "value", fill_nan=True)


@public
def contains(x: AnyTensor, value: AnyTensor | Scalar) -> tf.Tensor:
    """1 for each row that holds `value`, else 0. `value` may be a feature with one per row.

    >>> contains([["a", "b"], ["c"], []], "b").numpy().tolist()
    [1, 0, 0]
    """
    x = rows.as_feature(x, "x")
    rows.read(x)  # Refuses lists of lists, which `pair` would take beside a scalar.
    if not scalars.is_scalar(value) and (given := rows.read(value, "value")).row_shape != ():
        message = "`value` has {} values in row {}. Pass one value per row, say with tfs.get."
        check = _at_most_one(given.partition, message)
        value = given.with_values(after_check(check, given.values)).to_tensor()
    lists, wanted = pair({"x": x, "value": value}, spread_scalars=False)
    hits = tf.reshape(tf.where(_equal(lists, wanted)), [-1])
    return tf.sign(lists.partition.select(hits).lengths)


@public
def reduce_sum(x: AnyTensor, *, default: Scalar = 0) -> tf.Tensor:
    """Each row's sum without its NaNs, or `default` if nothing is left.

    >>> reduce_sum([[1, 2], []]).numpy().tolist()
    [3, 0]
    """
    lists = _numbers(x)
    rough, counts = _sums_and_counts(lists)
    if lists.values.dtype.is_floating:
        return _or_default(lists.with_values(rough), counts > 0, default)
    sums = _by_row(tf.math.segment_sum, lists.values, lists.partition)
    check = fail_if(
        tf.abs(rough - tf.cast(sums, tf.float64)) > 2.0**62,
        "the sum of row {} is too large for int64. Make `x` float with tfs.multiply(x, 1.0).",
        lambda first: [first],
    )
    return _or_default(lists.with_values(sums), counts > check, default)


@public
def reduce_mean(x: AnyTensor, *, default: Scalar = 0) -> tf.Tensor:
    """Each row's mean without its NaNs, or `default` if nothing is left.

    >>> reduce_mean([[-3, -1], [], [2]]).numpy().tolist()
    [-2.0, 0.0, 2.0]
    """
    lists = _numbers(x)
    sums, counts = _sums_and_counts(lists)
    return _or_default(lists.with_values(sums / tf.cast(counts, tf.float64)), counts > 0, default)


@public
def reduce_min(x: AnyTensor, *, default: Scalar | None = None) -> tf.Tensor:
    """Each row's least value that is not NaN, or `default` if it has none.

    >>> reduce_min([[3, 1], []], default=-1).numpy().tolist()
    [1, -1]
    """
    return _extreme(_numbers(x), default, greatest=False)


@public
def reduce_max(x: AnyTensor, *, default: Scalar | None = None) -> tf.Tensor:
    """Each row's greatest value that is not NaN, or `default` if it has none.

    >>> reduce_max([[-3, -1], []]).numpy().tolist()
    [-1, 0]
    """
    return _extreme(_numbers(x), default, greatest=True)


def _numbers(x: AnyTensor) -> Rows:
    lists = rows.read(x)
    return lists.with_values(rows.numbers(lists.values, "x"), lists.id_range)


def _at_most_one(partition: Partition, message: str) -> tf.Tensor:
    """Refuses a row of several values; `message` takes their number and the row."""
    if not partition.has("positions"):
        lengths = partition.lengths
        return fail_if(lengths > 1, message, lambda first: [tf.gather(lengths, first), first])

    def details(second_value: tf.Tensor) -> list[tf.Tensor]:
        row = tf.gather(partition.row_ids, second_value)
        end = tf.searchsorted(partition.row_ids, row, side="right", out_type=tf.int64)
        return [end - second_value + 1, row]

    return fail_if(partition.positions > 0, message, details)


def _equal(lists: Rows, sought: Rows) -> tf.Tensor:
    values, wanted = precision.standard(lists.values), precision.standard(sought.values)
    if (values.dtype == tf.string) != (wanted.dtype == tf.string):
        raise Error(
            f"`x` holds {values.dtype.name} values and `value` {wanted.dtype.name}. "
            "Pass strings for both, or numbers for both."
        )
    if values.dtype.is_floating and wanted.dtype.is_floating:
        dtype = values.dtype if values.dtype == wanted.dtype else tf.float64
        values, wanted = (
            tf.cast(precision.comparable(each, lists.float_type), dtype)
            for each in (values, wanted)
        )
    if values.dtype == wanted.dtype:
        return tf.equal(values, wanted)
    # As floats, neighbouring large ints are equal; as ints, fractions are.
    return tf.equal(tf.cast(values, tf.float64), tf.cast(wanted, tf.float64)) & tf.equal(
        tf.cast(values, tf.int64), tf.cast(wanted, tf.int64)
    )


def _by_row(reduce: Callable[..., tf.Tensor], values: tf.Tensor, partition: Partition) -> tf.Tensor:
    """A `tf.math.segment_*` reduction, which by itself would leave out trailing empty rows."""
    reduced = reduce(values, partition.row_ids)
    return tf.pad(reduced, [[0, partition.nrows - tf.size(reduced, out_type=tf.int64)]])


def _counts(lists: Rows, nan: tf.Tensor) -> tf.Tensor:
    """The number of values in each row that are not NaN."""
    partition = lists.partition
    return partition.lengths - partition.select(tf.reshape(tf.where(nan), [-1])).lengths


def _sums_and_counts(lists: Rows) -> tuple[tf.Tensor, tf.Tensor]:
    values, counts = lists.values, lists.partition.lengths
    if values.dtype.is_floating:
        nan = tf.math.is_nan(values)
        values, counts = tf.where(nan, tf.zeros([], values.dtype), values), _counts(lists, nan)
    return _by_row(tf.math.segment_sum, tf.cast(values, tf.float64), lists.partition), counts


def _extreme(lists: Rows, default: Scalar | None, *, greatest: bool) -> tf.Tensor:
    values, partition = lists.values, lists.partition
    counts = partition.lengths
    if values.dtype.is_floating:
        nan = tf.math.is_nan(values)
        worst = tf.constant(float("-inf" if greatest else "inf"), values.dtype)
        values, counts = tf.where(nan, worst, values), _counts(lists, nan)
    reduce = tf.math.segment_max if greatest else tf.math.segment_min
    best = _by_row(reduce, values, partition)
    return _or_default(lists.with_values(best, lists.id_range), counts > 0, default)


def _or_default(reduced: Rows, present: tf.Tensor, default: Scalar | None) -> tf.Tensor:
    reduced, filler = reduced.with_filler(default, "default", may_become_floats=True)
    return reduced.result(tf.where(present, reduced.values, filler))


def _scatter(
    picked: Rows, found: tf.Tensor, default: Scalar, argument: str, *, fill_nan: bool = False
) -> tf.Tensor:
    """The values of `picked` in the rows `found`, and `default` in all others."""
    picked, filler = picked.with_filler(default, argument, may_become_floats=True)
    values = picked.values
    if fill_nan and values.dtype.is_floating:
        values = tf.where(tf.math.is_nan(values), filler, values)
    result = tf.raw_ops.SparseToDense(
        sparse_indices=found,
        output_shape=[picked.partition.nrows],
        sparse_values=values,
        default_value=filler,
        validate_indices=False,
    )
    return picked.result(result)

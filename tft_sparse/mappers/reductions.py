"""Each row's sum, mean, minimum and maximum."""

from collections.abc import Callable

import tensorflow as tf

from tft_sparse.rows import rows
from tft_sparse.rows.checks import fail_if, public
from tft_sparse.rows.partitions import Partition, places_of
from tft_sparse.rows.rows import AnyTensor, Rows
from tft_sparse.rows.scalars import Scalar


@public
def reduce_sum(x: AnyTensor, *, default: Scalar = 0) -> tf.Tensor:
    """Each row's sum, without its NaNs.

    Args:
        x: A feature of numbers.
        default: The result for a row with nothing left.

    Returns:
        Dense `[batch]`. Floats are summed in float64; an overflow of int64 is an error.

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
    """Each row's mean, without its NaNs.

    Args:
        x: A feature of numbers.
        default: The result for a row with nothing left.

    Returns:
        Floats, as dense `[batch]`.

    >>> reduce_mean([[-3, -1], [], [2]]).numpy().tolist()
    [-2.0, 0.0, 2.0]
    """
    lists = _numbers(x)
    sums, counts = _sums_and_counts(lists)
    return _or_default(lists.with_values(sums / tf.cast(counts, tf.float64)), counts > 0, default)


@public
def reduce_min(x: AnyTensor, *, default: Scalar | None = None) -> tf.Tensor:
    """Each row's least value that is not NaN.

    Args:
        x: A feature of numbers.
        default: The result for a row with nothing left, by default 0. Ids from stock TFT functions
            need one, such as -1.

    Returns:
        Dense `[batch]`.

    >>> reduce_min([[3, 1], []], default=-1).numpy().tolist()
    [1, -1]
    """
    return _extreme(_numbers(x), default, greatest=False)


@public
def reduce_max(x: AnyTensor, *, default: Scalar | None = None) -> tf.Tensor:
    """Each row's greatest value that is not NaN.

    Args:
        x: A feature of numbers.
        default: The result for a row with nothing left, by default 0. Ids from stock TFT functions
            need one, such as -1.

    Returns:
        Dense `[batch]`.

    >>> reduce_max([[-3, -1], []]).numpy().tolist()
    [-1, 0]
    """
    return _extreme(_numbers(x), default, greatest=True)


def _numbers(x: AnyTensor) -> Rows:
    lists = rows.read(x)
    return lists.with_values(rows.numbers(lists.values, "x"), lists.id_range)


def _by_row(reduce: Callable[..., tf.Tensor], values: tf.Tensor, partition: Partition) -> tf.Tensor:
    """A `tf.math.segment_*` reduction, which by itself would leave out trailing empty rows."""
    reduced = reduce(values, partition.row_ids)
    return tf.pad(reduced, [[0, partition.nrows - tf.size(reduced, out_type=tf.int64)]])


def _counts(lists: Rows, nan: tf.Tensor) -> tf.Tensor:
    """The number of values in each row that are not NaN."""
    partition = lists.partition
    return partition.lengths - partition.select(places_of(nan)).lengths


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

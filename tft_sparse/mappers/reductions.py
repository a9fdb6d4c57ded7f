"""Each row's sum, mean, minimum and maximum.

Lists of vectors are regrouped into one list for each component of each row, and then reduced
like any other lists.
"""

from collections.abc import Callable

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import rows
from tft_sparse.rows.checks import after_check, fail_if, public
from tft_sparse.rows.partitions import Partition, places_of, range_lists, ranges
from tft_sparse.rows.rows import AnyTensor, Rows
from tft_sparse.rows.scalars import Scalar


@public
def reduce_sum(x: AnyTensor, *, default: Scalar = 0) -> AnyTensor:
    """Each row's sum, without its NaNs.

    Args:
        x: A feature of numbers, or lists of vectors.
        default: The result for a row with nothing left.

    Returns:
        Dense `[batch]`, or a ragged vector for each row. An overflow of int64 is an error.

    >>> reduce_sum([[1, 2], []]).numpy().tolist()
    [3, 0]
    """
    lists, vectors = _read(x)
    rough, counts = _sums_and_counts(lists)
    if lists.values.dtype.is_floating:
        return _or_default(lists.with_values(rough), counts > 0, default, vectors)
    sums = _by_row(tf.math.segment_sum, lists.values, lists.partition)
    check = fail_if(
        tf.abs(rough - tf.cast(sums, tf.float64)) > 2.0**62,
        "the sum of row {} is too large for int64. Make `x` float with tfs.multiply(x, 1.0).",
        lambda first: [tf.gather(vectors.row_ids, first) if vectors else first],
    )
    return _or_default(lists.with_values(sums), counts > check, default, vectors)


@public
def reduce_mean(x: AnyTensor, *, default: Scalar = 0) -> AnyTensor:
    """Each row's mean, without its NaNs.

    Args:
        x: A feature of numbers, or lists of vectors.
        default: The result for a row with nothing left.

    Returns:
        Floats, as dense `[batch]`, or a ragged vector for each row.

    >>> reduce_mean([[-3, -1], [], [2]]).numpy().tolist()
    [-2.0, 0.0, 2.0]
    >>> reduce_mean([[[1, 2], [3, 4]], []]).to_list()
    [[2.0, 3.0], []]
    """
    lists, vectors = _read(x)
    sums, counts = _sums_and_counts(lists)
    return _or_default(
        lists.with_values(sums / tf.cast(counts, tf.float64)), counts > 0, default, vectors
    )


@public
def reduce_min(x: AnyTensor, *, default: Scalar | None = None) -> AnyTensor:
    """Each row's least value that is not NaN.

    Args:
        x: A feature of numbers, or lists of vectors.
        default: The result for a row with nothing left, by default 0. Ids from stock TFT functions
            need one, such as -1.

    Returns:
        Dense `[batch]`, or a ragged vector for each row.

    >>> reduce_min([[3, 1], []], default=-1).numpy().tolist()
    [1, -1]
    """
    return _extreme(x, default, greatest=False)


@public
def reduce_max(x: AnyTensor, *, default: Scalar | None = None) -> AnyTensor:
    """Each row's greatest value that is not NaN.

    Args:
        x: A feature of numbers, or lists of vectors.
        default: The result for a row with nothing left, by default 0. Ids from stock TFT functions
            need one, such as -1.

    Returns:
        Dense `[batch]`, or a ragged vector for each row.

    >>> reduce_max([[-3, -1], []]).numpy().tolist()
    [-1, 0]
    """
    return _extreme(x, default, greatest=True)


def _read(x: AnyTensor) -> tuple[Rows, Partition | None]:
    """The lists to reduce and, for lists of vectors, the row that each result belongs to."""
    lists = rows.read(x, nested=True)
    lists = lists.with_values(rows.numbers(lists.values, "x"), lists.id_range)
    if len(lists.inner_splits) > 1:
        raise Error(
            f"`x` has rank {len(lists.inner_splits) + 2}, but lists of vectors have rank 3. "
            "Call tfs.flatten on it to reduce all of a row's values."
        )
    return _by_component(lists) if lists.inner_splits else (lists, None)


def _by_component(lists: Rows) -> tuple[Rows, Partition]:
    outer, widths = lists.partition, Partition(splits=lists.inner_splits[0]).lengths
    row_widths = _by_row(tf.math.segment_max, widths, outer)
    expected = tf.gather(row_widths, outer.row_ids)
    check = fail_if(
        (widths > 0) & (widths < expected),
        "row {} of `x` has vectors of {} and of {} values, which do not line up. To reduce all "
        "of its values together, call tfs.flatten first.",
        lambda first: [tf.gather(each, first) for each in (outer.row_ids, widths, expected)],
    )
    vectors = Partition(lengths=after_check(check, row_widths))
    # Empty vectors take no room, so a component recurs at even steps through its row's values.
    flat = lists.flattened()
    starts, ends = flat.partition.starts, flat.partition.ends
    components = range_lists(
        ranges(starts, starts + vectors.lengths),
        tf.gather(ends, vectors.row_ids),
        tf.gather(row_widths, vectors.row_ids),
    )
    return flat.take(*components), vectors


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


def _extreme(x: AnyTensor, default: Scalar | None, *, greatest: bool) -> AnyTensor:
    lists, vectors = _read(x)
    values, partition = lists.values, lists.partition
    counts = partition.lengths
    if values.dtype.is_floating:
        nan = tf.math.is_nan(values)
        worst = tf.constant(float("-inf" if greatest else "inf"), values.dtype)
        values, counts = tf.where(nan, worst, values), _counts(lists, nan)
    reduce = tf.math.segment_max if greatest else tf.math.segment_min
    best = _by_row(reduce, values, partition)
    return _or_default(lists.with_values(best, lists.id_range), counts > 0, default, vectors)


def _or_default(
    reduced: Rows, present: tf.Tensor, default: Scalar | None, vectors: Partition | None
) -> AnyTensor:
    reduced, filler = reduced.with_filler(default, "default", may_become_floats=True)
    values = tf.where(present, reduced.values, filler)
    return (
        reduced.with_partition(values, vectors).to_tensor() if vectors else reduced.result(values)
    )

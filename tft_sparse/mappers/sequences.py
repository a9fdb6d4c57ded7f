"""Mappers that follow the order of each row, such as a user's events. Lengths do not change."""

import tensorflow as tf

from tft_sparse.mappers import arithmetic, moves
from tft_sparse.rows import precision, rows, scalars
from tft_sparse.rows.checks import public
from tft_sparse.rows.partitions import places_of, prepend, ranges
from tft_sparse.rows.rows import AnyTensor, Rows
from tft_sparse.rows.scalars import Scalar

_WIDTH_STEP = 32


@public
def reverse(x: AnyTensor) -> AnyTensor:
    """Reverses each row.

    Args:
        x: A feature, or lists of vectors.

    Returns:
        The same values, last first.

    >>> reverse([[1, 2, 3], []]).to_list()
    [[3, 2, 1], []]
    """
    lists = rows.read(x, nested=True)
    return lists.take(ranges(lists.partition.ends - 1, lists.partition.starts - 1, -1)).to_tensor()


@public
def shift(x: AnyTensor, n: Scalar, *, value: Scalar) -> AnyTensor:
    """Moves each row's values `n` positions later, dropping those that pass its end.

    Args:
        x: A feature.
        n: An int or an analyzer's result. A negative one moves the values earlier.
        value: What fills the positions left open.

    Returns:
        Lists of the same lengths. With `n=1`, each position holds the value before it.

    >>> shift([[1, 2, 3], []], 1, value=0).to_list()
    [[0, 1, 2], []]
    """
    lists, filler = rows.read(x).with_filler(value, "value")
    steps, partition = scalars.integer(n, "n"), lists.partition
    if isinstance(n, int) and n >= 0:
        is_open = partition.positions < steps
    else:  # The position that each value would come from lies outside its row.
        sources = ranges(-steps, partition.lengths - steps)
        is_open = (sources < 0) | (ranges(partition.lengths + steps, steps, -1) <= 0)
    values = tf.where(is_open, filler, tf.roll(lists.values, steps, 0))
    return lists.with_values(values, lists.id_range).to_tensor()


@public
def positions(x: AnyTensor, *, reverse: bool = False) -> AnyTensor:
    """Numbers each row's values from 0.

    Args:
        x: A feature.
        reverse: Whether to count from the end, so that the last value is 0.

    Returns:
        int64 lists of the same lengths.

    >>> positions([["a", "b", "c"], []]).to_list()
    [[0, 1, 2], []]
    >>> positions([["a", "b", "c"], []], reverse=True).to_list()
    [[2, 1, 0], []]
    """
    lists = rows.read(x)
    partition = lists.partition
    numbers = ranges(partition.lengths - 1, -1, -1) if reverse else partition.positions
    return lists.with_values(numbers).to_tensor()


@public
def diff(x: AnyTensor, *, first: Scalar = 0) -> AnyTensor:
    """Each value less the one before it, such as the time since the previous event.

    Args:
        x: A feature of numbers.
        first: The result for a row's first value. A fraction makes ints floats.

    Returns:
        Lists of the same lengths. An overflow of int64 is an error.

    >>> diff([[10, 15, 35], []]).to_list()
    [[0, 5, 20], []]
    """
    lists = rows.read(x)
    values, is_start = rows.numbers(lists.values, "x"), tf.equal(lists.partition.positions, 0)
    previous = tf.roll(values, 1, 0)
    if values.dtype.is_integer:  # The step from another row's value must not overflow.
        previous = tf.where(is_start, values, previous)
    gaps = lists.with_values(arithmetic.combine(tf.subtract, values, previous))
    if values.dtype.is_integer and isinstance(first, int) and first == 0:
        return gaps.to_tensor()
    gaps, filler = gaps.with_filler(first, "first", may_become_floats=True)
    values = precision.move(lambda x: tf.where(is_start, tf.cast(filler, x.dtype), x), gaps.values)
    return gaps.with_values(values).to_tensor()


@public
def cumsum(x: AnyTensor) -> AnyTensor:
    """Each row's running sum. A NaN stays in its place and adds nothing.

    Args:
        x: A feature of numbers.

    Returns:
        Lists of the same lengths. Floats are summed in float64; an overflow of int64 is an error.

    >>> cumsum([[10, 15, 35], []]).to_list()
    [[10, 25, 60], []]
    """
    lists = rows.read(x)
    values, partition = rows.numbers(lists.values, "x"), lists.partition
    if values.dtype.is_floating:
        nan, values = tf.math.is_nan(values), tf.cast(values, tf.float64)
        terms = lists.with_values(tf.where(nan, tf.zeros([], tf.float64), values))
        return lists.with_values(tf.where(nan, values, _running_floats(terms))).to_tensor()
    # A sum through the whole batch may wrap around, but the differences within it are exact.
    totals = tf.cumsum(prepend(0, values))
    before = totals[:-1] - tf.gather(tf.gather(totals, partition.starts), partition.row_ids)
    return lists.with_values(arithmetic.combine(tf.add, before, values)).to_tensor()


def _running_floats(lists: Rows) -> tf.Tensor:
    """With floats, one sum through the batch would let a row's rounding depend on earlier rows.

    So rows are summed in padded matrices: most in one, and longer ones in a few more, each for
    lengths up to `_WIDTH_STEP` times the last, so that the padding stays in proportion.
    """
    partition, zero = lists.partition, tf.zeros([], tf.float64)
    lengths, limit = partition.lengths, partition.usual_width
    sums = [tf.cumsum(moves.to_matrix((lists.values, partition), limit, zero), axis=1)]
    starts, size = tf.range(partition.nrows) * limit, partition.nrows * limit
    for next_limit in (limit * _WIDTH_STEP, limit * _WIDTH_STEP**2, partition.width):
        chosen = places_of((lengths > limit) & (lengths <= next_limit))
        long = moves.windows(
            lists, tf.gather(partition.starts, chosen), tf.gather(partition.ends, chosen)
        )
        count, width = long.partition.nrows, long.partition.width
        sums.append(tf.cumsum(moves.to_matrix((long.values, long.partition), width, zero), axis=1))
        starts = tf.tensor_scatter_nd_update(
            starts, chosen[:, None], size + tf.range(count) * width
        )
        limit, size = next_limit, size + count * width
    cells = tf.concat([tf.reshape(each, [-1]) for each in sums], axis=0)
    return tf.gather(cells, ranges(starts, starts + lengths))

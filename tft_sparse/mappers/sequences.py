"""Mappers that follow the order of each row, such as a user's events. Lengths do not change."""

import math

import tensorflow as tf

from tft_sparse.mappers import arithmetic, moves
from tft_sparse.rows import precision, rows, scalars
from tft_sparse.rows.checks import public
from tft_sparse.rows.partitions import Partition, places_of, prepend, ranges
from tft_sparse.rows.rows import AnyTensor
from tft_sparse.rows.scalars import Scalar

_HEADROOM = 2.0**64
"""Floats are summed this much smaller, which is exact, so that no sum overflows on the way."""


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
    counts = tf.minimum(tf.abs(steps), partition.lengths)
    starts = tf.where(steps < 0, partition.ends - counts, partition.starts)
    values = moves.replaced(
        tf.roll(lists.values, steps, 0), ranges(starts, starts + counts), filler
    )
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
    values, firsts = rows.numbers(lists.values, "x"), moves.first_places(lists.partition)
    previous = tf.roll(values, 1, 0)
    if values.dtype.is_integer:  # The step from another row's value must not overflow.
        previous = moves.replaced(previous, firsts, tf.gather(values, firsts))
    gaps = lists.with_values(arithmetic.combine(tf.subtract, values, previous))
    gaps, filler = gaps.with_filler(first, "first", may_become_floats=True)
    values = precision.move(
        lambda each: moves.replaced(each, firsts, tf.cast(filler, each.dtype)), gaps.values
    )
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
        return lists.with_values(
            _running_floats(tf.cast(values, tf.float64), partition)
        ).to_tensor()
    # A sum through the whole batch may wrap around, but the differences within it are exact.
    totals = tf.cumsum(prepend(0, values))
    before = totals[:-1] - tf.gather(tf.gather(totals, partition.starts), partition.row_ids)
    return lists.with_values(arithmetic.combine(tf.add, before, values)).to_tensor()


def _running_floats(values: tf.Tensor, partition: Partition) -> tf.Tensor:
    """With floats, one sum through the batch would let a row's rounding depend on earlier rows.

    The rows' own sums solve `sums[i] - sums[i - 1] = values[i]`, without the second term at a row's
    start. That is a tridiagonal system, which TensorFlow solves in one pass.
    """
    zero, size = tf.constant(0, tf.float64), tf.shape(values)
    odd = places_of(~tf.math.is_finite(values))
    below = moves.replaced(tf.fill(size, zero - 1), moves.first_places(partition), zero)
    sums = tf.raw_ops.TridiagonalSolve(
        diagonals=tf.stack([tf.fill(size, zero), tf.fill(size, zero + 1), below]),
        rhs=tf.expand_dims(moves.replaced(values * (1 / _HEADROOM), odd, zero), 1),
        partial_pivoting=False,
    )
    sums = tf.reshape(sums, [-1]) * _HEADROOM
    # The solver would spread NaN and infinity to other rows, so they are added afterwards.
    odd_values, odd_rows = tf.gather(values, odd), tf.searchsorted(partition.ends, odd, "right")
    places, terms = [odd], [odd_values]
    for infinity in (math.inf, -math.inf):
        starts = tf.where(tf.equal(odd_values, infinity), odd, tf.int64.max)
        starts = tf.math.unsorted_segment_min(starts, odd_rows, partition.nrows)
        places.append(ranges(tf.minimum(starts, partition.ends), partition.ends))
        terms.append(tf.fill(tf.shape(places[-1]), tf.constant(infinity, tf.float64)))
    return tf.tensor_scatter_nd_add(sums, tf.concat(places, 0)[:, None], tf.concat(terms, 0))

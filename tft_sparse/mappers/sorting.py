"""A stable sort within each row of a batch, which TensorFlow lacks."""

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.mappers import moves
from tft_sparse.rows import rows
from tft_sparse.rows.checks import public
from tft_sparse.rows.pairing import parallel
from tft_sparse.rows.partitions import Partition, ranges
from tft_sparse.rows.rows import AnyTensor

_LAST = tf.int64.min


@public
def sort(x: AnyTensor, *, by: AnyTensor | None = None, descending: bool = False) -> AnyTensor:
    """Sorts each row. In both directions, equal keys keep their order and NaNs go last.

    Args:
        x: A feature, or with `by`, lists of vectors.
        by: A parallel list of numbers to sort by; by default `x` itself.
        descending: Whether the greatest comes first.

    Returns:
        The same values in their new order.

    >>> sort([["a", "b", "c"], []], by=[[3, 1, 2], []]).to_list()
    [[b'b', b'c', b'a'], []]
    """
    lists, keys = parallel({"x": x, "by": by}, nested="x") if by is not None else [rows.read(x)] * 2
    if keys.values.dtype == tf.string:
        raise Error(
            f"`{'x' if by is None else 'by'}` holds strings, but keys must be numbers. "
            "Pass a parallel list of numbers as `by`."
        )
    order = _order(rows.numbers(keys.values, "by"), lists.partition, descending)
    return lists.take(order).to_tensor()


def _order(keys: tf.Tensor, partition: Partition, descending: bool) -> tf.Tensor:
    """The indices that sort each row by its numeric `keys`, with NaNs last.

    Sorting the rows of a matrix is several times faster than sorting the whole batch, so every
    row that fits goes into one. Its size is bounded by the number of values, not the longest row.
    """
    priorities = _priorities(keys, descending)
    nrows, starts, lengths = partition.nrows, partition.starts, partition.lengths
    width = partition.usual_width
    fits = lengths <= width

    matrix = moves.to_matrix((priorities, partition), width, tf.constant(_LAST, tf.int64))
    short_order = _highest_first(matrix) + tf.expand_dims(starts, 1)

    long = Partition(lengths=tf.where(fits, tf.constant(0, tf.int64), lengths))
    places = ranges(starts, starts + long.lengths)
    by_key = _highest_first(tf.gather(priorities, places))
    by_row = _highest_first(-tf.gather(long.row_ids, by_key))
    long_order = tf.gather(places, tf.gather(by_key, by_row))

    both = tf.concat([tf.reshape(short_order, [-1]), long_order], axis=0)
    firsts = tf.where(fits, tf.range(nrows) * width, nrows * width + long.starts)
    return tf.gather(both, ranges(firsts, firsts + lengths))


def _highest_first(priorities: tf.Tensor) -> tf.Tensor:
    # TopK gives equal elements in their original order.
    return tf.cast(tf.math.top_k(priorities, tf.shape(priorities)[-1]).indices, tf.int64)


def _priorities(keys: tf.Tensor, descending: bool) -> tf.Tensor:
    """An int64 for each key, the higher the earlier it sorts."""
    if keys.dtype.is_integer:
        return keys if descending else tf.bitwise.invert(keys)
    # Apart from its sign, a float orders as its bits do.
    bits = tf.bitcast(tf.cast(tf.abs(keys), tf.float64), tf.int64)
    signed = tf.where(keys < 0 if descending else keys > 0, -bits, bits)
    return tf.where(tf.math.is_nan(keys), tf.constant(_LAST, tf.int64), signed)

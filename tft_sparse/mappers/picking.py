"""Mappers that pick one value of each row, as dense `[batch]`."""

import tensorflow as tf

from tft_sparse.rows import pairing, rows, scalars
from tft_sparse.rows.checks import after_check, public
from tft_sparse.rows.partitions import places_of
from tft_sparse.rows.rows import AnyTensor, Rows
from tft_sparse.rows.scalars import Scalar


@public
def get(x: AnyTensor, index: Scalar, default: Scalar) -> tf.Tensor:
    """Each row's value at one position.

    Args:
        x: A feature.
        index: An int, counted from the end if negative.
        default: The result for a row that is too short. A fraction or a float tensor, such as a
            mean, makes ints floats.

    Returns:
        Dense `[batch]`.

    >>> get([[1, 2], []], -1, 9).numpy().tolist()
    [2, 9]
    """
    lists = rows.read(x)
    place = scalars.integer(index, "index")
    starts, ends = lists.partition.starts, lists.partition.ends
    sources = tf.where(place < 0, ends, starts) + place
    found = places_of((sources >= starts) & (sources < ends))
    picked = tf.gather(lists.values, tf.gather(sources, found))
    return _scatter(lists.with_values(picked, lists.id_range), found, default, "default")


@public
def fill_missing(x: AnyTensor, value: Scalar) -> tf.Tensor:
    """Makes an optional scalar dense.

    Args:
        x: A feature with at most one value in a row; two are an error.
        value: The result for an empty row or a NaN. A fraction or a float tensor, such as a mean,
            makes ints floats.

    Returns:
        Dense `[batch]`.

    >>> fill_missing([[1.0], [float("nan")], []], 2).numpy().tolist()
    [1.0, 2.0, 2.0]
    """
    lists = rows.read(x)
    partition = lists.partition
    check = pairing.at_most_one(
        partition,
        "`x` has {} values in row {}, but an optional scalar has at most one. "
        "For lists, use tfs.to_dense, tfs.get or a reduction such as tfs.reduce_mean.",
    )
    found = partition.row_ids if partition.is_by_value else places_of(partition.lengths)
    return _scatter(lists, after_check(check, found), value, "value", fill_nan=True)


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

"""Mappers that keep a run of each row."""

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.mappers import moves
from tft_sparse.rows import pairing, rows, scalars
from tft_sparse.rows.checks import public
from tft_sparse.rows.rows import AnyTensor, Rows
from tft_sparse.rows.scalars import Scalar


@public
def truncate(x: AnyTensor, length: Scalar, *, keep: str = "first") -> AnyTensor:
    """Shortens longer rows to `length`.

    Args:
        x: A feature, or lists of vectors.
        length: An int or an analyzer's result, such as `tfs.max_length(x)`.
        keep: Which values of a longer row stay: "first" or "last".

    Returns:
        Lists of at most `length` values.

    >>> truncate([[1, 2, 3, 4], [], [5]], 2, keep="last").to_list()
    [[3, 4], [], [5]]
    """
    return moves.truncated(rows.read(x, nested=True), scalars.length(length)[1], keep).to_tensor()


@public
def slice(
    x: AnyTensor, start: AnyTensor | Scalar | None = None, stop: AnyTensor | Scalar | None = None
) -> AnyTensor:
    """`row[start:stop]` for each row, as in Python.

    Args:
        x: A feature, or lists of vectors.
        start: The first position to keep, counted from the end if negative: an int, or a feature
            with one for each row. A row whose bound is missing comes out empty.
        stop: The position to stop before, given likewise.

    Returns:
        The values between the bounds.

    >>> slice([[1, 2, 3], [4], []], stop=-1).to_list()
    [[1, 2], [], []]
    >>> slice([[1, 2, 3], [4, 5]], [2, 0]).to_list()
    [[3], [4, 5]]
    """
    lists = rows.read(x, nested=True)
    starts, ends = lists.partition.starts, lists.partition.ends
    bounds = {
        name: bound if scalars.is_scalar(bound) else rows.read(bound, name)
        for name, bound in (("start", start), ("stop", stop))
        if bound is not None
    }
    if "start" in bounds:
        starts = _places(lists, bounds["start"], "start", if_missing=lists.partition.ends)
    if "stop" in bounds:
        ends = _places(lists, bounds["stop"], "stop", if_missing=lists.partition.starts)
    features = [bound for bound in bounds.values() if isinstance(bound, Rows)]
    return moves.windows(lists, starts, ends).with_kind_of(*features).to_tensor()


def _places(lists: Rows, bound: Rows | Scalar, argument: str, if_missing: tf.Tensor) -> tf.Tensor:
    """Where a bound falls among the values of the whole batch, kept inside each row."""
    present = None
    if not isinstance(bound, Rows):
        positions = scalars.integer(bound, argument)
    elif bound.values.dtype.is_integer or rows.untyped(bound.values):
        positions, present = pairing.one_per_row({"x": lists, argument: bound})
        positions = tf.cast(positions, tf.int64)
    else:
        raise Error(f"`{argument}` holds {bound.values.dtype.name} values. Pass ints.")
    partition = lists.partition
    from_end = tf.maximum(partition.ends + tf.minimum(positions, 0), partition.starts)
    from_start = partition.starts + tf.minimum(positions, partition.lengths)
    places = tf.where(positions < 0, from_end, from_start)
    return places if present is None else tf.where(present, places, if_missing)

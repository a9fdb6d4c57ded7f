"""Mappers that change how rows are laid out: their kind, their length, their padding."""

import dataclasses

import numpy as np
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.mappers import moves
from tft_sparse.rows import pairing, positional, precision, rows, scalars
from tft_sparse.rows.checks import fail_if, public
from tft_sparse.rows.partitions import Partition
from tft_sparse.rows.rows import AnyTensor, Kind, Rows
from tft_sparse.rows.scalars import Scalar


@public
def left_align(x: AnyTensor) -> AnyTensor:
    """Puts a sparse tensor's entries in order and closes its gaps.

    >>> x = tf.SparseTensor([[0, 2], [0, 0], [2, 1]], [5, 4, 6], [3, 3])
    >>> to_ragged(left_align(x)).to_list()
    [[4, 5], [], [6]]
    """
    x = rows.as_feature(x, "x")
    if not isinstance(x, tf.SparseTensor) or x.shape.rank not in (2, None):
        return rows.read(x).to_tensor()
    ordered = positional.ordered(x, "x")
    partition = Partition(nrows=x.dense_shape[0], row_ids=ordered.indices[:, 0])
    return Rows(ordered.values, partition, Kind.SPARSE).of_feature(x.values).to_tensor()


@public
def to_ragged(x: AnyTensor) -> tf.RaggedTensor:
    """The same rows as a `RaggedTensor`.

    >>> to_ragged(tf.SparseTensor([[0, 0], [0, 1]], [1, 2], [2, 2])).to_list()
    [[1, 2], []]
    """
    return dataclasses.replace(rows.read(x), kind=Kind.RAGGED).to_tensor()


@public
def to_sparse(x: AnyTensor) -> tf.SparseTensor:
    """The same rows as a left-aligned `SparseTensor`. Zeros stay.

    >>> to_sparse([[0, 2], [], [3]]).indices.numpy().tolist()
    [[0, 0], [0, 1], [2, 0]]
    """
    lists = rows.read(x)
    if lists.kind is Kind.DENSE:  # Its width is not tight in a batch of no rows.
        lists = lists.with_partition(lists.values, Partition(lengths=lists.partition.lengths))
    return dataclasses.replace(lists, kind=Kind.SPARSE).to_tensor()


@public
def pad(
    x: AnyTensor, length: Scalar, *, value: Scalar | None = None, side: str = "right"
) -> AnyTensor:
    """Lengthens shorter rows to `length` with `value`, by default 0 or "". Longer rows stay.

    >>> pad([[0, 1, 0], [], [7]], 2, value=-1).to_list()
    [[0, 1, 0], [-1, -1], [7, -1]]
    """
    lists, filler = rows.read(x).with_filler(value, "value")
    padded = _padded((lists.values, lists.partition), scalars.length(length)[1], filler, side)
    return lists.with_partition(*padded).to_tensor()


@public
def truncate(x: AnyTensor, length: Scalar, *, keep: str = "first") -> AnyTensor:
    """Keeps the "first" or "last" `length` values of each row.

    >>> truncate([[1, 2, 3, 4], [], [5]], 2, keep="last").to_list()
    [[3, 4], [], [5]]
    """
    lists = rows.read(x)
    kept = _truncated((lists.values, lists.partition), scalars.length(length)[1], keep)
    return lists.with_partition(*kept).to_tensor()


@public
def to_dense(
    x: AnyTensor,
    length: Scalar,
    *,
    value: Scalar | None = None,
    side: str = "right",
    keep: str = "first",
) -> tf.Tensor:
    """Truncates and pads each row, giving exactly `[batch, length]`.

    >>> to_dense([[1, 2, 3], [], [4]], 2, side="left", keep="last").numpy().tolist()
    [[2, 3], [0, 0], [0, 4]]
    """
    lists, filler = rows.read(x).with_filler(value, "value")
    width, length = scalars.length(length)
    kept = lists.values, lists.partition
    if (side, keep) != ("right", "first"):
        kept = _truncated(kept, length, keep)
    if side == "right":
        values = moves.to_matrix(kept, length, filler)
    else:
        values, _ = _padded(kept, length, filler, side)
    return lists.result(tf.reshape(values, [lists.partition.nrows, width]))


@public
def from_dense(
    x: tf.Tensor,
    *,
    lengths: AnyTensor | None = None,
    padding: Scalar | None = None,
    side: str = "right",
) -> tf.SparseTensor:
    """Undoes `to_dense`, given each row's length or the value that pads it on `side`.

    >>> x = tf.constant([[0, 1, 0], [0, 0, 0]])
    >>> to_ragged(from_dense(x, lengths=[3, 0])).to_list()
    [[0, 1, 0], []]
    >>> to_ragged(from_dense(x, padding=0)).to_list()
    [[0, 1], []]
    """
    scalars.choice(side, "side", "right", "left")
    if (lengths is None) == (padding is None):
        raise Error("Pass exactly one of `lengths` and `padding`, to say where each row ends.")
    lists = rows.read(x)
    if (
        isinstance(x, list | tuple)
        and not any(map(tf.is_tensor, x))
        and len(set(map(np.size, x))) == 1
    ):
        lists = rows.read(tf.reshape(lists.values, np.shape(x)))
    if lists.kind is not Kind.DENSE:
        raise Error(f"`x` is {lists.kind.name.lower()} already. Pass a dense tensor.")
    if padding is None:
        counts = _given_lengths(lists, lengths)
    else:
        counts = _unpadded_lengths(lists, padding, side)
    keep = "first" if side == "right" else "last"
    kept = _truncated((lists.values, lists.partition), counts, keep)
    return lists.with_partition(*kept).to_tensor()


@public
def lengths(x: AnyTensor) -> tf.Tensor:
    """The number of values in each row, as dense `[batch]`.

    >>> lengths([[7, 7, 7], []]).numpy().tolist()
    [3, 0]
    """
    return rows.read(x).partition.lengths


@public
def mask(x: AnyTensor, length: Scalar, *, side: str = "right") -> tf.Tensor:
    """Dense `[batch, length]`: 1 where `to_dense` holds a real value, 0 where it pads.

    >>> mask([[7, 7, 7], [], [7]], 2, side="left").numpy().tolist()
    [[1, 1], [0, 0], [0, 1]]
    """
    scalars.choice(side, "side", "right", "left")
    partition = rows.read(x).partition
    width, length = scalars.length(length)
    places = tf.range(length) if side == "right" else tf.range(length - 1, -1, -1)
    real = places < tf.expand_dims(partition.lengths, 1)
    return tf.reshape(tf.cast(real, tf.int64), [partition.nrows, width])


def _truncated(lists: moves.Lists, length: tf.Tensor, keep: str) -> moves.Lists:
    scalars.choice(keep, "keep", "first", "last")
    values, partition = lists
    kept = tf.minimum(partition.lengths, length)
    if keep == "first":
        return moves.windows(values, partition.starts, partition.starts + kept)
    return moves.windows(values, partition.ends - kept, partition.ends)


def _padded(lists: moves.Lists, length: tf.Tensor, filler: tf.Tensor, side: str) -> moves.Lists:
    scalars.choice(side, "side", "right", "left")
    _, partition = lists
    lacking = Partition(lengths=tf.maximum(length - partition.lengths, 0))
    padding = tf.fill(lacking.splits[-1:], filler), lacking
    parts = [lists, padding] if side == "right" else [padding, lists]
    return moves.side_by_side(parts, partition.nrows)


def _given_lengths(lists: Rows, lengths: AnyTensor) -> tf.Tensor:
    available = lists.partition.lengths
    if scalars.is_scalar(lengths):
        counts = tf.fill(tf.shape(available), scalars.length(lengths, "lengths")[1])
    else:
        given = rows.read(lengths, "lengths")
        if given.row_shape not in ((), (1,)) or not given.values.dtype.is_integer:
            raise Error(
                "`lengths` must be a dense tensor with one int per row. "
                "For an optional column, use tfs.fill_missing(lengths, 0)."
            )
        check = pairing.same_batch({"x": lists, "lengths": given})
        counts = tf.cast(given.values, tf.int64) + check
    return counts + fail_if(
        (counts < 0) | (counts > available),
        "`lengths` is {} in row {}, where `x` has {} values. Pass lengths from 0 up to that.",
        lambda first: [tf.gather(counts, first), first, tf.gather(available, first)],
    )


def _unpadded_lengths(lists: Rows, padding: Scalar, side: str) -> tf.Tensor:
    lists, filler = lists.with_filler(padding, "padding")
    matrix = tf.reshape(lists.values, lists.partition.dense_shape)
    matrix, filler = (precision.comparable(each, lists.float_type) for each in (matrix, filler))
    real = tf.not_equal(matrix, filler)
    if matrix.dtype.is_floating and (tf.is_tensor(padding) or padding != padding):
        real &= ~(tf.math.is_nan(matrix) & tf.math.is_nan(filler))
    width = tf.cast(lists.partition.width, tf.int32)
    reach = tf.range(1, width + 1) if side == "right" else tf.range(width, 0, -1)
    furthest = tf.reduce_max(tf.cast(real, tf.int32) * reach, axis=1)
    return tf.cast(tf.maximum(furthest, 0), tf.int64)

"""Lists to a fixed length, and back."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.mappers import moves
from tft_sparse.rows import pairing, precision, rows, scalars
from tft_sparse.rows.checks import fail_if, public
from tft_sparse.rows.partitions import Partition
from tft_sparse.rows.rows import AnyTensor, Kind, Rows
from tft_sparse.rows.scalars import Scalar


@public
def pad(
    x: AnyTensor, length: Scalar, *, value: Scalar | None = None, side: str = "right"
) -> AnyTensor:
    """Lengthens shorter rows to `length`. Longer rows stay.

    Args:
        x: A feature.
        length: An int or an analyzer's result, such as `tfs.max_length(x)`.
        value: The padding, by default 0 or "". Ids from stock TFT functions need one, such as -1.
        side: Where the padding goes: "right" or "left".

    Returns:
        Lists of at least `length` values. For a dense tensor, use `to_dense`.

    >>> pad([[0, 1, 0], [], [7]], 2, value=-1).to_list()
    [[0, 1, 0], [-1, -1], [7, -1]]
    """
    lists, filler = rows.read(x).with_filler(value, "value")
    padded = _padded((lists.values, lists.partition), scalars.length(length)[1], filler, side)
    return lists.with_partition(*padded).to_tensor()


@public
def to_dense(
    x: AnyTensor,
    length: Scalar | Sequence[Scalar],
    *,
    value: Scalar | None = None,
    side: str = "right",
    keep: str = "first",
) -> tf.Tensor:
    """Truncates and pads each row to exactly `length` values.

    Args:
        x: A feature, or lists of vectors.
        length: An int or an analyzer's result, such as `tfs.max_length(x)`. For lists of vectors,
            `[length, width]`; each vector is truncated or padded at its end.
        value: The padding, by default 0 or "". Ids from stock TFT functions need one, such as -1.
        side: Where the padding goes: "right" or "left".
        keep: Which values of a longer row stay: "first" or "last".

    Returns:
        Dense `[batch, length]` or `[batch, length, width]`, a shape that is fixed in the schema.

    >>> to_dense([[1, 2, 3], [], [4]], 2, side="left", keep="last").numpy().tolist()
    [[2, 3], [0, 0], [0, 4]]
    >>> to_dense([[[1, 2], [3, 4]], []], [1, 2]).numpy().tolist()
    [[[1, 2]], [[0, 0]]]
    """
    lists, filler = rows.read(x, nested=True).with_filler(value, "value")
    if lists.inner_splits or isinstance(length, list | tuple):
        return _vectors_to_dense(lists, length, filler, side, keep)
    width, length = scalars.length(length)
    if (side, keep) != ("right", "first"):
        lists = moves.truncated(lists, length, keep)
    kept = lists.values, lists.partition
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
    """Undoes `to_dense`, given either each row's length or its padding.

    Args:
        x: Dense `[batch, k]`.
        lengths: One int for each row, or one for all. Prefer it if a row can end in a real 0.
        padding: The value to remove. Only its run at the row's `side` goes.
        side: Where the padding is: "right" or "left".

    Returns:
        Sparse lists.

    >>> from tft_sparse import to_ragged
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
    return moves.truncated(lists, counts, keep).to_tensor()


@public
def mask(x: AnyTensor, length: Scalar, *, side: str = "right") -> tf.Tensor:
    """Tells the real values of `to_dense` from its padding.

    Args:
        x: A feature, or lists of vectors.
        length: An int or an analyzer's result, such as `tfs.max_length(x)`.
        side: Where the padding goes: "right" or "left".

    Returns:
        int64, dense `[batch, length]`: 1 for a real value and 0 for padding.

    >>> mask([[7, 7, 7], [], [7]], 2, side="left").numpy().tolist()
    [[1, 1], [0, 0], [0, 1]]
    """
    scalars.choice(side, "side", "right", "left")
    partition = rows.read(x, nested=True).partition
    width, length = scalars.length(length)
    places = tf.range(length) if side == "right" else tf.range(length - 1, -1, -1)
    real = places < tf.expand_dims(partition.lengths, 1)
    return tf.reshape(tf.cast(real, tf.int64), [partition.nrows, width])


def _vectors_to_dense(
    lists: Rows, shape: Scalar | Sequence[Scalar], filler: tf.Tensor, side: str, keep: str
) -> tf.Tensor:
    if len(lists.inner_splits) != 1 or not isinstance(shape, list | tuple) or len(shape) != 2:
        raise Error(
            f"`length` is {shape!r}, and `x` has rank {len(lists.inner_splits) + 2}. Pass one "
            "length for lists, or [length, width] for lists of vectors, which have rank 3."
        )
    (plain_length, length), (plain_width, width) = map(scalars.length, shape)
    if (side, keep) != ("right", "first"):
        lists = moves.truncated(lists, length, keep)
    outer, inner = lists.partition, Partition(splits=lists.inner_splits[0])
    if side != "right":  # Empty vectors go in front, which moves no value.
        widths, outer = _padded((inner.lengths, outer), length, tf.constant(0, tf.int64), side)
        inner = Partition(lengths=widths)
    cube = tf.raw_ops.RaggedTensorToTensor(
        shape=tf.stack([outer.nrows, length, width]),
        values=lists.values,
        default_value=filler,
        row_partition_tensors=[outer.splits, inner.splits],
        row_partition_types=["ROW_SPLITS"] * 2,
    )
    return lists.result(tf.reshape(cube, [outer.nrows, plain_length, plain_width]))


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

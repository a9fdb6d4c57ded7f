"""Mappers that change how rows are laid out: their kind, their length, their padding."""

import dataclasses

import tensorflow as tf

from tft_sparse import ids, pairing, positional, rows, scalars
from tft_sparse.checks import public, refuse
from tft_sparse.errors import Error
from tft_sparse.partitions import Partition, ranges, splice
from tft_sparse.rows import Feature, Kind, Rows
from tft_sparse.scalars import Scalar


@public
def left_align(x: Feature) -> Feature:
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
    id_range = ids.id_range_of(x.values)
    return Rows(ordered.values, partition, Kind.SPARSE, id_range=id_range).to_tensor()


@public
def to_ragged(x: Feature) -> tf.RaggedTensor:
    """The same rows as a `RaggedTensor`.

    >>> to_ragged(tf.SparseTensor([[0, 0], [0, 1]], [1, 2], [2, 2])).to_list()
    [[1, 2], []]
    """
    return dataclasses.replace(rows.read(x), kind=Kind.RAGGED).to_tensor()


@public
def to_sparse(x: Feature) -> tf.SparseTensor:
    """The same rows as a left-aligned `SparseTensor`. Zeros stay.

    >>> to_sparse([[0, 2], [], [3]]).indices.numpy().tolist()
    [[0, 0], [0, 1], [2, 0]]
    """
    lists = rows.read(x)
    if lists.kind is Kind.DENSE:  # Its width is not tight in a batch of no rows.
        lists = lists.with_partition(lists.values, Partition(lengths=lists.partition.lengths))
    return dataclasses.replace(lists, kind=Kind.SPARSE).to_tensor()


@public
def pad(x: Feature, length: Scalar, *, value: Scalar | None = None, side: str = "right") -> Feature:
    """Lengthens shorter rows to `length` with `value`, by default 0 or "". Longer rows stay.

    >>> pad([[0, 1, 0], [], [7]], 2, value=-1).to_list()
    [[0, 1, 0], [-1, -1], [7, -1]]
    """
    lists = rows.read(x)
    _, length = scalars.length(length)
    partition = lists.partition
    padded = _padded(lists, partition.starts, partition.ends, length, value, side)
    lengthened = Partition(lengths=tf.maximum(partition.lengths, length))
    return padded.with_partition(padded.values, lengthened).to_tensor()


@public
def truncate(x: Feature, length: Scalar, *, keep: str = "first") -> Feature:
    """Keeps the "first" or "last" `length` values of each row.

    >>> truncate([[1, 2, 3, 4], [], [5]], 2, keep="last").to_list()
    [[3, 4], [], [5]]
    """
    lists = rows.read(x)
    starts, ends, kept = _window(lists.partition, scalars.length(length)[1], keep)
    values = tf.gather(lists.values, ranges(starts, ends))
    return lists.with_partition(values, Partition(lengths=kept)).to_tensor()


@public
def to_dense(
    x: Feature,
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
    lists = rows.read(x)
    width, length = scalars.length(length)
    starts, ends, _ = _window(lists.partition, length, keep)
    padded = _padded(lists, starts, ends, length, value, side)
    matrix = tf.reshape(padded.values, [lists.partition.nrows, width])
    return ids.with_id_range(matrix, padded.id_range)


@public
def from_dense(
    x: tf.Tensor,
    *,
    lengths: Feature | None = None,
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
    if lists.kind is not Kind.DENSE and not isinstance(x, list | tuple):
        raise Error(f"`x` is {lists.kind.name.lower()} already. Pass a dense tensor.")
    if padding is None:
        kept = _given_lengths(lists, lengths)
    else:
        kept = _unpadded_lengths(lists, padding, side)
    starts, ends, _ = _window(lists.partition, kept, "first" if side == "right" else "last")
    values = tf.gather(lists.values, ranges(starts, ends))
    return Rows(values, Partition(lengths=kept), Kind.SPARSE, id_range=lists.id_range).to_tensor()


@public
def lengths(x: Feature) -> tf.Tensor:
    """The number of values in each row, as dense `[batch]`.

    >>> lengths([[7, 7, 7], []]).numpy().tolist()
    [3, 0]
    """
    return rows.read(x).partition.lengths


@public
def mask(x: Feature, length: Scalar, *, side: str = "right") -> tf.Tensor:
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


def _window(
    partition: Partition, length: tf.Tensor, keep: str
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Where each row's kept values start and end, and how many they are."""
    scalars.choice(keep, "keep", "first", "last")
    kept = tf.minimum(partition.lengths, length)
    if keep == "first":
        return partition.starts, partition.starts + kept, kept
    return partition.ends - kept, partition.ends, kept


def _padded(
    lists: Rows,
    starts: tf.Tensor,
    ends: tf.Tensor,
    length: tf.Tensor,
    value: Scalar | None,
    side: str,
) -> Rows:
    """`lists` with the values of each window, padded to `length`; the caller sets the rows."""
    scalars.choice(side, "side", "right", "left")
    values = rows.writable(lists.values)
    filler = scalars.filler(value, values.dtype, "value")
    if filler.dtype != values.dtype:
        raise Error(
            f"`value` is {value!r}, but `x` holds ints. Pass an int, or make `x` float with "
            "tfs.multiply(x, 1.0)."
        )
    # One row of padding goes in front of the values, and each row takes what it lacks from it.
    source = tf.concat([tf.fill([length], filler), values], axis=0)
    real = (starts + length, ends + length)
    lacking = (tf.minimum(ends - starts, length), tf.fill(tf.shape(starts), length))
    spliced = splice(source, [real, lacking] if side == "right" else [lacking, real])
    return lists.with_values(spliced, ids.widened(lists.id_range, filler))


def _given_lengths(lists: Rows, lengths: Feature) -> tf.Tensor:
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
        zero = pairing.same_batch({"x": lists, "lengths": given})
        counts = tf.cast(given.values, tf.int64) + zero
    return counts + refuse(
        (counts < 0) | (counts > available),
        "`lengths` is {} in row {}, where `x` has {} values. Pass lengths from 0 up to that.",
        lambda first: [tf.gather(counts, first), first, tf.gather(available, first)],
    )


def _unpadded_lengths(lists: Rows, padding: Scalar, side: str) -> tf.Tensor:
    values, partition = rows.writable(lists.values), lists.partition
    filler = scalars.filler(padding, values.dtype, "padding")
    if filler.dtype != values.dtype:
        raise Error(f"`padding` is {padding!r}, but `x` holds ints. Pass an int.")
    real = tf.not_equal(values, filler)
    if values.dtype.is_floating:
        real &= ~(tf.math.is_nan(values) & tf.math.is_nan(filler))
    # Sentinels stand in for the real value that a row of nothing but padding lacks.
    places = tf.reshape(tf.where(real), [-1])
    if side == "right":
        before_end = tf.searchsorted(places, partition.ends, out_type=tf.int64)
        last = tf.gather(tf.concat([tf.constant([-1], tf.int64), places], axis=0), before_end)
        return tf.maximum(last + 1 - partition.starts, 0)
    before_start = tf.searchsorted(places, partition.starts, out_type=tf.int64)
    first = tf.gather(tf.concat([places, partition.splits[-1:]], axis=0), before_start)
    return tf.maximum(partition.ends - first, 0)

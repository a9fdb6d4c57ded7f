"""The same values in another kind of tensor, and the rows' lengths."""

import dataclasses

import tensorflow as tf

from tft_sparse.rows import positional, rows
from tft_sparse.rows.checks import public
from tft_sparse.rows.partitions import Partition
from tft_sparse.rows.rows import AnyTensor, Kind, Rows


@public
def left_align(x: AnyTensor) -> AnyTensor:
    """Puts a sparse tensor's entries in order and closes its gaps.

    Args:
        x: A feature. Two entries at one position are an error.

    Returns:
        Each row's values as a list, in the order of their positions.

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

    Args:
        x: A feature.

    Returns:
        A ragged tensor of rank 2.

    >>> to_ragged(tf.SparseTensor([[0, 0], [0, 1]], [1, 2], [2, 2])).to_list()
    [[1, 2], []]
    """
    return dataclasses.replace(rows.read(x), kind=Kind.RAGGED).to_tensor()


@public
def to_sparse(x: AnyTensor) -> tf.SparseTensor:
    """The same rows as a `SparseTensor`. Zeros stay.

    Args:
        x: A feature.

    Returns:
        A left-aligned sparse tensor, as wide as the longest row.

    >>> to_sparse([[0, 2], [], [3]]).indices.numpy().tolist()
    [[0, 0], [0, 1], [2, 0]]
    """
    lists = rows.read(x)
    if lists.kind is Kind.DENSE:  # Its width is not tight in a batch of no rows.
        lists = lists.with_partition(lists.values, Partition(lengths=lists.partition.lengths))
    return dataclasses.replace(lists, kind=Kind.SPARSE).to_tensor()


@public
def lengths(x: AnyTensor) -> tf.Tensor:
    """The number of values in each row.

    Args:
        x: A feature, or lists of vectors.

    Returns:
        int64, dense `[batch]`.

    >>> lengths([[7, 7, 7], []]).numpy().tolist()
    [3, 0]
    """
    return rows.read(x, nested=True).partition.lengths


@public
def flatten(x: AnyTensor) -> AnyTensor:
    """Turns each row's lists of lists into one list.

    Args:
        x: A feature of any depth.

    Returns:
        Each row's values in order.

    >>> flatten([[[1, 2], [], [3]], []]).to_list()
    [[1, 2, 3], []]
    """
    return rows.read(x, nested=True).flattened().to_tensor()

"""Which row each value of a batch belongs to, in whichever form an operation needs."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from tft_sparse.checks import refuse

_ATTRIBUTE = "_tft_sparse_partition"


class Partition:
    """Rows of consecutive values. Each int64 form is derived on first use, so graphs stay small.

    Give `splits`, or `lengths`, or `nrows` with sorted `row_ids`, or `nrows` with left-aligned
    `indices`; and any other form that is already at hand.
    """

    def __init__(self, **known: tf.Tensor) -> None:
        self._given = frozenset(known)
        self.__dict__.update(known)

    @functools.cached_property
    def nrows(self) -> tf.Tensor:
        if "lengths" in self._given:
            return tf.size(self.lengths, out_type=tf.int64)
        return tf.size(self.splits, out_type=tf.int64) - 1

    @functools.cached_property
    def splits(self) -> tf.Tensor:
        if "lengths" in self._given:
            return tf.cumsum(tf.pad(self.lengths, [[1, 0]]))
        return tf.searchsorted(self.row_ids, tf.range(self.nrows + 1), out_type=tf.int64)

    @functools.cached_property
    def lengths(self) -> tf.Tensor:
        return self.splits[1:] - self.splits[:-1]

    @functools.cached_property
    def row_ids(self) -> tf.Tensor:
        """The row of each value."""
        if "indices" in self._given:
            return self.indices[:, 0]
        # tf.repeat would build a rows x widest-row mask.
        ends = self.splits[1:]
        rows_ending = tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, self.splits[-1] + 1)
        return tf.cumsum(rows_ending[:-1])

    @functools.cached_property
    def positions(self) -> tf.Tensor:
        """The place of each value within its row."""
        if "indices" in self._given:
            return self.indices[:, 1]
        return tf.range(self.splits[-1]) - tf.gather(self.splits, self.row_ids)

    @functools.cached_property
    def indices(self) -> tf.Tensor:
        return tf.stack([self.row_ids, self.positions], axis=1)

    @functools.cached_property
    def width(self) -> tf.Tensor:
        """The length of the longest row."""
        if "indices" in self._given:
            return tf.maximum(tf.reduce_max(self.positions), -1) + 1
        return tf.maximum(tf.reduce_max(self.lengths), 0)

    @functools.cached_property
    def dense_shape(self) -> tf.Tensor:
        return tf.stack([self.nrows, self.width])


def remember(tensor: tf.SparseTensor, partition: Partition) -> None:
    """Notes that `tensor` is left-aligned, so that later calls in this graph skip the check."""
    if tf.is_symbolic_tensor(tensor.indices):
        graph = tf.compat.v1.get_default_graph()
        setattr(tensor.indices, _ATTRIBUTE, (graph, tensor.dense_shape, partition))


def remembered(tensor: tf.SparseTensor) -> Partition | None:
    graph, dense_shape, partition = getattr(tensor.indices, _ATTRIBUTE, (None, None, None))
    same = graph is tf.compat.v1.get_default_graph() and dense_shape is tensor.dense_shape
    return partition if same else None


def checked_partition(tensor: tf.SparseTensor, argument: str) -> Partition:
    """The partition of a left-aligned tensor. The check rides on `nrows`."""
    if partition := remembered(tensor):
        return partition
    row_ids, positions = tensor.indices[:, 0], tensor.indices[:, 1]
    nrows = tensor.dense_shape[0]
    zero = refuse(
        _misplaced(row_ids, positions),
        _NOT_ALIGNED.replace("{}", f"`{argument}`", 1),
        lambda first: [tf.gather(row_ids, first), tf.gather(positions, first)],
    )
    partition = Partition(
        nrows=nrows + zero, indices=tensor.indices, row_ids=row_ids, positions=positions
    )
    remember(tensor, partition)
    return partition


def check_together(tensors: Sequence[tf.SparseTensor], arguments: Sequence[str]) -> None:
    """Checks many tensors with as few ops as one; on wide tables the graph's size is the cost."""
    all_indices = [tensor.indices for tensor in tensors]
    counts = tf.stack(tf.shape_n(all_indices, out_type=tf.int64))[:, 0]
    owners = Partition(lengths=counts).row_ids
    row_ids, positions = tf.unstack(tf.concat(all_indices, axis=0), num=2, axis=1)
    nrows = tf.stack([tensor.dense_shape for tensor in tensors])[:, 0]
    stacked_row_ids = row_ids + tf.gather(tf.cumsum(nrows, exclusive=True), owners)
    zero = refuse(
        _misplaced(stacked_row_ids, positions),
        _NOT_ALIGNED,
        lambda first: [
            tf.gather([f"`{argument}`" for argument in arguments], tf.gather(owners, first)),
            tf.gather(row_ids, first),
            tf.gather(positions, first),
        ],
    )
    widths = tf.maximum(tf.math.unsorted_segment_max(positions, owners, len(tensors)), -1) + 1
    nrows += zero
    shapes = tf.unstack(tf.stack([nrows, widths], axis=1), num=len(tensors))
    for tensor, count, shape in zip(
        tensors, tf.unstack(nrows, num=len(tensors)), shapes, strict=True
    ):
        remember(tensor, Partition(nrows=count, indices=tensor.indices, dense_shape=shape))


_NOT_ALIGNED = (
    "{} is not left-aligned: it has a gap or an out-of-order entry at row {}, position {}. "
    "If its values are a list, call tfs.left_align on it first. "
    "If its positions mean something, use tfs.coo."
)


def _misplaced(row_ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    previous_rows = tf.pad(row_ids, [[1, 0]])[:-1]
    next_positions = tf.pad(positions + 1, [[1, 0]])[:-1]
    expected = tf.where(tf.equal(row_ids, previous_rows), next_positions, 0)
    return tf.not_equal(positions, expected) | (row_ids < previous_rows)

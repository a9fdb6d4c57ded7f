"""Which row each value of a batch belongs to, in whichever form an operation needs."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from tft_sparse.rows import marks
from tft_sparse.rows.checks import after_check, fail_if, passed


class Partition:
    """Rows of consecutive values. Each int64 form is derived on first use, so graphs stay small.

    Give `splits`, or `lengths`, or `nrows` with one of: sorted `row_ids`, left-aligned `indices`,
    the `uniform_length` of every row. Add any other form that is already at hand.
    """

    uniform_length: tf.Tensor
    check: tf.Tensor | None = None
    """The alignment check, for rows that needed one."""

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
        if "uniform_length" in self._given:
            return tf.range(self.nrows + 1) * self.uniform_length
        return tf.cumsum(prepend(0, self.lengths))

    @functools.cached_property
    def starts(self) -> tf.Tensor:
        return self.splits[:-1]

    @functools.cached_property
    def ends(self) -> tf.Tensor:
        return self.splits[1:]

    @functools.cached_property
    def lengths(self) -> tf.Tensor:
        if "uniform_length" in self._given:
            return tf.fill([self.nrows], self.uniform_length)
        if "splits" in self._given:
            return self.ends - self.starts
        no_weights = tf.constant([], tf.int64)
        return tf.raw_ops.DenseBincount(input=self.row_ids, size=self.nrows, weights=no_weights)

    @functools.cached_property
    def row_ids(self) -> tf.Tensor:
        """The row of each value."""
        return self.indices[:, 0]

    @functools.cached_property
    def positions(self) -> tf.Tensor:
        """The place of each value within its row."""
        if "indices" in self._given:
            return self.indices[:, 1]
        return ranges(0, self.lengths)

    @functools.cached_property
    def indices(self) -> tf.Tensor:
        # One kernel does it all; tf.repeat would build a rows x widest-row mask.
        stand_ins = tf.fill(self.splits[-1:], False)
        return tf.raw_ops.RaggedTensorToSparse(
            rt_nested_splits=[self.splits], rt_dense_values=stand_ins
        ).sparse_indices

    @functools.cached_property
    def width(self) -> tf.Tensor:
        """The length of the longest row."""
        if "uniform_length" in self._given:
            return self.uniform_length
        if "positions" in self._given:
            return tf.maximum(tf.reduce_max(self.positions, axis=0), -1) + 1
        return tf.maximum(tf.reduce_max(self.lengths, axis=0), 0)

    @functools.cached_property
    def usual_width(self) -> tf.Tensor:
        """A width that holds most rows whole, in a matrix only a few times the values' size."""
        mean_length = self.splits[-1] // tf.maximum(self.nrows, 1)
        return tf.minimum(self.width, 3 * mean_length) + 1

    @functools.cached_property
    def dense_shape(self) -> tf.Tensor:
        return tf.stack([self.nrows, self.width])

    def has(self, form: str) -> bool:
        """Whether this form was given, and so costs nothing."""
        return form in self._given

    def select(self, chosen: tf.Tensor) -> "Partition":
        """The rows that remain of the values at the ascending indices `chosen`."""
        return Partition(splits=tf.searchsorted(chosen, self.splits, out_type=tf.int64))


def prepend(first: int, vector: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.constant([first], tf.int64), vector], axis=0)


def places_of(wanted: tf.Tensor) -> tf.Tensor:
    """The indices at which a vector is true or not 0."""
    return tf.reshape(tf.where(wanted), [-1])


def ranges(starts: tf.Tensor | int, limits: tf.Tensor | int, step: int = 1) -> tf.Tensor:
    """`range(start, limit, step)` for each pair, end to end."""
    return range_lists(starts, limits, step)[0]


def range_lists(
    starts: tf.Tensor | int, limits: tf.Tensor | int, steps: tf.Tensor | int = 1
) -> tuple[tf.Tensor, Partition]:
    """As `ranges`, with a row for each range."""
    starts, limits, steps = (tf.convert_to_tensor(x, tf.int64) for x in (starts, limits, steps))
    splits, values = tf.raw_ops.RaggedRange(starts=starts, limits=limits, deltas=steps)
    return values, Partition(splits=splits)


def remember(tensor: tf.SparseTensor, partition: Partition) -> None:
    """Notes that `tensor` is left-aligned, so that later calls in this graph skip the check."""
    if tf.is_symbolic_tensor(tensor.indices):
        graph = tf.compat.v1.get_default_graph()
        marks.of(tensor.indices).partition = graph, tensor.dense_shape, partition


def remembered(tensor: tf.SparseTensor) -> Partition | None:
    graph, dense_shape, partition = marks.of(tensor.indices).partition or (None, None, None)
    same = graph is tf.compat.v1.get_default_graph() and dense_shape is tensor.dense_shape
    return partition if same else None


def of_splits(splits: tf.Tensor) -> Partition:
    """The partition of a ragged tensor: the same object for tensors that share their splits."""
    graph, partition = marks.of(splits).partition or (None, None)
    if partition is None or graph is not tf.compat.v1.get_default_graph():
        partition = Partition(splits=tf.cast(splits, tf.int64))
        if tf.is_symbolic_tensor(splits):
            marks.of(splits).partition = tf.compat.v1.get_default_graph(), partition
    return partition


def trust(tensor: tf.SparseTensor) -> None:
    """Skips the alignment check for a tensor that one of our readers makes."""
    marks.of(tensor.indices).trusted = True


def checked_partition(tensor: tf.SparseTensor, argument: str) -> Partition:
    """The partition of a left-aligned tensor. Every form of it waits for the check."""
    if partition := remembered(tensor):
        return partition
    row_ids, positions = tf.unstack(tensor.indices, num=2, axis=1)
    nrows = tensor.dense_shape[0]
    if marks.of(tensor.indices).trusted:
        check = passed()
    else:
        check = fail_if(
            _misplaced(row_ids, positions) | (row_ids >= nrows),
            _NOT_ALIGNED.replace("{}", f"`{argument}`", 1),
            lambda first: [tf.gather(row_ids, first), tf.gather(positions, first)],
        )
    partition = Partition(
        nrows=nrows + check,
        indices=tensor.indices,
        row_ids=after_check(check, row_ids),
        positions=positions,
        check=check,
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
    if all(marks.of(indices).trusted for indices in all_indices):
        check = passed()
    else:
        stacked_row_ids = row_ids + tf.gather(tf.cumsum(nrows, exclusive=True), owners)
        outside = (row_ids < 0) | (row_ids >= tf.gather(nrows, owners))
        names = [f"`{argument}`" for argument in arguments]
        check = fail_if(
            _misplaced(stacked_row_ids, positions) | outside,
            _NOT_ALIGNED,
            lambda first: [
                tf.gather(names, tf.gather(owners, first)),
                tf.gather(row_ids, first),
                tf.gather(positions, first),
            ],
        )
    widths = tf.maximum(tf.math.unsorted_segment_max(positions, owners, len(tensors)), -1) + 1
    nrows += check
    shapes = tf.unstack(tf.stack([nrows, widths], axis=1), num=len(tensors))
    for tensor, count, shape in zip(
        tensors, tf.unstack(nrows, num=len(tensors)), shapes, strict=True
    ):
        partition = Partition(nrows=count, indices=tensor.indices, dense_shape=shape, check=check)
        remember(tensor, partition)


_NOT_ALIGNED = (
    "{} is not left-aligned: it has a gap or an out-of-order entry at row {}, position {}. "
    "If its values are a list, call tfs.left_align on it first. "
    "If its positions mean something, use tfs.coo."
)


def _misplaced(row_ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    previous_rows = prepend(0, row_ids)[:-1]
    expected = prepend(-1, positions)[:-1] + 1
    expected = tf.where(tf.equal(row_ids, previous_rows), expected, 0)
    return tf.not_equal(positions, expected) | (row_ids < previous_rows)

"""Which row each value of a batch belongs to, in whichever form an operation needs."""

import functools
import re
from typing import Any

import tensorflow as tf

from tft_sparse.rows import lineage, marks
from tft_sparse.rows.checks import after_check, fail_if, passed, shared

_LABEL = "tfs_input_"
_NOT_ALIGNED = (
    "`{}` is not left-aligned: it has a gap or an out-of-order entry at row {}, position {}. "
    "If its values are a list, call tfs.left_align on it first. "
    "If its positions mean something, use tfs.coo."
)


class Partition:
    """Rows of consecutive values. Each int64 form is derived on first use, so graphs stay small.

    Give `splits`, or `lengths`, or `nrows` with one of: sorted `row_ids`, left-aligned `indices`,
    the `uniform_length` of every row. Checked `indices` come with a tight `dense_shape` instead.
    """

    uniform_length: tf.Tensor
    source: tuple[tf.Tensor, tf.Tensor] | None = None
    """The indices and dense shape of a graph's own input, if these are its rows."""

    def __init__(self, **known: tf.Tensor) -> None:
        self._given = frozenset(known)
        self.__dict__.update(known)

    @functools.cached_property
    def check(self) -> tf.Tensor | None:
        """The alignment check, for rows that needed one."""
        if "dense_shape" not in self._given:
            return None
        return lineage.declare(tf.minimum(self.nrows, 0), "zero")

    @functools.cached_property
    def nrows(self) -> tf.Tensor:
        if "dense_shape" in self._given:
            return self.dense_shape[0]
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
        counts = tf.raw_ops.DenseBincount(input=self.row_ids, size=self.nrows, weights=no_weights)
        return _labelled(counts, "lengths", self.source)

    @functools.cached_property
    def row_ids(self) -> tf.Tensor:
        """The row of each value."""
        row_ids = self.indices[:, 0]
        row_ids = row_ids if self.check is None else after_check(self.check, row_ids)
        return _labelled(row_ids, "row_ids", self.source)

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
        if "dense_shape" in self._given:
            return self.dense_shape[1]
        return tf.maximum(tf.reduce_max(self.lengths, axis=0), 0)

    @functools.cached_property
    def usual_width(self) -> tf.Tensor:
        """A width that holds most rows whole, in a matrix only a few times the values' size."""
        mean_length = self.splits[-1] // tf.maximum(self.nrows, 1)
        return tf.minimum(self.width, 3 * mean_length) + 1

    @functools.cached_property
    def dense_shape(self) -> tf.Tensor:
        return tf.stack([self.nrows, self.width])

    @property
    def is_by_value(self) -> bool:
        """Whether each value's row was given, so that `row_ids` costs less than `splits`."""
        return "splits" not in self._given and not self._given.isdisjoint(["row_ids", "indices"])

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
        _known(tensor.indices)[tensor.dense_shape.ref()] = partition


def remembered(tensor: tf.SparseTensor) -> Partition | None:
    if not tf.is_symbolic_tensor(tensor.indices):
        return None
    return _known(tensor.indices).get(tensor.dense_shape.ref())


def _known(tensor: tf.Tensor) -> dict[Any, Partition]:
    """The partitions made from `tensor` in this graph, by the dense shape that goes with it."""
    return marks.of(tensor).partitions.setdefault(tf.compat.v1.get_default_graph(), {})


def of_splits(splits: tf.Tensor) -> Partition:
    """The partition of a ragged tensor: the same object for tensors that share their splits."""
    partition = Partition(splits=tf.cast(splits, tf.int64))
    return (
        _known(splits).setdefault(None, partition) if tf.is_symbolic_tensor(splits) else partition
    )


def trust(tensor: tf.SparseTensor) -> None:
    """Skips the alignment check for lists that a reader made, as wide as their longest row."""
    marks.of(tensor.indices).trusted_shape = tensor.dense_shape


def checked_partition(tensor: tf.SparseTensor, argument: str) -> Partition:
    """The partition of a left-aligned tensor. Its number of rows and width wait for the check."""
    if partition := remembered(tensor):
        return partition
    parts = tensor.indices, tensor.dense_shape
    is_trusted = marks.of(tensor.indices).trusted_shape is tensor.dense_shape
    shape = tf.identity(tensor.dense_shape) if is_trusted else _checked_shape(*parts, argument)
    is_input = all(tf.is_symbolic_tensor(part) and part.op.type == "Placeholder" for part in parts)
    source = parts if is_input else None
    shape = lineage.declare(_labelled(shape, "dense_shape", source), "aligned shape", *parts)
    partition = Partition(indices=tensor.indices, dense_shape=shape)
    partition.source = source
    if is_trusted:
        partition.check = passed()
    remember(tensor, partition)
    return partition


def _labelled(form: tf.Tensor, name: str, source: tuple[tf.Tensor, tf.Tensor] | None) -> tf.Tensor:
    """`form`, from an op by which `labelled_forms` finds it, even in a saved graph."""
    return form if source is None else tf.identity_n([form, *source], f"{_LABEL}{name}")[0]


def labelled_forms(indices: tf.Tensor, dense_shape: tf.Tensor) -> dict[tf.Operation, str]:
    """The ops whose first output is a form of this sparse input's rows, with that form's name."""
    return {
        op: found[1]
        for op in indices.consumers()
        if (found := re.search(rf"{_LABEL}(dense_shape|lengths|row_ids)(_\d+)?$", op.name))
        if op.type == "IdentityN" and op.inputs[-1] is dense_shape
    }


def _aligned_shape(indices: tf.Tensor, dense_shape: tf.Tensor, argument: tf.Tensor) -> tf.Tensor:
    """The number of rows and the longest row's length, once the indices prove left-aligned."""
    row_ids, positions = tf.unstack(indices, num=2, axis=1)
    previous_rows, nrows = prepend(0, row_ids[:-1]), dense_shape[0]
    expected = prepend(0, positions[:-1] + 1) * tf.cast(tf.equal(row_ids, previous_rows), tf.int64)
    check = fail_if(
        tf.not_equal(positions, expected) | (row_ids < previous_rows),
        _NOT_ALIGNED,
        lambda first: [argument, tf.gather(row_ids, first), tf.gather(positions, first)],
    )
    check += fail_if(
        row_ids[-1:] >= nrows,
        _NOT_ALIGNED,
        lambda first: [argument, *(tf.gather(each[-1:], first) for each in (row_ids, positions))],
    )
    return tf.stack([nrows + check, tf.maximum(tf.reduce_max(positions, axis=0), -1) + 1])


_checked_shape = shared(
    _aligned_shape,
    tf.TensorSpec([None, 2], tf.int64),
    tf.TensorSpec([2], tf.int64),
    tf.TensorSpec([], tf.string),
)

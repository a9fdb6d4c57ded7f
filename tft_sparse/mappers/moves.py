"""The ways to move values between rows that several mappers share."""

from collections.abc import Sequence

import tensorflow as tf

from tft_sparse.rows import scalars
from tft_sparse.rows.partitions import Partition, range_lists
from tft_sparse.rows.rows import Rows

Lists = tuple[tf.Tensor, Partition]


def windows(lists: Rows, starts: tf.Tensor, ends: tf.Tensor) -> Rows:
    """The values from `start` up to `end` as each row."""
    return lists.take(*range_lists(starts, ends))


def truncated(lists: Rows, length: tf.Tensor, keep: str) -> Rows:
    """The "first" or "last" `length` values of each row."""
    scalars.choice(keep, "keep", "first", "last")
    partition = lists.partition
    if keep == "first":
        return windows(
            lists, partition.starts, partition.starts + tf.minimum(partition.lengths, length)
        )
    return windows(lists, tf.maximum(partition.ends - length, partition.starts), partition.ends)


def side_by_side(parts: Sequence[Lists], nrows: tf.Tensor) -> Lists:
    """Each row of the first part, followed by the same row of every other."""
    bounds = [parts[0][1].splits]
    for _, partition in parts[1:]:
        bounds.append(partition.splits + bounds[-1][-1])
    runs = tf.reshape(tf.range(len(parts) * (nrows + 1)), [len(parts), -1])
    order = tf.reshape(tf.transpose(runs), [-1])[: -len(parts)]
    source = tf.concat([values for values, _ in parts], axis=0)
    (splits,), values = tf.raw_ops.RaggedGather(
        params_nested_splits=[tf.concat(bounds, axis=0)],
        params_dense_values=source,
        indices=order,
        OUTPUT_RAGGED_RANK=1,
    )
    return values, Partition(splits=splits[:: len(parts)], nrows=nrows)


def to_matrix(lists: Lists, width: tf.Tensor, filler: tf.Tensor) -> tf.Tensor:
    """Each row's first `width` values, and then `filler`."""
    values, partition = lists
    if partition.is_by_value:
        forms = {"FIRST_DIM_SIZE": partition.nrows, "VALUE_ROWIDS": partition.row_ids}
    else:
        forms = {"ROW_SPLITS": partition.splits}
    return tf.raw_ops.RaggedTensorToTensor(
        shape=tf.stack([partition.nrows, width]),
        values=values,
        default_value=filler,
        row_partition_tensors=list(forms.values()),
        row_partition_types=list(forms),
    )

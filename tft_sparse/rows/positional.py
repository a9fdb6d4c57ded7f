"""Sparse tensors whose positions mean something: their mark, and their canonical order."""

import sys

import tensorflow as tf

from tft_sparse.rows import marks, precision
from tft_sparse.rows.checks import after_check, fail_if


def annotate(tensor: tf.SparseTensor, sizes: tf.Tensor) -> None:
    """Records the shape without the batch, for list functions to refuse and for TFT to write."""
    marks.of(tensor.indices).positional_shape = sizes
    keep_positions(tensor, sizes)


def keep_positions(tensor: tf.SparseTensor, sizes: tf.Tensor | list[int] | None) -> None:
    """Without this, TFT writes a tensor of rank 2 as lists."""
    # Without TFT loaded no schema is being written, and mappers alone should not pay its import.
    if tf.is_symbolic_tensor(tensor.values) and (tft := sys.modules.get("tensorflow_transform")):
        if sizes is None:
            tft.experimental.annotate_true_sparse_output(tensor)
        else:
            tft.experimental.annotate_sparse_output_shape(tensor, sizes)


def marked_shape(tensor: tf.SparseTensor) -> tf.Tensor | None:
    return marks.of(tensor.indices).positional_shape


def ordered(tensor: tf.SparseTensor, argument: str) -> tf.SparseTensor:
    """`tensor` in row-major order, with its values unrounded.

    Entries outside its shape, or at one position, are refused.
    """
    indices, values = tf.raw_ops.SparseReorder(
        input_indices=tensor.indices,
        input_values=precision.unrounded(tensor.values),
        input_shape=tensor.dense_shape,
    )
    # Ops on a vector per axis are several times faster than on the narrow matrix.
    axes = tf.unstack(indices, num=tensor.shape.rank or 2, axis=1)
    least = tf.stack([tf.reduce_min(axis, 0) for axis in axes])
    greatest = tf.stack([tf.reduce_max(axis, 0) for axis in axes])
    check = fail_if(
        (least < 0) | (greatest >= tensor.dense_shape),
        f"`{argument}` has index {{}} on axis {{}}, outside the shape [{{}}]. "
        "Give a larger shape, or drop the entry.",
        lambda axis: [
            tf.gather(tf.where(least < 0, least, greatest), axis),
            axis,
            spell(tensor.dense_shape),
        ],
    )
    cells = axes[0]
    for axis, size in zip(axes[1:], tf.unstack(tensor.dense_shape, num=len(axes))[1:], strict=True):
        cells = cells * size + axis
    cells = after_check(check, cells)
    check = fail_if(
        tf.equal(cells[:-1], cells[1:]),
        f"`{argument}` has two entries at [{{}}]. Give each value a position of its own.",
        lambda first: [spell(tf.gather(indices, first))],
    )
    return tf.SparseTensor(
        after_check(check, indices), after_check(check, values), tensor.dense_shape
    )


def spell(coordinates: tf.Tensor) -> tf.Tensor:
    """The last axis as text, for a message."""
    return tf.strings.reduce_join(tf.as_string(coordinates), axis=-1, separator=", ")

"""What a tensor means, where the ops that make it differ from one trace to the next.

The job knows an analyzer by the ops that feed it. Some of ours change between traces, such as a
check that is left out or a table that is not filled yet, so they declare what they stand for.
"""

import tensorflow as tf

from tft_sparse.rows import marks


def declare(tensor: tf.Tensor, operation: str, *operands: tf.Tensor) -> tf.Tensor:
    """`tensor`, marked as being `operation` of `operands`, whichever ops built it."""
    if tf.is_symbolic_tensor(tensor):
        marks.of(tensor).lineage = operation, operands
    return tensor


def declared(tensor: tf.Tensor) -> tuple[str, tuple[tf.Tensor, ...]] | None:
    return marks.of(tensor).lineage

"""Analyzer results that are float32 to TensorFlow, and keep their float64 value for mappers."""

from typing import Any

import tensorflow as tf

from tft_sparse.rows import marks


def rounded(value: tf.Tensor) -> tf.Tensor:
    """A float64 tensor as float32, which can be written and mixes with float32 columns."""
    result = tf.cast(value, tf.float32)
    marks.of(result).unrounded = value
    return result


def unrounded(x: Any) -> Any:
    """The float64 tensor behind a result of `rounded`; anything else as it is."""
    exact = marks.of(x).unrounded
    return x if exact is None else exact

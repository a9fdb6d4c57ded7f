"""The one rule for the type of a float result.

A result is float64 if a float64 feature went in. Otherwise it is float32, and it remembers the
float64 values that it was rounded from. The next `tfs` function reads those instead, so a chain
of them rounds once, at its end.

Stock `tft_beam` cannot write float64, so there every result is of the second sort.
"""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tft_sparse.rows import marks
from tft_sparse.schema.limits import EXACT_IN_FLOAT32

_writer_takes_float64 = contextvars.ContextVar("writer_takes_float64", default=False)


@contextlib.contextmanager
def float64_outputs_allowed() -> Iterator[None]:
    """For tracing a `preprocessing_fn` whose float64 outputs the caller knows how to write."""
    token = _writer_takes_float64.set(True)
    try:
        yield
    finally:
        _writer_takes_float64.reset(token)


def float_type(*given: tf.Tensor) -> tf.DType:
    """The type of a float result of features with these values, as the user passed them."""
    is_float64 = any(values.dtype == tf.float64 for values in given)
    return tf.float64 if is_float64 and not _under_stock_tft() else tf.float32


def result(values: tf.Tensor, float_type: tf.DType) -> tf.Tensor:
    """`values` as a function returns them: int64, strings, or floats no wider than `float_type`."""
    values = standard(values)
    return rounded(values) if (values.dtype, float_type) == (tf.float64, tf.float32) else values


def standard(values: tf.Tensor) -> tf.Tensor:
    """`values` as int64, float32, float64 or strings, whichever holds them."""
    if values.dtype in (tf.string, tf.float64):
        return values
    return tf.cast(values, tf.float32 if values.dtype.is_floating else tf.int64)


def rounded(exact: tf.Tensor) -> tf.Tensor:
    """A float64 tensor as float32 that remembers it."""
    return _remembering(tf.cast(exact, tf.float32), exact)


def unrounded(x: Any) -> Any:
    """The float64 tensor that `x` remembers, or else `x`."""
    exact = marks.of(x).unrounded
    return x if exact is None else exact


def compute(function: Callable[..., tf.Tensor], *floats: tf.Tensor) -> tf.Tensor:
    """`function` of float tensors. Of float32 alone, it gives float32 that remembers.

    That is for functions such as one `+` or a reshape, where float32 gives just what rounding
    would. The graph then holds both versions, and runs only the one that is used.
    """
    exact = function(*(tf.cast(unrounded(each), tf.float64) for each in floats))
    if any(each.dtype == tf.float64 for each in floats):
        return exact
    return _remembering(function(*floats), exact)


def move(function: Callable[[tf.Tensor], tf.Tensor], values: tf.Tensor) -> tf.Tensor:
    """`function`, which rearranges values, applied to them and to any that they remember."""
    return function(values) if unrounded(values) is values else compute(function, values)


def comparable(values: tf.Tensor, float_type: tf.DType) -> tf.Tensor:
    """Floats to test for equality: remembered digits count only where whole numbers need them.

    So 1 / 10 equals the float32 0.1, and two epoch times a second apart still differ.
    """
    if (values.dtype, float_type) != (tf.float64, tf.float32):
        return values
    shown = tf.cast(tf.cast(values, tf.float32), tf.float64)
    return tf.where(tf.abs(values) < EXACT_IN_FLOAT32, shown, values)


def _remembering(values: tf.Tensor, exact: tf.Tensor) -> tf.Tensor:
    marks.of(values).unrounded = exact
    return values


def _under_stock_tft() -> bool:
    if (
        _writer_takes_float64.get()
        or tf.executing_eagerly()
        or "tensorflow_transform" not in sys.modules
    ):
        return False
    if not tf.inside_function():  # TFT's compat.v1 mode, which leaves no other sign.
        return True
    from tft_sparse.upstream import tft_analyzers

    return tft_analyzers.is_tracing()

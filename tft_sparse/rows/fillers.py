"""Padding and default values: one type for them and the values that they join."""

from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import precision, scalars
from tft_sparse.rows.checks import after_check, fail_if


def beside(
    values: tf.Tensor, value: Any, argument: str, float_type: tf.DType, may_become_floats: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """`values` and the filler `value` in one type."""
    values = precision.standard(values)
    filler = scalars.filler(value, values.dtype, argument, float_type)
    if values.dtype == tf.int64 and filler.dtype.is_floating:
        if not may_become_floats:
            raise Error(
                f"`{argument}` is {value!r}, but `x` holds ints. Pass an int, or make `x` "
                "float with tfs.multiply(x, 1.0)."
            )
        fix = f"Pass an int as `{argument}`, such as tf.cast(tf.round({argument}), tf.int64)."
        values = exact_floats(values, float_type, fix)
    if values.dtype != filler.dtype:
        values = tf.cast(precision.unrounded(values), filler.dtype)
    return values, filler


def exact_floats(values: tf.Tensor, float_type: tf.DType, fix: str) -> tf.Tensor:
    """Ints as `float_type`, to stand among floats. One that would change is refused."""
    floats = tf.cast(values, float_type)
    check = fail_if(
        tf.not_equal(tf.cast(floats, tf.int64), values),
        f"ints among floats make the result {float_type.name}, which cannot hold {{}} exactly. "
        + fix,
        lambda first: [tf.gather(values, first)],
    )
    return after_check(check, floats)

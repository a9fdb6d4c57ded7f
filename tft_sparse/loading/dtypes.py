"""A request's values in the type that the transform was fitted on, never rounded unseen."""

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows.checks import after_check, fail_if
from tft_sparse.schema import limits
from tft_sparse.schema.columns import Column


def cast(values: tf.Tensor, column: Column) -> tf.Tensor:
    """The job's rules for a table's values, applied to a vector."""
    given, wanted = values.dtype, tf.as_dtype(column.dtype)
    is_whole = given.is_bool or (given.is_integer and given != tf.uint64)
    fits = (is_whole and wanted != tf.string) or (given.is_floating and wanted.is_floating)
    if given != wanted and not fits:
        raise Error(
            f"The input {column.name!r} holds {given.name} values, "
            f"but the transform was fitted on {wanted.name}."
        )
    converted = tf.cast(values, wanted)
    if column.type in limits.TIME_RANGES:
        low, high, unit = limits.TIME_RANGES[column.type]
        outside = (converted < low) | (converted > high)
        return _refuse(outside, f"is out of range for {unit}.", converted, column)
    if not wanted.is_floating or given.is_bool or given == wanted == tf.float64:
        return converted
    if given == tf.float64:
        overflows = tf.math.is_inf(converted) & tf.math.is_finite(values)
        values = _refuse(overflows, "is too large for float32.", values, column)
        converted = tf.cast(values, wanted)
    if wanted == tf.float32 and not column.exact:
        return converted
    return tf.cast(_refuse(*_rounded(values, converted), values, column), wanted)


def _refuse(bad: tf.Tensor, fault: str, values: tf.Tensor, column: Column) -> tf.Tensor:
    check = fail_if(
        bad,
        "The input {} holds {}, which " + fault,
        lambda first: [tf.fill(tf.shape(first), f"`{column.name}`"), tf.gather(values, first)],
    )
    return after_check(check, values)


def _rounded(values: tf.Tensor, converted: tf.Tensor) -> tuple[tf.Tensor, str]:
    """Which large values have been changed, on the way here or by the cast, and what to do."""
    wide = tf.cast(values, tf.float64)
    is_large = tf.math.is_finite(wide) & (tf.abs(wide) >= limits.EXACT_IN_FLOAT32)
    if converted.dtype == tf.float32:
        fix = "The column was fitted as float32: fit it again as float64 or int64."
    elif values.dtype.is_floating:
        fix = "Send it as float64 or int64; in a tf.Example, as an int64 or as text."
    else:
        fix = "Fit the column again as int64."
    if values.dtype.is_floating and values.dtype != tf.float64:
        return is_large, f"float32 may have rounded. {fix}"
    changed = tf.not_equal(tf.cast(converted, values.dtype), values)
    return is_large & changed, f"{converted.dtype.name} would round. {fix}"

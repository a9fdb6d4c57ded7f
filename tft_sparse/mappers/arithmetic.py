"""Value-by-value arithmetic on features, under the rule in `pairing`."""

import functools
from collections.abc import Callable

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import precision, rows, scalars
from tft_sparse.rows.checks import after_check, fail_if, public
from tft_sparse.rows.pairing import pair
from tft_sparse.rows.rows import AnyTensor
from tft_sparse.rows.scalars import Scalar

Operation = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


@public
def add(x: AnyTensor | Scalar, y: AnyTensor | Scalar) -> AnyTensor:
    """`x + y`, row by row.

    Equal lengths pair up, a single value goes with every value of the other side, and an empty row
    on either side gives an empty row. Any other lengths are an error.

    Args:
        x: A feature of numbers, or one number.
        y: Likewise. At least one of the two is a feature.

    Returns:
        int64 for two ints, where an overflow is an error; else floats.

    >>> add([[1, 2], [], [3]], [[10], [20], [30]]).to_list()
    [[11, 12], [], [33]]
    """
    return _apply(tf.add, x, y)


@public
def subtract(x: AnyTensor | Scalar, y: AnyTensor | Scalar) -> AnyTensor:
    """`x - y`, with rows paired as in `add`.

    Args:
        x: A feature of numbers, or one number.
        y: Likewise. At least one of the two is a feature.

    Returns:
        int64 for two ints, where an overflow is an error; else floats.

    >>> subtract([[1700000010], []], 1700000000.5).to_list()
    [[9.5], []]
    """
    return _apply(tf.subtract, x, y)


@public
def multiply(x: AnyTensor | Scalar, y: AnyTensor | Scalar) -> AnyTensor:
    """`x * y`, with rows paired as in `add`.

    Args:
        x: A feature of numbers, or one number.
        y: Likewise. At least one of the two is a feature.

    Returns:
        int64 for two ints, where an overflow is an error; else floats.

    >>> multiply([[1, 2], []], 0.5).to_list()
    [[0.5, 1.0], []]
    """
    return _apply(tf.multiply, x, y)


@public
def divide(x: AnyTensor | Scalar, y: AnyTensor | Scalar, *, on_zero: Scalar = 0.0) -> AnyTensor:
    """`x / y`, with rows paired as in `add`.

    Args:
        x: A feature of numbers, or one number.
        y: Likewise. At least one of the two is a feature.
        on_zero: What a zero divisor gives: a number, "drop" or "error". A number does not replace a
            NaN in `x`.

    Returns:
        Floats.

    >>> divide([[0, 8], [], [1]], [[2, 4], [5], [0]]).to_list()
    [[0.0, 2.0], [], [0.0]]
    >>> divide([[0, 8], [], [1]], [[2, 4], [5], [0]], on_zero="drop").to_list()
    [[0.0, 2.0], [], []]
    """
    left, right = pair({"x": x, "y": y}, spread_scalars=False)
    values, by_zero = quotients(left.values, right.values, on_zero, left.float_type)
    if not isinstance(on_zero, str):
        return left.with_values(values).to_tensor()
    result = left.with_values(precision.unrounded(values))
    by_zero = tf.broadcast_to(by_zero, tf.shape(values))
    if on_zero == "drop":
        return result.select(~by_zero).to_tensor()
    check = fail_if(
        by_zero,
        '`y` is zero in row {}. Pass a number or "drop" as `on_zero` to allow that.',
        lambda first: [result.row_of(first)],
    )
    return result.with_values(after_check(check, result.values)).to_tensor()


def combine(operation: Operation, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """`tf.add`, `tf.subtract` or `tf.multiply` of numbers of any two types, rounded once."""
    x, y = rows.numbers(x, "x"), rows.numbers(y, "y")
    if x.dtype == y.dtype == tf.int64:
        return _without_overflow(operation, x, y)
    if operation is tf.multiply or tf.int64 not in (x.dtype, y.dtype):
        return precision.compute(operation, _as_floats(x), _as_floats(y))
    # Even float64 loses the last 11 bits of a large int64, and a difference may consist of them.
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    return operation(x_high, y_high) + operation(x_low, y_low)


def quotients(
    x: tf.Tensor, y: tf.Tensor, on_zero: Scalar, float_type: tf.DType
) -> tuple[tf.Tensor, tf.Tensor]:
    """`x / y` with a numeric `on_zero` applied, and where `y` is zero."""
    x, y = rows.numbers(x, "x"), rows.numbers(y, "y")
    by_zero = tf.equal(y, 0)
    if isinstance(on_zero, str) or on_zero is None:
        if on_zero not in ("drop", "error"):
            raise Error(f'`on_zero` is {on_zero!r}. Pass a number, "drop" or "error".')
        divide = tf.divide
    elif isinstance(on_zero, int | float) and on_zero == 0:  # The default takes fewer passes.
        divide = _divide_or_zero if x.dtype.is_floating else tf.math.divide_no_nan
    else:
        replaced = by_zero & tf.equal(x, x) if x.dtype.is_floating else by_zero
        filler = scalars.filler(on_zero, tf.float64, "on_zero", float_type)
        divide = functools.partial(_divide_or_fill, replaced, filler)
    return precision.compute(divide, _as_floats(x), _as_floats(y)), by_zero


def _divide_or_zero(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.math.is_nan(x), x, tf.math.divide_no_nan(x, y))


def _divide_or_fill(
    replaced: tf.Tensor, filler: tf.Tensor, x: tf.Tensor, y: tf.Tensor
) -> tf.Tensor:
    return tf.where(replaced, tf.cast(filler, x.dtype), x / y)


def _as_floats(x: tf.Tensor) -> tf.Tensor:
    return x if x.dtype.is_floating else tf.cast(x, tf.float64)


def _apply(operation: Operation, x: AnyTensor | Scalar, y: AnyTensor | Scalar) -> AnyTensor:
    left, right = pair({"x": x, "y": y}, spread_scalars=False)
    return left.with_values(combine(operation, left.values, right.values)).to_tensor()


def _halves(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    if x.dtype.is_floating:
        return tf.cast(x, tf.float64), tf.constant(0, tf.float64)
    low = tf.truncatemod(x, 2048)
    return tf.cast(x - low, tf.float64), tf.cast(low, tf.float64)


def _without_overflow(operation: Operation, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    result = operation(x, y)
    if operation is tf.multiply:
        # A product that wrapped around is at least 2**64 away from a rough one in floats.
        rough = tf.cast(x, tf.float32) * tf.cast(y, tf.float32)
        wrapped = (
            tf.reduce_max(tf.abs(rough - tf.cast(result, tf.float32)), keepdims=True) > 2.0**62
        )
    else:
        # A sum wrapped around if its sign differs from that of both terms.
        total, first = (result, x) if operation is tf.add else (x, result)
        wrapped = tf.reduce_min((total ^ first) & (total ^ y), keepdims=True) < 0
    message = "a result is too large for int64. Make the ints floats with tfs.multiply(x, 1.0)."
    return after_check(fail_if(wrapped, message), result)

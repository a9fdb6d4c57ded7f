"""Arguments that are one value for the whole batch: Python's own, or an analyzer's result."""

import math
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import precision
from tft_sparse.rows.checks import fail_if

Scalar: TypeAlias = int | float | str | bytes | tf.Tensor

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_FLOAT32_TINY = float(np.finfo(np.float32).tiny)


def is_scalar(x: Any) -> bool:
    if isinstance(x, tf.Tensor | tf.Variable | np.ndarray):
        return x.shape.rank == 0 if tf.is_tensor(x) else x.ndim == 0
    return isinstance(x, int | float | str | bytes | np.generic)


def to_tensor(x: Scalar, argument: str, *, beside: tf.DType | None = None) -> tf.Tensor:
    """`x` in a type that holds it. A Python number takes the float type `beside` it if it fits,
    so that beside float32 values 0.1 means the float32 0.1.
    """
    if not is_scalar(x):
        raise Error(f"`{argument}` must be one value or an analyzer's result, but is {x!r}.")
    if isinstance(x, bool) or not isinstance(x, int | float):
        return tf.convert_to_tensor(precision.unrounded(x))
    is_small = _FLOAT32_TINY <= abs(x) <= precision.EXACT_IN_FLOAT32
    if beside == tf.float32 and (is_small or x == 0 or not math.isfinite(x)):
        return tf.constant(float(x), tf.float32)
    if isinstance(x, float) or (beside == tf.float64 and abs(x) <= 2**53):
        return tf.constant(float(x), tf.float64)
    if not -(2**63) <= x < 2**63:
        raise Error(f"`{argument}` is {x}, which int64 cannot hold. Pass it as a float.")
    return tf.constant(x, tf.int64)


def length(x: Scalar, argument: str = "length") -> tuple[tf.Tensor, tf.Tensor]:
    """`x` as int64, twice: plain, from which shapes can be inferred, and checked at run time."""
    tensor = tf.convert_to_tensor(x) if is_scalar(x) else None
    if tensor is None or not tensor.dtype.is_integer:
        raise Error(
            f"`{argument}` must be an int or an analyzer's integer result, such as "
            f"tfs.max_length(x), but is {x!r}."
        )
    message = f"`{argument}` is {{}}. Pass 0 or more."
    known: Any = tf.get_static_value(x) if tf.is_tensor(x) else x
    if known is not None and known < 0:
        raise Error(message.format(known))
    if not tf.is_tensor(x):
        tensor = tf.constant(int(x), tf.int64)
        return tensor, tensor
    tensor = tf.cast(tensor, tf.int64)
    vector = tf.reshape(tensor, [1])
    return tensor, tensor + fail_if(vector < 0, message, lambda first: [tf.gather(vector, first)])


def integer(x: Scalar, argument: str) -> tf.Tensor:
    """An int of either sign, as int64."""
    tensor = to_tensor(x, argument)
    if not tensor.dtype.is_integer:
        raise Error(f"`{argument}` is {x!r}. Pass an int.")
    return tf.cast(tensor, tf.int64)


def filler(x: Scalar | None, dtype: tf.DType, argument: str, float_type: tf.DType) -> tf.Tensor:
    """`x`, by default 0 or "", as a value to put among values of `dtype`, in a type for both.

    A Python number must fit in `float_type`, the type in which floats will be returned.
    """
    if x is None:
        return tf.zeros([], dtype)
    if isinstance(x, np.generic):
        x = x.item()
    if isinstance(x, float) and dtype == tf.int64 and x.is_integer() and abs(x) < 2**63:
        x = int(x)
    tensor = to_tensor(x, argument)
    if (tensor.dtype == tf.string) != (dtype == tf.string):
        wanted = "a string" if dtype == tf.string else "a number"
        raise Error(f"`{argument}` is {x!r}, but the values are {dtype.name}. Pass {wanted}.")
    if not (dtype.is_floating or tensor.dtype.is_floating):
        return tf.cast(tensor, dtype)
    if (isinstance(x, int) and int(float_type.as_numpy_dtype(x)) != x) or (
        isinstance(x, float)
        and float_type == tf.float32
        and _FLOAT32_MAX * (1 + 2**-25) < abs(x) < math.inf
    ):
        raise Error(
            f"`{argument}` is {x}, which {float_type.name} cannot hold. Pass a smaller number."
        )
    is_wide = tf.float64 in (dtype, float_type) or (tf.is_tensor(x) and tensor.dtype.size == 8)
    return tf.cast(tensor, tf.float64 if is_wide else tf.float32)


def choice(x: Any, argument: str, *options: str) -> None:
    if not isinstance(x, str) or x not in options:
        raise Error(f"`{argument}` is {x!r}. Pass {' or '.join(map(repr, options))}.")

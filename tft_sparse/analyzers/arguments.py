"""What the analyzers accept."""

import numbers
from fractions import Fraction
from typing import Any

import numpy as np
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import precision
from tft_sparse.rows.rows import Rows, numbers as as_numbers


def numeric_values(rows: Rows, argument: str = "x") -> tf.Tensor:
    """The checked values as int64, float32 or float64, whichever holds them exactly."""
    return as_numbers(rows.checked_values(), argument)


def as_tokens(rows: Rows, argument: str = "x") -> Rows:
    """These rows as strings or int64, the two types that can be counted and looked up."""
    if rows.values.dtype.is_floating:
        raise Error(
            f"`{argument}` holds {rows.float_type.name} values, but strings or integers are "
            "needed. If they are whole numbers, such as ids, read their column with "
            "--type COLUMN=int64. Group other numbers with tfs.bucketize."
        )
    return rows.with_values(precision.standard(rows.values))


def finite(values: np.ndarray, *parallel: np.ndarray) -> list[np.ndarray]:
    """The vectors without the places where `values` is NaN or infinite."""
    keep = np.isfinite(values)
    vectors = [values, *parallel]
    return vectors if keep.all() else [vector[keep] for vector in vectors]


def whole_number(number: Any, argument: str, least: int, most: int) -> int:
    is_int = isinstance(number, numbers.Integral) and not isinstance(number, bool)
    if not is_int or not least <= number <= most:
        raise Error(
            f"`{argument}` is {number!r}, but must be a Python int from {least} to {most:,}."
        )
    return int(number)


def share(q: Any) -> Fraction:
    """`q` as the decimal that was typed, so that 0.07 of 100 rows is 7 rows and no more."""
    if isinstance(q, bool) or not isinstance(q, numbers.Real) or not 0 <= float(q) <= 1:
        raise Error(f"`q` is {q!r}, but must be a Python number from 0 to 1, such as 0.95.")
    return Fraction(str(q))

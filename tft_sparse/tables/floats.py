"""Where floats lose digits: float32 from 2^24 on, and float64 from 2^53 on."""

import decimal
import math

import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.schema.columns import Column
from tft_sparse.schema.limits import EXACT_IN_FLOAT32, EXACT_IN_FLOAT64
from tft_sparse.tables import number_text

Faults = dict[int, str]
"""Why the values at these positions do not fit."""
_FEW = 16


def reaches(numbers: pa.Array, size: int = EXACT_IN_FLOAT32) -> bool:
    """Whether a finite value is at least this large."""
    if len(numbers) <= _FEW:  # As in a request: quicker than a call of Arrow's.
        return any(size <= abs(each or 0) < math.inf for each in numbers.to_pylist())
    ends = [end or 0 for end in pc.min_max(numbers).as_py().values()]
    if not any(abs(end) >= size for end in ends):
        return False
    return not any(map(math.isinf, ends)) or _large(numbers, size).true_count > 0


def widened(numbers: pa.Array, column: Column) -> tuple[pa.Array, Faults]:
    """Numbers of any type as float64. Only float32 stays as it is."""
    if numbers.type in (pa.float32(), pa.float64()):
        return numbers, {}
    # By way of text, a decimal rounds as it does when read from JSON.
    exact = numbers.cast(pa.string()) if pa.types.is_decimal(numbers.type) else numbers
    wide = exact.cast(pa.float64(), safe=False)
    return wide, rounded_integers(wide, exact, column)


def rounded_integers(wide: pa.Array, exact: pa.Array, column: Column) -> Faults:
    """Integers that even float64 alters are identifiers, whatever stands beside them."""
    if column.chosen == "float32" or not reaches(wide, EXACT_IN_FLOAT64):
        return {}
    digits = exact.cast(pa.large_string(), safe=False)
    suspects = pc.and_(_large(wide, EXACT_IN_FLOAT64), number_text.matches(digits, r"-?\d+"))
    faults = {}
    for index in pc.indices_nonzero(suspects).to_pylist():
        integer, number = decimal.Decimal(digits[index].as_py()), wide[index].as_py()
        # Some writers print a large double as its shortest digits, and then zeros.
        if integer not in (decimal.Decimal(number), decimal.Decimal(repr(number))):
            faults[index] = (
                f"{integer} would be rounded in a column of floats; "
                f"--type {column.name}=string keeps it"
            )
    return faults


def narrowed(values: pa.Array, column: Column) -> tuple[pa.Array, Faults]:
    """The values in the column's dtype, and those that are changed by more than it allows."""
    if column.dtype == "float64":
        return widened(values, column) if values.type != pa.float32() else (values.cast("f8"), {})
    if column.dtype != "float32" or values.type == pa.float32():
        return values, {}
    narrow = values.cast(pa.float32(), safe=False)
    if not reaches(values):
        return narrow, {}
    changed = pc.not_equal(narrow.cast(pa.float64()), values) if column.exact else pc.is_inf(narrow)
    found = pc.indices_nonzero(pc.and_(changed, _large(values, EXACT_IN_FLOAT32))).to_pylist()
    advice = f"--type {column.name}=float64 keeps it"
    return narrow, {i: f"{values[i]} is too large for float32; {advice}" for i in found}


def already_rounded(numbers: pa.Array) -> Faults:
    """Floats so large that the integer which they were made from is lost."""
    size = {pa.float32(): EXACT_IN_FLOAT32, pa.float64(): EXACT_IN_FLOAT64}.get(numbers.type)
    if size is None or not reaches(numbers, size):
        return {}
    found = pc.indices_nonzero(_large(numbers, size)).to_pylist()
    width = f"float{numbers.type.bit_width}"
    return {i: f"{numbers[i]} may have been rounded already, to {width}" for i in found}


def nan_as_null(numbers: pa.Array) -> pa.Array:
    """pandas and NumPy mark a missing value of any type with NaN."""
    numbers = numbers.cast(pa.float32()) if numbers.type == pa.float16() else numbers
    return pc.if_else(pc.is_nan(numbers), None, numbers)


def as_text(values: pa.Array) -> pa.Array:
    """Each value's text. A whole float has its integer's, so that 7.0 and 7 are one token."""
    texts = values.cast(pa.string())
    if not pa.types.is_floating(values.type):
        return texts
    whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
    return pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(pa.string()), texts)


def _large(numbers: pa.Array, size: int) -> pa.Array:
    sizes = pc.abs(numbers.cast(pa.float64(), safe=False))
    return pc.and_(pc.greater_equal(sizes, float(size)), pc.is_finite(sizes))

"""Turns a flat array of source values into a column's type, naming those that do not fit.

Floats come out as wide as they went in. `floats.py` narrows them.
"""

import contextlib
import dataclasses
import math
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.arrow_types import type_of
from tft_sparse.schema.columns import DTYPES, NUMBERS, TEMPORAL, UNKNOWN, Column
from tft_sparse.tables import floats, number_text, spellings
from tft_sparse.tables.floats import Faults

NOT_FINITE_IN_JSON = ("NaN", "Infinity", "-Infinity")
PLACEHOLDERS = {"float32": math.nan, "float64": math.nan, "string": b""}
"""What stands for a NULL inside a list, by dtype. No integer can."""
_WIDE_TYPES = {"int64": pa.int64(), "float32": pa.float64(), "string": pa.large_binary()}
_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}


@dataclasses.dataclass(frozen=True)
class Rules:
    """What a source's values may stand for."""

    coerce: bool = True
    """Text may stand for a number or a date. Off where the types were inferred."""
    to_text: bool = True
    """With `coerce`, any value may stand for its text. Off after the fit: 1234 is not "01234"."""
    takes_rounded: bool = True
    """A float32 of 2^24 or more may stand for a double. Off after the fit."""
    base64: bool | None = False
    """Text in a BYTES column is base64. With None it is not, but is refused if it looks so."""
    epoch_numbers: bool = False
    """An integer in a date or time column is already in the feature's unit."""
    date_order: str | None = None
    all_text: bool = False
    """The source has nothing but text, whatever its columns' types."""
    omits_nulls: bool = False
    """The source may never mention a column that is NULL throughout."""

    def of(self, column: Column) -> "Rules":
        if column.converts or column.type == UNKNOWN:
            return dataclasses.replace(self, coerce=True, to_text=True, takes_rounded=True)
        return self


def wide_type(column: Column) -> pa.DataType:
    return _WIDE_TYPES[DTYPES[column.type]]


def from_arrow(values: pa.Array, column: Column, rules: Rules) -> tuple[pa.Array, Faults]:
    """The values as int64, bytes or floats. NULLs stay, and those that do not fit become NULL."""
    if isinstance(values, pa.DictionaryArray):
        values = values.dictionary_decode()
    type, given = column.type, type_of(values.type)
    is_float = type in ("FLOAT64", "NUMERIC")
    if given == "FLOAT64" and not is_float:
        values = floats.nan_as_null(values)
    if values.null_count == len(values):
        return pa.nulls(len(values), wide_type(column)), {}
    if given == "INTERVAL":
        texts = [v and spellings.interval_text(*v) for v in values.to_pylist()]
        values, given = pa.array(texts, pa.string()), "STRING"
    if given in ("STRING", "BYTES"):
        return _from_strings(values, given, column, rules)
    if pa.types.is_duration(values.type) and type in NUMBERS:
        values = _since_epoch(values)
    elif given in TEMPORAL and (given == type or {given, type} == {"TIMESTAMP", "DATETIME"}):
        return _since_epoch(values), {}
    if is_float and values.type == pa.float32() and not rules.takes_rounded:
        return values, {} if column.chosen == "float32" else floats.already_rounded(values)
    if is_float and given in NUMBERS:
        return floats.widened(values, column)
    if given == "BOOL" and (type == "BOOL" or (rules.coerce and type in NUMBERS)):
        return values.cast(wide_type(column)), {}
    # A float for a time is most likely seconds, as Python's `timestamp()` gives them.
    if type in TEMPORAL and rules.epoch_numbers and given == "INT64":
        return _bare_times(values, column)
    if given in NUMBERS and type == "INT64":
        return _integers(values, column)
    if DTYPES[type] == "string":
        by_its_text = rules.to_text and type != "BYTES"
    else:
        by_its_text = given in TEMPORAL or type not in TEMPORAL
    if rules.coerce and by_its_text:
        return from_arrow(floats.as_text(values), column, rules)
    return misfits(values.to_pylist(), column, rules)


def misfits(values: list[Any], column: Column, rules: Rules) -> tuple[pa.Array, Faults]:
    """The result for values of which none fits."""
    faults = {i: _misfit(v, column, rules) for i, v in enumerate(values) if v is not None}
    return pa.nulls(len(values), wide_type(column)), faults


def fill_value(column: Column) -> pa.Scalar | None:
    """The value that stands for the column's NULLs, if one was given."""
    if column.fill is None:
        return None
    is_number = column.dtype == "int64" and column.fill.removeprefix("-").isdigit()
    plain = dataclasses.replace(column, type="INT64" if is_number else column.type, decimal=None)
    text = pa.array([column.fill.encode(errors="surrogateescape")])
    array, faults = from_arrow(text, plain, Rules())
    if not faults:
        array, faults = floats.narrowed(array, column)
    if faults:
        raise Error(f"--fill {column.name}: {faults[0]}.")
    return array[0]


def _misfit(value: Any, column: Column, rules: Rules) -> str:
    shown = reprlib.repr(value)
    if isinstance(value, dict | list | tuple | np.ndarray):
        return f"{shown} is not {'a single value' if column.type == UNKNOWN else column.type}"
    convert = f"--type {column.name}=string"
    if not rules.coerce:
        advice = f" like the column's other values; {convert} or --schema can settle its type"
    elif column.type == "STRING" and not rules.to_text:
        advice = f"; give it as the text that the fit saw, or fit with {convert}"
    else:
        advice = ""
    return f"{shown} is not {column.type}{advice}"


def _since_epoch(values: pa.Array) -> pa.Array:
    if pa.types.is_date(values.type):
        return values.cast(pa.date32(), safe=False).cast(pa.int32()).cast(pa.int64())
    ticks = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).cast(pa.int64())
    if values.type.unit != "ns":
        return pc.multiply_checked(ticks, _MICROSECONDS[values.type.unit])
    return pa.array(ticks.fill_null(0).to_numpy() // 1000, mask=np.asarray(ticks.is_null()))


def _integers(numbers: pa.Array, column: Column) -> tuple[pa.Array, Faults]:
    faults = floats.already_rounded(numbers)
    with contextlib.suppress(pa.ArrowInvalid):
        return numbers.cast(pa.int64()), faults
    whole = Column(column.path, "INT64")
    integers, more = _parsed(numbers.cast(pa.string()), whole, Rules())
    return integers, faults | more


def _bare_times(numbers: pa.Array, column: Column) -> tuple[pa.Array, Faults]:
    (times, faults), (low, high, unit) = _integers(numbers, column), limits.TIME_RANGES[column.type]
    outside = pc.or_(pc.less(times, low), pc.greater(times, high))
    for at in pc.indices_nonzero(outside).to_pylist():
        faults[at] = f"{times[at]} is out of range for {unit}"
    return pc.if_else(outside, None, times), faults


def _from_strings(
    texts: pa.Array, given: str, column: Column, rules: Rules
) -> tuple[pa.Array, Faults]:
    if (given, column.type) == ("STRING", "BYTES"):
        if rules.base64:
            return _parsed(texts, column, rules)
        if rules.base64 is None and spellings.look_like_base64(texts):
            raise Error(
                f"Column {column.name!r} held bytes at the fit, and now holds text that may be "
                "their base64. Pass --bytes-as base64 or --bytes-as text."
            )
    if DTYPES[column.type] == "string":
        return texts.cast(pa.large_binary()), {}
    if column.decimal and column.type in NUMBERS:
        texts = number_text.with_decimal_point(texts, column.decimal)
    quick = spellings.cast(texts, column.type) if rules.coerce else None
    values, faults = _parsed(texts, column, rules) if quick is None else (quick, {})
    if pa.types.is_floating(values.type):
        return values, floats.rounded_integers(values, texts, column) | faults
    return (values, faults) if quick is None else from_arrow(quick, column, rules)


def _parsed(texts: pa.Array, column: Column, rules: Rules) -> tuple[pa.Array, Faults]:
    """Parses each distinct text in Python."""
    encoded = texts.cast(pa.large_binary()).dictionary_encode()
    parsed: list[Any] = [None] * len(encoded.dictionary)
    reasons: Faults = {}
    is_float = DTYPES[column.type] == "float32"
    for index, raw in enumerate(encoded.dictionary.to_pylist()):
        text = raw.decode(errors="replace")
        try:
            if not rules.coerce and not (is_float and text in NOT_FINITE_IN_JSON):
                raise ValueError(text)
            parsed[index] = spellings.parse(text, column.type, rules.date_order)
        except spellings.Explained as reason:
            reasons[index] = f"{reprlib.repr(text)} {str(reason).replace('COLUMN', column.name)}"
        except ValueError:
            reasons[index] = _misfit(text, column, rules)
    values = pa.array(parsed, wide_type(column)).take(encoded.indices)
    indices: Iterable[Any] = encoded.indices.to_pylist() if reasons else ()
    return values, {i: reasons[k] for i, k in enumerate(indices) if k in reasons}

"""Turns a flat array of source values into a feature's values, naming those that do not fit."""

import builtins
import contextlib
import dataclasses
import decimal
import json
import reprlib
import types
import uuid
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.errors import Error
from tft_sparse.schema.arrow_types import type_of
from tft_sparse.schema.columns import DTYPES, TEMPORAL, UNKNOWN, Column
from tft_sparse.schema.features import value_type
from tft_sparse.tables import spellings

Faults = dict[int, str]
"""Why the values at these positions do not fit."""

NOT_FINITE_IN_JSON = ("NaN", "Infinity", "-Infinity")
EXACT_IN_FLOAT64 = 2**53
_NUMBERS = ("INT64", "FLOAT64", "NUMERIC")
_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}


@dataclasses.dataclass(frozen=True)
class Rules:
    """What a source's values may stand for."""

    coerce: bool = True
    """Text may stand for a number and the reverse. Off where the types were inferred."""
    base64: bool = False
    """Text in a BYTES column is base64."""
    epoch_numbers: bool = False
    """An integer in a date or time column is already in the feature's unit."""
    date_order: str | None = None


def from_arrow(values: pa.Array, type: str, rules: Rules) -> tuple[pa.Array, Faults]:
    """The values in the type's dtype. NULLs stay, and values that do not fit become NULL."""
    if isinstance(values, pa.DictionaryArray):
        values = values.dictionary_decode()
    dtype, given = DTYPES[type], type_of(values.type)
    if values.null_count == len(values):
        return pa.nulls(len(values), value_type(dtype)), {}
    if given == "INTERVAL":
        texts = [v and spellings.interval_text(*v) for v in values.to_pylist()]
        values, given = pa.array(texts, pa.string()), "STRING"
    if given in ("STRING", "BYTES"):
        if dtype == "string" and not (rules.base64 and (given, type) == ("STRING", "BYTES")):
            return values.cast(pa.large_binary()), {}
        return _from_text(values, type, rules)
    if given in TEMPORAL or pa.types.is_duration(values.type):
        if given == type or {given, type} == {"TIMESTAMP", "DATETIME"}:
            return _since_epoch(values), {}
    elif dtype == "float32" and given in _NUMBERS:
        narrow, faults = _to_float32(values)
        return narrow, faults if rules.coerce or given != "INT64" else _identifiers(values, values)
    elif given == type == "BOOL":
        return values.cast(pa.int64()), {}
    elif (type == "INT64" and given in _NUMBERS) or (
        type in TEMPORAL and given == "INT64" and rules.epoch_numbers
    ):
        with contextlib.suppress(pa.ArrowInvalid):
            return values.cast(pa.int64()), {}
        return _from_text(values.cast(pa.string()), "INT64", Rules())
    if rules.coerce and given == "BOOL" and type in _NUMBERS:
        return values.cast(value_type(dtype)), {}
    if rules.coerce and type != "BYTES" and (given in TEMPORAL or type not in TEMPORAL):
        return from_arrow(values.cast(pa.string()), type, rules)
    faults = {i: misfit(v, type, rules) for i, v in enumerate(values.to_pylist()) if v is not None}
    return pa.nulls(len(values), value_type(dtype)), faults


def from_python(values: list[Any], type: str, rules: Rules) -> tuple[pa.Array, Faults]:
    """As `from_arrow`. pyarrow gets one Python type at a time, so that it coerces nothing."""
    kinds = set(map(builtins.type, values)) - {types.NoneType}
    if len(kinds) <= 1:
        return _from_alike(values, type, rules)
    result, faults = pa.nulls(len(values), value_type(DTYPES[type])), {}
    for kind in kinds:
        alike = [value if value.__class__ is kind else None for value in values]
        array, more = _from_alike(alike, type, rules)
        result = pc.coalesce(result, array)
        faults.update(more)
    return result, faults


def misfit(value: Any, expected: str, rules: Rules) -> str:
    advice = "" if rules.coerce else " like the column's other values; --schema can settle its type"
    return f"{reprlib.repr(value)} is not {expected}{advice}"


def fill_value(column: Column) -> pa.Scalar | None:
    """The value that stands for the column's NULLs, if one was given."""
    if column.fill is None:
        return None
    is_number = column.type in TEMPORAL and column.fill.removeprefix("-").isdigit()
    text = column.fill.encode(errors="surrogateescape")
    array, faults = from_arrow(pa.array([text]), "INT64" if is_number else column.type, Rules())
    if faults:
        raise Error(f"--fill {column.name}: {faults[0]}.")
    return array[0]


def _from_alike(values: list[Any], type: str, rules: Rules) -> tuple[pa.Array, Faults]:
    sample = next((value for value in values if value is not None), None)

    def each(convert: Any) -> list[Any]:
        return [None if value is None else convert(value) for value in values]

    if type == "JSON" and not isinstance(sample, str | bytes):
        values = each(lambda v: json.dumps(v, ensure_ascii=False, separators=(",", ":")))
        sample = ""
    elif isinstance(sample, uuid.UUID):
        values = each(str)
    elif isinstance(sample, decimal.Decimal):
        return from_arrow(pa.array(each(str)), type, dataclasses.replace(rules, coerce=True))
    try:
        array = None if isinstance(sample, dict | list | tuple | np.ndarray) else pa.array(values)
    except OverflowError:  # Integers beyond int64 go by their digits.
        digits = dataclasses.replace(rules, coerce=True)
        if rules.coerce or type == "INT64":
            return from_arrow(pa.array(each(str)), type, digits)
        if type in _NUMBERS:
            capped = each(lambda number: max(-(2**63), min(number, 2**63 - 1)))
            return _to_float32(pa.array(capped))[0], _identifiers(pa.array(capped), values)
        array = None
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair.
        array = pa.array(each(lambda text: text.encode(errors="surrogatepass")))
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        array = None
    if array is None:
        expected = "a single value" if type == UNKNOWN else type
        faults = {i: misfit(v, expected, rules) for i, v in enumerate(values) if v is not None}
        return pa.nulls(len(values), value_type(DTYPES[type])), faults
    if isinstance(array, pa.ChunkedArray):
        array = array.cast(pa.large_binary()).combine_chunks()
    return from_arrow(array, type, rules)


def _since_epoch(values: pa.Array) -> pa.Array:
    if pa.types.is_date(values.type):
        return values.cast(pa.date32(), safe=False).cast(pa.int32()).cast(pa.int64())
    ticks = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).cast(pa.int64())
    if values.type.unit != "ns":
        return pc.multiply_checked(ticks, _MICROSECONDS[values.type.unit])
    return pa.array(ticks.fill_null(0).to_numpy() // 1000, mask=np.asarray(ticks.is_null()))


def _to_float32(values: pa.Array) -> tuple[pa.Array, Faults]:
    if values.type == pa.float32():
        return values, {}
    # By way of text and float64, a decimal rounds as it does when read from JSON.
    wide = values.cast(pa.string()) if pa.types.is_decimal(values.type) else values
    wide = wide.cast(pa.float64(), safe=False)
    narrow = wide.cast(pa.float32(), safe=False)
    if not (infinite := pc.is_inf(narrow)).true_count:
        return narrow, {}
    too_large = pc.indices_nonzero(pc.and_(infinite, pc.is_finite(wide))).to_pylist()
    return narrow, {i: f"{wide[i]} is too large for float32" for i in too_large}


def _identifiers(integers: pa.Array, shown: Any) -> Faults:
    """Integers that even a float64 would alter are no measurements, whatever stands beside them."""
    sizes = pc.abs(integers.cast(pa.float64(), safe=False))
    reason = "would be rounded, as the column also holds floats; --schema can settle its type"
    found = pc.indices_nonzero(pc.greater_equal(sizes, float(EXACT_IN_FLOAT64))).to_pylist()
    return {index: f"{shown[index]} {reason}" for index in found}


def _from_text(texts: pa.Array, type: str, rules: Rules) -> tuple[pa.Array, Faults]:
    dtype = DTYPES[type]
    if rules.coerce and (quick := _cast_text(texts, type)) is not None:
        return from_arrow(quick, type, rules)
    # Each distinct text is parsed once.
    encoded = texts.cast(pa.large_binary()).dictionary_encode()
    parsed: list[Any] = [None] * len(encoded.dictionary)
    reasons: Faults = {}
    for index, raw in enumerate(encoded.dictionary.to_pylist()):
        text = raw.decode(errors="replace")
        try:
            if not rules.coerce and not (dtype == "float32" and text in NOT_FINITE_IN_JSON):
                raise ValueError(text)
            parsed[index] = spellings.parse(text, type, rules.date_order)
        except spellings.Explained as reason:
            reasons[index] = f"{reprlib.repr(text)} {reason}"
        except ValueError:
            reasons[index] = misfit(text, type, rules)
    wide = pa.float64() if dtype == "float32" else value_type(dtype)
    values = pa.array(parsed, wide).take(encoded.indices)
    values, faults = _to_float32(values) if dtype == "float32" else (values, {})
    indices: Iterable[Any] = encoded.indices.to_pylist() if reasons else ()
    return values, faults | {i: reasons[k] for i, k in enumerate(indices) if k in reasons}


def _cast_text(texts: pa.Array, type: str) -> pa.Array | None:
    """The values, if Arrow can parse them all and would give what `spellings.parse` gives."""
    with contextlib.suppress(pa.ArrowInvalid):
        texts = texts.cast(pa.large_string())
        if type == "INT64":
            is_decimal = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))  # Arrow takes hex too.
            return texts.cast(pa.int64()) if not is_decimal.false_count else None
        if DTYPES[type] == "float32":
            numbers = texts.cast(pa.float64())
            return numbers if not pc.is_inf(numbers).true_count else None
        if type == "TIMESTAMP":
            texts = pc.replace_substring(texts, " UTC", "Z")
            with contextlib.suppress(pa.ArrowInvalid):
                return texts.cast(pa.timestamp("us", "UTC"))
        if type in ("TIMESTAMP", "DATETIME"):
            return texts.cast(pa.timestamp("us"))
        if type in ("DATE", "BOOL"):
            return texts.cast(pa.date32() if type == "DATE" else pa.bool_())
    return None

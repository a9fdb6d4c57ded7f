"""Python values as Arrow arrays. pyarrow gets one type at a time, so that it coerces nothing."""

import dataclasses
import decimal
import json
import sys
import types
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.schema.columns import NUMBERS, Column
from tft_sparse.tables.floats import Faults
from tft_sparse.tables.values import Rules, from_arrow, misfits, wide_type

_READY = {
    ("STRING", str): pa.large_binary(),
    ("STRING", bytes): pa.large_binary(),
    ("INT64", int): pa.int64(),
    ("FLOAT64", float): pa.float64(),
}


def is_null_type(kind: type) -> bool:
    """Whether this is the type of None, or of pandas' NA or NaT."""
    pandas = sys.modules.get("pandas")
    nulls = (None, getattr(pandas, "NA", None), getattr(pandas, "NaT", None))
    return kind in map(type, nulls)


def is_missing(value: Any) -> bool:
    """Whether the value is NULL where no float is expected."""
    return is_null_type(type(value)) or (isinstance(value, float | np.floating) and value != value)


def from_python(values: list[Any], column: Column, rules: Rules) -> tuple[pa.Array, Faults]:
    """As `values.from_arrow`."""
    kinds = set(map(type, values)) - {types.NoneType}
    if len(kinds) <= 1:
        return _from_alike(values, kinds.pop() if kinds else types.NoneType, column, rules)
    result, faults = pa.nulls(len(values), wide_type(column)), {}
    for kind in kinds:
        alike = [value if type(value) is kind else None for value in values]
        array, more = _from_alike(alike, kind, column, rules)
        result = pc.coalesce(result, array)
        faults.update(more)
    return result, faults


def _from_alike(
    values: list[Any], kind: type, column: Column, rules: Rules
) -> tuple[pa.Array, Faults]:
    def each(convert: Callable[[Any], Any]) -> list[Any]:
        return [None if value is None else convert(value) for value in values]

    def by_digits() -> tuple[pa.Array, Faults]:
        is_allowed = column.type in NUMBERS or (rules.coerce and rules.to_text)
        if not is_allowed:
            return misfits(values, column, rules)
        plain = dataclasses.replace(column, decimal=None)
        return from_arrow(pa.array(each(str)), plain, dataclasses.replace(rules, coerce=True))

    ready = _READY.get((column.type, kind))
    if ready is None:
        if is_null_type(kind):
            return pa.nulls(len(values), wide_type(column)), {}
        if column.type == "JSON" and not issubclass(kind, str | bytes):
            values = each(lambda v: None if is_missing(v) else _compact_json(v))
        elif issubclass(kind, uuid.UUID):
            values = each(str)
        elif issubclass(kind, decimal.Decimal):
            return by_digits()
        elif issubclass(kind, dict | list | tuple | np.ndarray):
            return misfits(values, column, rules)
    try:
        # Told that this is no pandas data, pyarrow does not look for pandas.
        array = pa.array(values, ready, from_pandas=False)
    except OverflowError:  # Integers beyond int64.
        return by_digits()
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair.
        array = pa.array(each(lambda text: text.encode(errors="surrogatepass")), pa.large_binary())
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return misfits(values, column, rules)
    if isinstance(array, pa.ChunkedArray):
        array = array.cast(pa.large_binary()).combine_chunks()
    return (array, {}) if ready else from_arrow(array, column, rules)


def _compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)

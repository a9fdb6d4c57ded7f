"""Finds the columns of rows that carry no schema: JSON and Python dicts."""

import collections
import datetime
import decimal
import functools
import itertools
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.columns import NUMBERS, UNKNOWN, Column, Path, widen
from tft_sparse.tables.leaves import LISTS
from tft_sparse.tables.python_values import is_null_type
from tft_sparse.tables.values import NOT_FINITE_IN_JSON

RECORD, LIST = "RECORD", "LIST"
_NOT_FINITE, _NAN = "NOT_FINITE", "NAN"
_KINDS: tuple[tuple[Any, str], ...] = (
    (str, "STRING"),
    ((bool, np.bool_), "BOOL"),
    (numbers.Integral, "INT64"),
    (numbers.Real, "FLOAT64"),
    (Mapping, RECORD),
    (LISTS, LIST),
    ((bytes, bytearray), "BYTES"),
    (decimal.Decimal, "NUMERIC"),
    ((datetime.datetime, np.datetime64), "TIMESTAMP"),
    (datetime.date, "DATE"),
    (datetime.time, "TIME"),
    (datetime.timedelta, "INT64"),
)


@functools.cache
def _kind(python_type: type) -> str:
    return next((kind for base, kind in _KINDS if issubclass(python_type, base)), "STRING")


class TypeCounts:
    """How many values of each kind have been seen at each path."""

    def __init__(self) -> None:
        self.counts: dict[Path, collections.Counter[str]] = {(): collections.Counter()}
        self.children: dict[Path, list[Path]] = collections.defaultdict(list)
        self.large: set[Path] = set()
        """Where a number is too large for float32 to hold every whole one."""

    def add(self, values: Sequence[Any], path: Path = ()) -> None:
        if path not in self.counts:
            limits.check_nesting(path)
            limits.check_features(len(self.counts) // 4)  # Records and lists have paths too.
            self.counts[path] = collections.Counter()
            self.children[path[:-1]].append(path)
        python_types = set(map(type, values))
        for python_type in sorted(python_types, key=lambda each: each.__name__):
            if is_null_type(python_type):
                continue
            alike: Sequence[Any] = (
                values if len(python_types) == 1 else [v for v in values if type(v) is python_type]
            )
            kind = _kind(python_type)
            if kind == RECORD:
                self._add_fields(alike, path)
            elif kind == LIST:
                self.add(list(itertools.chain.from_iterable(alike)), (*path, None))
            elif kind == "STRING" and all(value in NOT_FINITE_IN_JSON for value in alike):
                kind = _NOT_FINITE
            elif kind == "NUMERIC" and all(v.as_tuple().exponent == 0 for v in alike):
                kind = "INT64"
            nans = 0
            if kind in NUMBERS and issubclass(python_type, numbers.Real | decimal.Decimal):
                nans = self._add_numbers(alike, path)
            self.counts[path] += collections.Counter({kind: len(alike) - nans, _NAN: nans})

    def _add_numbers(self, values: Sequence[Any], path: Path) -> int:
        """Notes whether one is large, and counts the NaNs."""
        try:
            sizes = np.abs(np.array(values, np.float64))
        except OverflowError:  # An integer beyond any float, and so a bad row.
            sizes = np.full(1, limits.EXACT_IN_FLOAT32)
        if ((sizes >= limits.EXACT_IN_FLOAT32) & (sizes < np.inf)).any():
            self.large.add(path)
        return int(np.isnan(sizes).sum())

    def _add_fields(self, records: Sequence[Mapping[str, Any]], path: Path) -> None:
        fields = collections.defaultdict(list)
        for record in records:
            for key, value in record.items():
                fields[key].append(value)
        for key, values in fields.items():
            if not isinstance(key, str):
                raise Error(f"The names of columns must be strings: {key!r}.")
            self.add(values, (*path, key))

    def kind(self, path: Path) -> str:
        """The type at a path. Of kinds that conflict the commonest wins; the rest are bad rows."""
        counts = collections.Counter(self.counts.get(path, ()))
        # BigQuery's exports put NaN in quotes.
        if quoted := counts.pop(_NOT_FINITE, 0):
            numeric = counts["INT64"] + counts["FLOAT64"] > counts["STRING"]
            counts["FLOAT64" if numeric else "STRING"] += quoted
        # Beside anything but numbers, NaN is pandas' NULL.
        nans = counts.pop(_NAN, 0)
        if nans and (not counts or counts.keys() & NUMBERS):
            counts["FLOAT64"] += nans
        totals: collections.Counter[str] = collections.Counter()
        for kind, count in counts.items():
            widest = functools.reduce(lambda a, b: widen(a, b) or a, counts, kind)
            totals[widest] += count
        return totals.most_common(1)[0][0] if totals else UNKNOWN

    def columns(self, path: Path = ()) -> Iterator[Column]:
        kind = self.kind(path) if path else RECORD
        if kind not in (RECORD, LIST):
            yield Column(path, kind)
            return
        for child in self.children[path]:
            if (child[-1] is None) == (kind == LIST):
                yield from self.columns(child)

"""One type system for all sources: a table is a list of leaves, typed as BigQuery types them."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.features import DType, Feature, Kind

Path = tuple[str | None, ...]
"""The way from a row to a value: field names, and None for each list on the way."""

TEMPORAL = ("TIMESTAMP", "DATETIME", "DATE", "TIME")
UNKNOWN = "NULL"
"""The type of a column in which no value has been seen."""
DTYPES: dict[str, DType] = {
    **dict.fromkeys(("INT64", "BOOL", *TEMPORAL), "int64"),
    **dict.fromkeys(("FLOAT64", "NUMERIC"), "float32"),
    **dict.fromkeys(("STRING", "BYTES", "JSON", "GEOGRAPHY", "INTERVAL", UNKNOWN), "string"),
}
_WIDENINGS = (
    ("INT64", "NUMERIC", "FLOAT64"),
    ("GEOGRAPHY", "JSON", "STRING", "BYTES"),
    ("DATETIME", "TIMESTAMP"),
)


@dataclasses.dataclass(frozen=True)
class Column:
    """A leaf of the input's schema, which becomes one feature."""

    path: Path
    type: str
    required: bool = False
    """Whether every row has it: one value, or as many as `shape` holds."""
    shape: tuple[int, ...] = ()
    loose: bool = False
    """Whether a lone value counts as a list of one, as in a tf.Example."""
    in_map: bool = False
    fill: str | None = None

    @property
    def name(self) -> str:
        return flat_name(self.path)

    @property
    def lists(self) -> int:
        return self.path.count(None)

    @property
    def feature(self) -> Feature:
        if self.required:
            return Feature("dense", DTYPES[self.type], list(self.shape))
        kind: Kind = "ragged" if self.lists > 1 else "list"
        return Feature(kind, DTYPES[self.type], [None] * max(self.lists, 1))

    def describe(self) -> dict[str, Any]:
        feature = self.feature
        extras = {"loose": self.loose, "in_map": self.in_map}
        return {
            "dtype": feature.dtype,
            "depth": feature.depth,
            "shape": list(self.shape),
            "type": self.type,
            "path": list(self.path),
            **{key: True for key, value in extras.items() if value},
            **({} if self.fill is None else {"fill": self.fill}),
        }

    @classmethod
    def from_description(cls, entry: Mapping[str, Any]) -> "Column":
        extras = {key: entry[key] for key in ("loose", "in_map", "fill") if key in entry}
        required = entry["depth"] == 0
        return cls(tuple(entry["path"]), entry["type"], required, tuple(entry["shape"]), **extras)


def flat_name(path: Path) -> str:
    return ".".join([step for step in path if step is not None])


def by_name(columns: Iterable[Column]) -> dict[str, Column]:
    named: dict[str, Column] = {}
    for column in columns:
        if column.name in named:
            raise Error(f"Two columns would both be named {column.name!r}. Rename one of them.")
        named[column.name] = column
        limits.check_features(len(named))
    return named


def widen(first: str, second: str) -> str | None:
    """The type that holds the values of both, if there is one."""
    if first == second or UNKNOWN in (first, second):
        return second if first == UNKNOWN else first
    for family in _WIDENINGS:
        if first in family and second in family:
            return max(first, second, key=family.index)
    return None


def merge(schemas: Mapping[tuple[Column, ...], str]) -> list[Column]:
    """The columns that hold every file's; `schemas` maps each distinct schema to a file."""
    merged: dict[str, Column] = {}
    holders: dict[str, list[str]] = {}
    for schema, file in schemas.items():
        for name, column in by_name(schema).items():
            holders.setdefault(name, []).append(file)
            known = merged.setdefault(name, column)
            wide = widen(known.type, column.type)
            typed = UNKNOWN not in (known.type, column.type)
            if wide is None or (typed and known.lists != column.lists):
                raise Error(
                    f"Column {name!r} is {source_type(known)} in {holders[name][0]} but "
                    f"{source_type(column)} in {file}. Say which it is with --schema."
                )
            merged[name] = dataclasses.replace(
                column if known.type == UNKNOWN and column.lists >= known.lists else known,
                type=wide,
                required=known.required and column.required,
            )
    # A record that is NULL throughout one file looks like a plain column there.
    records = {flat_name(c.path[:end]) for c in merged.values() for end in range(len(c.path))}
    return [
        column
        if len(holders[name]) == len(schemas)
        else dataclasses.replace(column, required=False)
        for name, column in merged.items()
        if not (column.type == UNKNOWN and not column.lists and name in records)
    ]


def source_type(column: Column) -> str:
    if column.required:
        return f"REQUIRED {column.type}"
    return "ARRAY<" * column.lists + column.type + ">" * column.lists


def select(columns: Sequence[Column], names: Sequence[str] | None) -> list[Column]:
    """The columns with these names, or under records with these names."""
    if names is None:
        return list(columns)
    under: dict[str, list[Column]] = {}
    for column in columns:
        for prefix in {flat_name(column.path[: end + 1]) for end in range(len(column.path))}:
            under.setdefault(prefix, []).append(column)
    for name in names:
        if name not in under:
            raise no_such_column(name, list(under))
    return list(dict.fromkeys(column for name in names for column in under[name]))


def no_such_column(name: str, known: Sequence[str], where: str = "The input") -> Error:
    lowered = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(name.lower(), lowered, n=1):
        return Error(f"{where} has no column {name!r}. Did you mean {lowered[close[0]]!r}?")
    listed = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
    return Error(f"{where} has no column {name!r}. Its columns are: {listed}.")

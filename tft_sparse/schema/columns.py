"""One type system for all sources: a table is a list of leaves, typed as BigQuery types them."""

import dataclasses
import difflib
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.features import DType, Feature, Kind
from tft_sparse.schema.tfmd_tensors import Representation

Path = tuple[str | None, ...]
"""The way from a row to a value: field names, and None for each list on the way."""

TEMPORAL = ("TIMESTAMP", "DATETIME", "DATE", "TIME")
NUMBERS = ("INT64", "FLOAT64", "NUMERIC")
UNKNOWN = "NULL"
"""The type of a column in which no value has been seen."""
DTYPES: dict[str, DType] = {
    **dict.fromkeys(("INT64", "BOOL", *TEMPORAL), "int64"),
    **dict.fromkeys(("FLOAT64", "NUMERIC"), "float32"),
    **dict.fromkeys(("STRING", "BYTES", "JSON", "GEOGRAPHY", "INTERVAL", UNKNOWN), "string"),
}
_STORED_IF_SET = ("loose", "in_map", "fill", "converts", "decimal")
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
    chosen: DType | None = None
    """The dtype, where the type alone does not settle it. float32 here accepts rounding."""
    converts: bool = False
    """Whether values of other types are converted, even numbers to text."""
    decimal: str | None = None
    """The decimal mark of numbers given as text, if they may have thousands separators too."""
    nanoseconds: bool = False
    """Whether the source's timestamps are finer than the feature's microseconds."""
    tensors: tuple[Representation, ...] | None = None
    """The tensors of a schema.pbtxt whose values it holds. None if it is a tensor by itself."""

    @functools.cached_property
    def name(self) -> str:
        return flat_name(self.path)

    @functools.cached_property
    def lists(self) -> int:
        return self.path.count(None)

    @property
    def dtype(self) -> DType:
        return self.chosen or DTYPES[self.type]

    @property
    def exact(self) -> bool:
        """Whether it is float32 only for as long as that changes no value of 2^24 or more."""
        return self.chosen is None and self.dtype == "float32"

    @property
    def fills_empty_rows(self) -> bool:
        """Whether an empty row takes the fill. A tf.Example has no NULL but the empty list."""
        is_scalar = not self.lists or (self.loose and self.path[1:] == (None,))
        return self.fill is not None and is_scalar

    @property
    def feature(self) -> Feature:
        if self.required:
            return Feature("dense", self.dtype, list(self.shape))
        kind: Kind = "ragged" if self.lists > 1 else "list"
        return Feature(kind, self.dtype, [None] * max(self.lists, 1))

    def describe(self) -> dict[str, Any]:
        entry = {
            "dtype": self.dtype,
            "depth": self.feature.depth,
            "shape": list(self.shape),
            "type": self.type,
            "path": list(self.path),
        }
        extras = {key: getattr(self, key) for key in (*_STORED_IF_SET, "exact")}
        if self.tensors is not None:
            extras["tensors"] = [tensor.describe() for tensor in self.tensors]
        return entry | {key: value for key, value in extras.items() if value not in (None, False)}

    @classmethod
    def from_description(cls, entry: Mapping[str, Any]) -> "Column":
        extras = {key: entry[key] for key in _STORED_IF_SET if key in entry}
        dtype = entry["dtype"]
        if dtype != DTYPES[entry["type"]] or (dtype == "float32" and not entry.get("exact")):
            extras["chosen"] = dtype
        if "tensors" in entry:
            extras["tensors"] = tuple(map(Representation.from_description, entry["tensors"]))
        required = entry["depth"] == 0
        return cls(tuple(entry["path"]), entry["type"], required, tuple(entry["shape"]), **extras)


def described_columns(description: Mapping[str, Any]) -> dict[str, Column]:
    """The columns of a `Table.describe()`, by name."""
    return {name: Column.from_description(entry) for name, entry in description["features"].items()}


def flat_name(path: Path) -> str:
    return ".".join([step for step in path if step is not None])


def record_names(names: Iterable[str]) -> set[str]:
    """Every name that, with a dot after it, starts one of these."""
    return {name[:end] for name in names for end, mark in enumerate(name) if mark == "."}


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
                chosen=_common_choice(known, column),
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


def _common_choice(first: Column, second: Column) -> DType | None:
    choices = {column.chosen for column in (first, second) if column.type != UNKNOWN}
    return "float32" if choices == {"float32"} else None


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

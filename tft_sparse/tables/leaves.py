"""Follows a column's path through Arrow arrays or Python rows, down to its flat values."""

import dataclasses
import functools
import itertools
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import UNKNOWN, Column, Path, source_type
from tft_sparse.tables.python_values import is_missing

LISTS = (list, tuple, np.ndarray)


@dataclasses.dataclass
class Leaf:
    """One column's values in a block of rows."""

    values: Any = None
    """An Arrow array or a Python list, with NULLs in place."""
    offsets: list[np.ndarray] = dataclasses.field(default_factory=list)
    """Where each list starts, for each level of lists, outermost first."""
    faults: dict[int, str] = dataclasses.field(default_factory=dict)
    """Why these rows do not fit."""

    def enter_lists(self, lengths: Any) -> None:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
        self.offsets.append(offsets)

    def wrap_values(self) -> None:
        """Puts each value in a list of its own, which is empty for a NULL."""
        if self.values.null_count:
            self.enter_lists(self.values.is_valid().to_numpy(zero_copy_only=False))
            self.values = self.values.drop_null()
        else:
            self.offsets.append(np.arange(len(self.values) + 1, dtype=np.int64))

    def rows_of(self, positions: Iterable[int]) -> list[int]:
        """The rows that hold these positions in the innermost lists so far."""
        found = np.fromiter(positions, np.int64)
        for offsets in reversed(self.offsets):
            found = np.searchsorted(offsets, found, side="right") - 1
        return found.tolist()

    def blame(self, faults: Mapping[int, str]) -> None:
        """Records faults, given by position, against their rows."""
        if faults:
            for row, reason in zip(self.rows_of(faults), faults.values(), strict=True):
                self.faults.setdefault(row, reason)


def list_array(offsets: np.ndarray, values: pa.Array) -> pa.Array:
    """As `pa.LargeListArray.from_arrays`, without copying or checking the offsets."""
    kind, buffers = pa.large_list(values.type), [None, pa.py_buffer(offsets)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers, 0, children=[values])


class ArrowLeaves:
    """Finds columns in one batch, which may nest or name them in its own way."""

    def __init__(self, rows: pa.RecordBatch, earlier: "ArrowLeaves | None" = None) -> None:
        """What an `earlier` one found out is kept, if its batch had the same schema."""
        self.rows, self.schema = rows, rows.schema
        self.sources: dict[str, Column] = (
            earlier.sources
            if earlier and earlier.schema == self.schema
            else {column.name: column for column in columns_of(self.schema)}
        )
        # Opening a record takes as long as it is wide, so it is done once for all its fields.
        self._reached: dict[Path, Leaf] = {
            (name,): Leaf(_storage(array))
            for name, array in zip(self.schema.names, rows.columns, strict=True)
        }

    def at(self, path: Path) -> Leaf:
        """The values at one of the batch's own paths."""
        if path not in self._reached:
            parent = self.at(path[:-1])
            if path[-1] is None:
                self._reached[path] = _items(parent)
            else:
                for field, child in zip(parent.values.type, parent.values.flatten(), strict=True):
                    self._reached[(*path[:-1], field.name)] = Leaf(_storage(child), parent.offsets)
        found = self._reached[path]
        return Leaf(found.values, list(found.offsets))

    def leaf(self, column: Column, file: str) -> Leaf:
        source = self.sources.get(column.name)
        if source is None or (source.type == UNKNOWN and not source.lists):
            return self._absent(column)
        leaf = self.at(source.path)
        if (source.lists, column.lists) == (1, 0):  # As in tf.Example, a list of one is a value.
            starts, lengths = leaf.offsets[0][:-1], np.diff(leaf.offsets.pop())
            leaf.values = leaf.values.take(pa.array(starts, mask=lengths == 0))
            several = np.flatnonzero(lengths > 1).tolist()
            leaf.blame({row: f"has {lengths[row]} values, not one" for row in several})
        elif source.lists < column.lists and (column.lists == 1 or source.type == UNKNOWN):
            while len(leaf.offsets) < column.lists:
                leaf.wrap_values()
        elif source.lists != column.lists:
            raise Error(
                f"Column {column.name!r} is {source_type(source)} in {file}, "
                f"but the schema says {source_type(column)}."
            )
        return leaf

    def _absent(self, column: Column) -> Leaf:
        """NULL throughout. Inside a list of records it stays parallel to the record's others."""
        leaf = Leaf(pa.nulls(len(self.rows)))
        for end in range(len(column.path) - 1, 1, -1):
            if None in (prefix := column.path[:end]) and prefix in self._prefixes:
                leaf = self.at(prefix)
                leaf.values = pa.nulls(len(leaf.values))
                break
        while len(leaf.offsets) < column.lists:
            leaf.wrap_values()
        return leaf

    @functools.cached_property
    def _prefixes(self) -> set[Path]:
        return {each.path[:end] for each in self.sources.values() for end in range(len(each.path))}


def _items(leaf: Leaf) -> Leaf:
    """Goes from lists or maps to their items."""
    array = leaf.values
    if isinstance(array, pa.MapArray):
        entry = [array.type.key_field.with_name("key"), array.type.item_field.with_name("value")]
        array = array.view(pa.list_(pa.struct(entry)))
    lengths = array.value_lengths()
    leaf.enter_lists((lengths.fill_null(0) if lengths.null_count else lengths).to_numpy())
    leaf.values = _storage(array.flatten())
    return leaf


def _storage(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def from_python(rows: Sequence[Mapping[str, Any]], column: Column) -> Leaf:
    """A row may hold the column under its records, or under its flat name."""
    leaf = Leaf()
    name, path = column.name, column.path
    if name != path[0] and any(name in row for row in rows):
        rows = [_nest(row[name], path) if name in row else row for row in rows]
    elif name == path[0] and "." in name:
        rows = [row if name in row else {name: _dig(row, name.split("."))} for row in rows]
    values = [row.get(path[0]) for row in rows]  # type: ignore[arg-type]
    for step in path[1:]:
        kinds = set(map(type, values)) - {type(None)}
        if step is not None:
            if kinds - {dict}:
                values = _keep(values, Mapping, "a record", leaf)
            values = [None if value is None else value.get(step) for value in values]
            continue
        if kinds - {list} or column.in_map:
            values = _keep([_as_list(value, column) for value in values], LISTS, "a list", leaf)
        lists = [() if value is None else value for value in values]
        leaf.enter_lists(list(map(len, lists)))
        values = list(itertools.chain.from_iterable(lists))
    leaf.values = values
    return leaf


def lacks(row: Mapping[str, Any], field: str) -> bool:
    """Whether a row has nothing for a top-level field, nested or under flat names."""
    return is_missing(row.get(field)) and not any(key.startswith(f"{field}.") for key in row)


def _nest(value: Any, path: Path) -> Any:
    """The nested form of what a row holds under a flat name."""
    if not path or value is None:
        return value
    if path[0] is not None:
        return {path[0]: _nest(value, path[1:])}
    return [_nest(item, path[1:]) for item in value] if isinstance(value, LISTS) else value


def _dig(value: Any, steps: Sequence[str]) -> Any:
    """The flat form of what a row holds under nested records."""
    if steps and isinstance(value, LISTS):
        return [_dig(item, steps) for item in value]
    if steps:
        return _dig(value.get(steps[0]), steps[1:]) if isinstance(value, Mapping) else None
    return value


def _as_list(value: Any, column: Column) -> Any:
    if column.in_map and isinstance(value, Mapping):
        value = list(value.items())
    if column.in_map and isinstance(value, list):
        pair = ("key", "value")
        return [dict(zip(pair, v, strict=False)) if isinstance(v, tuple) else v for v in value]
    if column.loose and not isinstance(value, LISTS) and not _is_null(value, column):
        return [value]
    return value


def _is_null(value: Any, column: Column) -> bool:
    is_float = column.dtype.startswith("float") and isinstance(value, float | np.floating)
    return not is_float and is_missing(value)


def _keep(values: list[Any], kind: Any, expected: str, leaf: Leaf) -> list[Any]:
    """Blames the values that are not of this kind, and puts NULL in their place."""
    leaf.blame(
        {
            index: f"{_shown(value)} is not {expected}"
            for index, value in enumerate(values)
            if not isinstance(value, kind) and not is_missing(value)
        }
    )
    return [value if isinstance(value, kind) else None for value in values]


def _shown(value: Any) -> str:
    """Not the inside of a record or list, which may hold a column that is left out."""
    if isinstance(value, Mapping):
        return "a record"
    return "a list" if isinstance(value, LISTS) else reprlib.repr(value)

"""Follows a column's path through Arrow arrays or Python rows, down to its flat values."""

import dataclasses
import itertools
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tft_sparse.schema.columns import Column, Path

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
        np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
        self.offsets.append(offsets)

    def blame(self, faults: Mapping[int, str]) -> None:
        """Records faults, given by position in the innermost lists so far, against their rows."""
        if faults:
            positions = np.fromiter(faults, np.int64)
            for offsets in reversed(self.offsets):
                positions = np.searchsorted(offsets, positions, side="right") - 1
            for row, reason in zip(positions.tolist(), faults.values(), strict=True):
                self.faults.setdefault(row, reason)


def from_arrow(array: pa.Array, path: Path) -> Leaf:
    """`array` is the top-level column that `path` starts with."""
    leaf = Leaf()
    for step in path[1:]:
        array = _storage(array)
        if step is not None:
            index = array.type.get_field_index(step)
            array = array.flatten()[index] if array.null_count else array.field(index)
            continue
        if isinstance(array, pa.MapArray):
            entry = [
                array.type.key_field.with_name("key"),
                array.type.item_field.with_name("value"),
            ]
            array = array.view(pa.list_(pa.struct(entry)))
        lengths = array.value_lengths()
        leaf.enter_lists((lengths.fill_null(0) if lengths.null_count else lengths).to_numpy())
        array = array.flatten()
    leaf.values = _storage(array)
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
    if column.loose and value is not None and not isinstance(value, LISTS):
        return [value]
    return value


def _keep(values: list[Any], kind: Any, expected: str, leaf: Leaf) -> list[Any]:
    """Blames the values that are not of this kind, and puts NULL in their place."""
    wrong = {
        index: f"{reprlib.repr(value)} is not {expected}"
        for index, value in enumerate(values)
        if value is not None and not isinstance(value, kind)
    }
    leaf.blame(wrong)
    return [None if index in wrong else value for index, value in enumerate(values)]

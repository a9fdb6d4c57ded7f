"""Turns a block of source rows into a batch of features, setting aside rows that do not fit.

The fit, `--transform` and serving all come through here.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.errors import Error
from tft_sparse.schema.arrow_compat import blank_batch
from tft_sparse.schema.columns import Column
from tft_sparse.schema.json_values import as_json
from tft_sparse.tables import floats, leaves, python_values, values
from tft_sparse.tables.batches import FeatureRows, RejectedRow, SourceRows

NULL_INTEGER = "a list of integers holds a NULL"


class Converter:
    """Converts blocks to these columns. It can be shared between threads."""

    def __init__(self, columns: Sequence[Column], rules: values.Rules) -> None:
        self.columns = list(columns)
        self._rules = {column.name: rules.of(column) for column in columns}
        self._fills = {column.name: values.fill_value(column) for column in columns}
        self._nulls_in_lists = {
            column.name: values.PLACEHOLDERS.get(column.dtype) for column in columns if column.lists
        }
        self._latest: leaves.ArrowLeaves | None = None

    def leaf(self, block: SourceRows, column: Column) -> leaves.Leaf:
        """The column's values as the source has them."""
        if not isinstance(block.rows, pa.RecordBatch):
            return leaves.from_python(block.rows, column)
        latest = self._latest
        if latest is None or latest.rows is not block.rows:
            latest = self._latest = leaves.ArrowLeaves(block.rows, latest)
        return latest.leaf(column, block.file)

    def typed(self, leaf: leaves.Leaf, column: Column) -> leaves.Leaf:
        """Converts the leaf's values to the column's type, with NULLs in place and floats wide."""
        is_python = isinstance(leaf.values, list)
        convert = python_values.from_python if is_python else values.from_arrow
        leaf.values, faults = convert(leaf.values, column, self._rules[column.name])
        leaf.blame(faults)
        return leaf

    def convert(self, block: SourceRows) -> FeatureRows:
        arrays: list[pa.Array] = []
        bad: dict[int, tuple[str, str]] = {}
        rounded: dict[str, tuple[int, float]] = {}
        for column in self.columns:
            leaf = self.typed(self.leaf(block, column), column)
            wide = leaf.values
            leaf.values, faults = floats.narrowed(wide, column)
            if faults and column.exact:
                first = min(faults)
                rounded[column.name] = leaf.rows_of([first])[0], wide[first].as_py()
            leaf.blame(faults)
            arrays.append(self._assemble(leaf, column))
            for row, reason in leaf.faults.items():
                bad.setdefault(row, (column.name, reason))
        if rounded:
            raise _rounding_error(block, rounded)
        names = [column.name for column in self.columns]
        batch = (
            pa.RecordBatch.from_arrays(arrays, names) if arrays else blank_batch(len(block.rows))
        )
        if bad:
            batch = batch.filter(kept_mask(block, bad))
        return FeatureRows(batch, rejected_rows(block, bad))

    def _assemble(self, leaf: leaves.Leaf, column: Column) -> pa.Array:
        fill = self._fills[column.name]
        if leaf.values.null_count:
            stand_in = self._nulls_in_lists.get(column.name) if fill is None else fill
            if stand_in is None and column.lists:
                nulls = pc.indices_nonzero(leaf.values.is_null()).to_pylist()
                leaf.blame(dict.fromkeys(nulls, f"{NULL_INTEGER}; {fill_advice([column.name])}"))
                stand_in = 0
            if stand_in is not None:
                leaf.values = leaf.values.fill_null(stand_in)
        if not column.lists:
            leaf.wrap_values()
        elif column.fills_empty_rows:
            _fill_empty_rows(leaf, fill, math.prod(column.shape))
        if column.required:
            size, lengths = math.prod(column.shape), np.diff(leaf.offsets[0])
            for row in np.flatnonzero(lengths != size).tolist():
                wrong = f"has {lengths[row]} values, where the schema says {size}"
                leaf.faults.setdefault(row, wrong if lengths[row] else "is REQUIRED but missing")
        array = leaf.values
        if array.offset or array.get_total_buffer_size() > array.nbytes + 64:
            array = pa.concat_arrays([array])  # A slice would carry its neighbours along.
        for offsets in reversed(leaf.offsets):
            array = leaves.list_array(offsets, array)
        return array


def fill_advice(names: Sequence[str]) -> str:
    each = " ".join(f"--fill {name}=VALUE" for name in names)
    return f"choose a value with {each}, or one for every such list with --fill-int-lists N"


def kept_mask(block: SourceRows, bad: Mapping[int, Any]) -> np.ndarray:
    keep = np.ones(len(block.rows), bool)
    keep[list(bad)] = False
    return keep


def rejected_rows(block: SourceRows, bad: Mapping[int, tuple[str, str]]) -> tuple[RejectedRow, ...]:
    """The block's unreadable rows, and these, each given with a column and a reason."""
    rejected = [
        RejectedRow(block.file, block.row_number(index), *fault, _content(block.rows, index))
        for index, fault in bad.items()
    ]
    return tuple(sorted([*block.unreadable, *rejected], key=lambda each: each.row))


def _rounding_error(block: SourceRows, rounded: Mapping[str, tuple[int, float]]) -> Error:
    """It is the column's dtype that is wrong, so this is no bad row to be set aside."""
    name, (row, value) = next(iter(rounded.items()))
    wider = " ".join(f"--type {each}=float64" for each in rounded)
    return Error(
        f"{block.file}, row {block.row_number(row)}, column {name!r}: float32 would round "
        f"{value}. Fit with {wider} (int64 suits ids), or accept the rounding with "
        f"--type {name}=float32."
    )


def _fill_empty_rows(leaf: leaves.Leaf, fill: pa.Scalar, size: int) -> None:
    offsets = leaf.offsets.pop()
    lengths = np.diff(offsets)
    gaps = np.repeat(offsets[:-1][lengths == 0], size)
    order = np.insert(np.arange(len(leaf.values)), gaps, -1)
    leaf.values = leaf.values.take(pa.array(order, mask=order < 0)).fill_null(fill)
    leaf.enter_lists(np.where(lengths == 0, size, lengths))


def _content(rows: Any, index: int) -> Any:
    if not isinstance(rows, pa.RecordBatch):
        return as_json(rows[index])

    def cell(array: pa.Array) -> Any:
        try:
            return as_json(array[index].as_py())
        except (ValueError, OverflowError):  # Python has no year 10000, and no text but Unicode.
            return array.slice(index, 1).to_string(skip_new_lines=True)

    return dict(zip(rows.schema.names, map(cell, rows.columns), strict=True))

"""Turns a block of source rows into a batch of features, setting aside rows that do not fit."""

import base64
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.errors import Error
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import UNKNOWN, Column, source_type
from tft_sparse.tables import leaves, values
from tft_sparse.tables.batches import FeatureRows, RejectedRow

_PLACEHOLDERS = {"float32": math.nan, "string": b""}


@dataclasses.dataclass(frozen=True)
class SourceRows:
    """Consecutive rows as their source gives them."""

    rows: pa.RecordBatch | Sequence[Mapping[str, Any]]
    file: str
    row_number: Callable[[int], int]
    """The user's number for the row at an index. It may be slow: only bad rows need it."""
    unreadable: Sequence[RejectedRow] = ()


class Converter:
    """Converts the blocks of one source. Not for sharing between threads."""

    def __init__(self, columns: Sequence[Column], rules: values.Rules) -> None:
        self._columns = {column.name: column for column in columns}
        self._rules = rules
        self._schema: pa.Schema | None = None
        self._sources: dict[str, Column] = {}

    def convert(self, block: SourceRows) -> FeatureRows:
        rows = block.rows
        if isinstance(rows, pa.RecordBatch) and rows.schema != self._schema:
            self._schema = rows.schema
            self._sources = {column.name: column for column in columns_of(rows.schema)}
        arrays: list[pa.Array] = []
        bad: dict[int, tuple[str, str]] = {}
        for name, column in self._columns.items():
            if isinstance(rows, pa.RecordBatch):
                leaf = self._arrow_leaf(rows, column, block.file)
                leaf.values, faults = values.from_arrow(leaf.values, column.type, self._rules)
            else:
                leaf = leaves.from_python(rows, column)
                leaf.values, faults = values.from_python(leaf.values, column.type, self._rules)
            leaf.blame(faults)
            arrays.append(_assemble(leaf, column))
            for row, reason in leaf.faults.items():
                bad.setdefault(row, (name, reason))
        batch = pa.record_batch(arrays, names=list(self._columns)) if arrays else _blank(len(rows))
        if bad:
            keep = np.ones(len(rows), bool)
            keep[list(bad)] = False
            batch = batch.filter(keep)
        rejected = [
            RejectedRow(block.file, block.row_number(index), *fault, _content(rows, index))
            for index, fault in bad.items()
        ]
        return FeatureRows(
            batch, tuple(sorted([*block.unreadable, *rejected], key=lambda r: r.row))
        )

    def _arrow_leaf(self, rows: pa.RecordBatch, column: Column, file: str) -> leaves.Leaf:
        source = self._sources.get(column.name)
        if source is None or (source.type == UNKNOWN and not source.lists):
            return self._absent(rows, column)
        path = source.path
        leaf = leaves.from_arrow(rows.column(path[0]), path)
        if source.lists == column.lists:
            return leaf
        if (source.lists, column.lists) == (1, 0):  # As in tf.Example, a list of one is a value.
            starts, lengths = leaf.offsets[0][:-1], np.diff(leaf.offsets.pop())
            leaf.values = leaf.values.take(pa.array(starts, mask=lengths == 0))
            leaf.blame(
                {
                    i: f"has {lengths[i]} values, not one"
                    for i in np.flatnonzero(lengths > 1).tolist()
                }
            )
        elif (source.lists, column.lists) == (0, 1):
            _drop_nulls(leaf)
        elif source.type == UNKNOWN and source.lists < column.lists:
            while len(leaf.offsets) < column.lists:
                _drop_nulls(leaf)
        else:
            raise Error(
                f"Column {column.name!r} is {source_type(source)} in {file}, "
                f"but the schema says {source_type(column)}."
            )
        return leaf

    def _absent(self, rows: pa.RecordBatch, column: Column) -> leaves.Leaf:
        """NULL throughout. Inside a list of records it stays parallel to the record's others."""
        leaf = leaves.Leaf(pa.nulls(len(rows)))
        shared = len(column.path)
        while column.lists and shared > 1 and not leaf.offsets:
            shared -= 1
            prefix = column.path[:shared]
            sibling = next((s for s in self._sources.values() if s.path[:shared] == prefix), None)
            if sibling and None in prefix:
                leaf = leaves.from_arrow(rows.column(prefix[0]), prefix)
                leaf.values = pa.nulls(len(leaf.values))
        while len(leaf.offsets) < column.lists:
            _drop_nulls(leaf)
        return leaf


def _drop_nulls(leaf: leaves.Leaf) -> None:
    """Puts each value in a list of its own, which is empty for a NULL."""
    if leaf.values.null_count:
        leaf.enter_lists(leaf.values.is_valid().to_numpy(zero_copy_only=False))
        leaf.values = leaf.values.drop_null()
    else:
        leaf.offsets.append(np.arange(len(leaf.values) + 1, dtype=np.int64))


def _assemble(leaf: leaves.Leaf, column: Column) -> pa.Array:
    if leaf.values.null_count:
        fill = values.fill_value(column)
        if fill is None and column.lists:
            fill = _PLACEHOLDERS.get(column.feature.dtype)
            if fill is None:
                advice = f"choose a value for it with --fill {column.name}=VALUE"
                nulls = pc.indices_nonzero(leaf.values.is_null()).to_pylist()
                leaf.blame(dict.fromkeys(nulls, f"a list of integers holds a NULL; {advice}"))
                fill = 0
        if fill is not None:
            leaf.values = leaf.values.fill_null(fill)
    if not column.lists:
        _drop_nulls(leaf)
    elif column.loose and column.lists == 1 and column.fill is not None:
        _fill_empty_rows(leaf, values.fill_value(column), math.prod(column.shape))
    if column.required:
        size, lengths = math.prod(column.shape), np.diff(leaf.offsets[0])
        for row in np.flatnonzero(lengths != size).tolist():
            wrong_count = f"has {lengths[row]} values, where the schema says {size}"
            leaf.faults.setdefault(row, wrong_count if lengths[row] else "is REQUIRED but missing")
    array = leaf.values
    if array.offset or array.get_total_buffer_size() > array.nbytes + 64:
        array = pa.concat_arrays([array])  # A slice would carry its neighbours along.
    for offsets in reversed(leaf.offsets):
        array = pa.LargeListArray.from_arrays(offsets, array)
    return array


def _fill_empty_rows(leaf: leaves.Leaf, fill: pa.Scalar, size: int) -> None:
    """A tf.Example has no NULL other than the empty list."""
    offsets = leaf.offsets.pop()
    lengths = np.diff(offsets)
    gaps = np.repeat(offsets[:-1][lengths == 0], size)
    order = np.insert(np.arange(len(leaf.values)), gaps, -1)
    leaf.values = leaf.values.take(pa.array(order, mask=order < 0)).fill_null(fill)
    leaf.enter_lists(np.where(lengths == 0, size, lengths))


def _blank(rows: int) -> pa.RecordBatch:
    """A batch with rows but no columns."""
    return pa.record_batch([pa.nulls(rows)], names=[""]).select([])


def _content(rows: Any, index: int) -> Any:
    if not isinstance(rows, pa.RecordBatch):
        return plain(rows[index])
    try:
        return plain(rows.slice(index, 1).to_pylist()[0])
    except (ValueError, OverflowError):  # Python has no year 10000, and no text that is not UTF-8.
        return rows.slice(index, 1).to_string()


def plain(value: Any) -> Any:
    """`value` in strict JSON's terms, spelt as BigQuery's exports spell it."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, leaves.LISTS):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value if isinstance(value, str | int | float | None) else str(value)

"""Blocks of any format as Arrow batches of one schema, nested and typed as the source, for SQL."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema.columns import DTYPES, Column, Path
from tft_sparse.tables import leaves
from tft_sparse.tables.batches import SourceRows, numbered_from
from tft_sparse.tables.conversion import Converter, kept_mask, rejected_rows

_ARROW_TYPES = {
    "INT64": pa.int64(),
    "FLOAT64": pa.float64(),
    "NUMERIC": pa.float64(),
    "BOOL": pa.bool_(),
    "BYTES": pa.large_binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us", "UTC"),
}
_Branch = tuple[Path, list[np.ndarray], pa.Array]
"""What is left of a column's path, the offsets of the lists on it, and the values at its end."""


def schema_of(converter: Converter) -> pa.Schema:
    empty: pa.RecordBatch = typed_block(converter, SourceRows([], "", numbered_from(1))).rows
    return empty.schema


def typed_block(converter: Converter, block: SourceRows) -> SourceRows:
    """NULLs stay in place, and rows that do not fit become unreadable ones."""
    bad: dict[int, tuple[str, str]] = {}
    branches: list[_Branch] = []
    for column in converter.columns:
        leaf = converter.leaf(block, column)
        given = leaf.values
        converter.typed(leaf, column)
        for row, reason in leaf.faults.items():
            bad.setdefault(row, (column.name, reason))
        branches.append((column.path, leaf.offsets, _in_own_type(leaf.values, given, column)))
    fields = {
        name: _nested(below, _null_rows(block, str(name)) if below[0][0] else None)
        for name, below in _by_first_step(branches).items()
    }
    typed = SourceRows(
        pa.record_batch(fields), block.file, block.row_number, rejected_rows(block, bad)
    )
    return typed.without(~kept_mask(block, bad))


def _in_own_type(values: pa.Array, given: object, column: Column) -> pa.Array:
    kind = _ARROW_TYPES.get(column.type, pa.large_string())
    if column.nanoseconds and pa.types.is_timestamp(kind):  # They may order events.
        values = given if isinstance(given, pa.TimestampArray) else values.cast(kind)
        return values.cast(pa.timestamp("ns", kind.tz))
    if DTYPES[column.type] == "string":
        return values.view(kind)
    return (values.cast(pa.int32()) if column.type == "DATE" else values).cast(kind)


def _by_first_step(branches: Sequence[_Branch]) -> dict[str | None, list[_Branch]]:
    steps: dict[str | None, list[_Branch]] = {}
    for path, offsets, values in branches:
        steps.setdefault(path[0], []).append((path[1:], offsets, values))
    return steps


def _nested(branches: Sequence[_Branch], nulls: pa.Array | None = None) -> pa.Array:
    if not branches[0][0]:
        return branches[0][2]
    steps = _by_first_step(branches)
    if None not in steps:
        children = [_nested(below) for below in steps.values()]
        return pa.StructArray.from_arrays(children, list(steps), mask=nulls)
    starts = branches[0][1][0]
    if not all(np.array_equal(offsets[0], starts) for _, offsets, _ in branches):
        names = ", ".join(repr(path[0]) for path, _, _ in steps[None])
        raise Error(f"The fields {names} of one list of records have different lengths.")
    items = _nested([(path, offsets[1:], values) for path, offsets, values in steps[None]])
    return pa.LargeListArray.from_arrays(starts, items, mask=nulls)


def _null_rows(block: SourceRows, field: str) -> pa.Array | None:
    """The rows in which a top-level list or record is NULL, and not merely empty."""
    rows = block.rows
    if isinstance(rows, pa.RecordBatch):
        return rows[field].is_null() if rows.schema.get_field_index(field) >= 0 else None
    return pa.array([leaves.lacks(row, field) for row in rows], pa.bool_())

"""Python dicts as an input, for tests and for serving."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.columns import Column
from tft_sparse.tables.conversion import Converter, SourceRows
from tft_sparse.tables.inference import TypeCounts
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.table import Table, complaint, declared_columns
from tft_sparse.tables.unknown_keys import closed_schema, without_unknown_keys
from tft_sparse.tables.values import Rules

Rows = Sequence[Mapping[str, Any]]
_SOURCE = "rows"


class _RowTable(Table):
    def __init__(self, rows: Rows, options: ReadOptions) -> None:
        options.refuse_others((), "Python rows")
        declared = declared_columns(options, None)
        if declared is None:
            type_counts = TypeCounts()
            type_counts.add(rows)
            super().__init__(list(type_counts.columns()), options, Rules(coerce=False))
        else:
            super().__init__(declared, options, Rules(base64=True))
        self._closed = closed_schema(options, declared)
        self._rows = rows
        self.rows = len(rows)

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        return [0]

    def _blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[SourceRows]:
        for start in range(0, len(self._rows), limits.BATCH_ROWS):
            block = SourceRows(
                self._rows[start : start + limits.BATCH_ROWS], _SOURCE, (start + 1).__add__
            )
            yield without_unknown_keys(block, self._closed)


def table_from_rows(rows: Rows, options: ReadOptions) -> Table:
    """A table of one part, typed as the same rows would be in a JSON file."""
    return _RowTable(_checked(rows), options)


def batch_from_rows(description: Mapping[str, Any], rows: Rows) -> pa.RecordBatch:
    """The features that a job with this `Table.describe()` would read from these rows.

    A REQUIRED column that no row mentions is left out; other absent columns are empty rows.
    """
    rows = _checked(rows)
    columns = [
        column
        for column in map(Column.from_description, description["features"].values())
        if not (column.required and column.fill is None and rows)
        or any(_mentions(row, column) for row in rows)
    ]
    rules = Rules(
        base64=description["base64"], epoch_numbers=True, date_order=description["date_order"]
    )
    chunk = Converter(columns, rules).convert(SourceRows(rows, _SOURCE, (1).__add__))
    if chunk.rejected:
        raise Error(complaint(chunk.rejected[0]))
    return chunk.batch


def _mentions(row: Any, column: Column) -> bool:
    if column.name in row:
        return True
    for step in filter(None, column.path):
        if not isinstance(row, Mapping) or step not in row:
            return False
        row = row[step]
    return True


def _checked(rows: Rows) -> Rows:
    if isinstance(rows, Mapping):
        raise Error("Rows must be a list of dicts; put a single row in a list.")
    rows = list(rows)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise Error(f"Rows must be dicts, but row {number} is a {type(row).__name__}.")
    return rows

"""Tables in memory: pandas, Polars and Arrow tables and lists of dicts, as inputs and requests."""

import itertools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import Column, described_columns
from tft_sparse.tables import arrow_blocks, choices
from tft_sparse.tables.batches import SourceRows, numbered_from
from tft_sparse.tables.conversion import Converter
from tft_sparse.tables.inference import TypeCounts
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.table import Table, part_count
from tft_sparse.tables.unknown_keys import closed_schema, without_unknown_keys
from tft_sparse.tables.values import Rules

Rows = list[Mapping[str, Any]]
_SOURCE = "rows"


def is_in_memory(input: Any) -> bool:
    return not isinstance(input, str | os.PathLike)


def is_frame(rows: Any) -> bool:
    """Whether it is a pandas or Polars DataFrame or an Arrow table."""
    is_arrow = hasattr(type(rows), "__arrow_c_stream__") and hasattr(rows, "schema")
    return is_arrow or _is_pandas(rows)


def to_arrow(frame: Any) -> pa.Table:
    """A frame as it would be if saved as Parquet and read again."""
    if not _is_pandas(frame):
        table = pa.table(frame.to_arrow() if hasattr(frame, "to_arrow") else frame)
    else:
        try:
            table = pa.Table.from_pandas(frame, nthreads=1)
        except (pa.ArrowException, ValueError, OverflowError) as error:
            cause = "; ".join(map(str, error.args))
            raise Error(
                f"Each column of a DataFrame needs one name and one type: {cause}."
            ) from None
    if index := arrow_blocks.range_index(table.schema, lambda: len(table)):
        return table.append_column(index.name, index.values(0, len(table)))
    return table


class MemoryTable(Table):
    """Dicts are typed as the same rows would be in a JSON file, and frames as in Parquet."""

    def __init__(self, rows: Any, options: ReadOptions, fitted: choices.Description | None) -> None:
        options.refuse_others((), "a table in memory")
        declared = choices.declared_columns(options, fitted)
        self._rows: pa.Table | Rows = to_arrow(rows) if is_frame(rows) else _dicts(rows)
        self.rows = len(self._rows)
        are_dicts, is_declared = isinstance(self._rows, list), declared is not None
        if isinstance(self._rows, list):
            type_counts = TypeCounts()
            type_counts.add(self._rows)
            found = list(type_counts.columns())
        else:
            found = columns_of(self._rows.schema)
        rules = Rules(
            coerce=is_declared,
            base64=are_dicts and is_declared and not fitted,
            epoch_numbers=fitted is not None,
            omits_nulls=are_dicts,
        )
        super().__init__(declared or found, options, rules, fitted=fitted, found=found)
        self._closed = closed_schema(options, declared) if are_dicts else None
        self._choose_doubles(self._blocks(range(self.rows), ()), None)

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        rows = self._rows
        count = (
            1 if isinstance(rows, list) else part_count(arrow_blocks.stored_bytes(rows), workers)
        )
        cuts = (len(rows) * index // count for index in range(count + 1))
        return [range(start, stop) for start, stop in itertools.pairwise(cuts)]

    def _blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[SourceRows]:
        rows = self._rows[part.start : part.stop]
        if isinstance(rows, list):
            for block in SourceRows(rows, _SOURCE, numbered_from(1)).cut(limits.BATCH_ROWS):
                yield without_unknown_keys(block, self._closed)
        else:
            yield from arrow_blocks.blocks(rows.to_batches(), _SOURCE, part.start + 1)


class RowReader:
    """Reads requests to the features that a job with this `Table.describe()` would give them.

    A REQUIRED column that a request never mentions is left out; other absent columns are empty
    rows. A reader can be kept, and shared between threads.
    """

    def __init__(self, description: choices.Description) -> None:
        self._columns = list(described_columns(description).values())
        self._required = [each for each in self._columns if each.required and each.fill is None]
        self._rules = choices.stored_rules(description, epoch_numbers=True)
        self._converters: dict[frozenset[str], Converter] = {}

    def __call__(self, request: Any) -> pa.RecordBatch:
        if is_frame(request):
            rows = arrow_blocks.one_batch(to_arrow(request))
            names = {column.name for column in columns_of(rows.schema)}
            unmentioned = (c.name for c in self._required if c.name not in names)
        else:
            rows = _dicts(request)
            unmentioned = (c.name for c in self._required if not _mention(rows, c))
        converter = self._converter(frozenset(unmentioned if len(rows) else ()))
        converted = converter.convert(SourceRows(rows, _SOURCE, numbered_from(1)))
        if converted.rejected:
            raise Error(converted.rejected[0].complaint)
        return converted.batch

    def _converter(self, left_out: frozenset[str]) -> Converter:
        if (converter := self._converters.get(left_out)) is None:
            converter = Converter([c for c in self._columns if c.name not in left_out], self._rules)
            self._converters = {left_out: converter}  # Requests cannot make this grow.
        return converter


def _is_pandas(rows: Any) -> bool:
    return isinstance(rows, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def _mention(rows: Rows, column: Column) -> bool:
    def mentions(row: Any) -> bool:
        for step in filter(None, column.path):
            if not isinstance(row, Mapping) or step not in row:
                return False
            row = row[step]
        return True

    return any(column.name in row or mentions(row) for row in rows)


def _dicts(rows: Any) -> Rows:
    if isinstance(rows, Mapping):
        raise Error("Rows must be a list of dicts; put a single row in a list.")
    if not hasattr(rows, "__iter__"):
        raise Error(
            "INPUT must be a path, a DataFrame, an Arrow table or a list of dicts, "
            f"not a {type(rows).__name__}."
        )
    rows = list(rows)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict | Mapping):
            raise Error(f"Rows must be dicts, but row {number} is a {type(row).__name__}.")
    return rows

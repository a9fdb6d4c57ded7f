"""Parquet files."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tft_sparse.schema import limits
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import NUMBERS, Column
from tft_sparse.storage import files
from tft_sparse.tables import arrow_blocks, floats, leaves
from tft_sparse.tables.batches import SourceRows, numbered_from
from tft_sparse.tables.formats import parquet_groups
from tft_sparse.tables.formats.base import Reader, fields_holding
from tft_sparse.tables.formats.parquet_groups import FetchedChunks, open_parquet
from tft_sparse.tables.formats.streams import ByteRange

_ENOUGH_GROUPS = 16
"""With fewer row groups than this, pieces on a disk cut through them so as to come out even."""


@dataclasses.dataclass(frozen=True)
class _Footer:
    columns: tuple[Column, ...]
    rows: int
    large: set[str]


class FormatReader(Reader):
    name = "Parquet"

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        known: dict[bytes, tuple[Column, ...]] = {}

        def look(piece: ByteRange) -> _Footer:
            with _source(piece) as source:
                file = open_parquet(source)
                schema, rows = file.schema_arrow, file.metadata.num_rows
                key = schema.remove_metadata().serialize().to_pybytes()
                columns = known.get(key) or known.setdefault(key, tuple(columns_of(schema)))
                is_fitted = self.declared and not self.options.schema
                large = set() if is_fitted else self._large(file, columns)
                if index := arrow_blocks.range_index(schema, lambda: rows):
                    columns = (*columns, Column((index.name,), "INT64"))
                return _Footer(columns, rows, large)

        if self.survey_rows is None:
            footers = self._survey_each(entries, look)
            self.rows = sum(footer.rows for footer in footers)
        else:
            footers, rows = [], 0
            while len(footers) < len(entries) and not (footers and self._has_enough(rows)):
                footers += self._survey_each([entries[len(footers)]], look)
                rows += footers[-1].rows
        self.large = set().union(*(footer.large for footer in footers))
        return self._merge_each(entries, (footer.columns for footer in footers))

    def _large(self, file: pq.ParquetFile, columns: Sequence[Column]) -> set[str]:
        """Goes by the statistics. Doubles without any, as beside a NaN, are read."""
        groups = parquet_groups.groups_of(file)
        large = set()
        for index, column in enumerate(columns):
            if column.type not in NUMBERS or column.chosen or not self._is_wanted(column.name):
                continue
            for number, group in enumerate(groups):
                size = _largest(group.column(index))
                if size is None and column.type != "INT64":
                    reaches = _holds_large(file, number, column)
                else:
                    reaches = (size or 0) >= limits.EXACT_IN_FLOAT32
                if reaches:
                    large.add(column.name)
                    break
        return large

    def cut(self, entry: files.Entry, position: int, window: int) -> int | None:
        return position

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        with _source(piece) as source:
            file = open_parquet(source)
            groups, schema = parquet_groups.groups_of(file), file.schema_arrow
            starts = [0, *itertools.accumulate(group.num_rows for group in groups)]
            # Pieces that share a row group both download it, and both pay for each column.
            is_wide = file.metadata.num_columns > starts[-1]
            by_group = is_wide or len(starts) > _ENOUGH_GROUPS or not files.is_local(piece.path)
            first, last = (
                _row_at(at / piece.entry.size, starts, by_group) for at in (piece.start, piece.stop)
            )
            held = [i for i in range(len(groups)) if first < starts[i + 1] and starts[i] < last]
            held = [i for i in held if groups[i].num_rows] if first < last else []
            index = arrow_blocks.range_index(schema, lambda: starts[-1])
            row = starts[held[0]] if held else 0
            fields = fields_holding(columns, schema.names)
            for batch in parquet_groups.batches(file, source, held, fields):
                low, high = max(first, row), min(last, row + len(batch))
                if low < high:
                    rows = batch.slice(low - row, high - low)
                    if index:
                        rows = rows.append_column(index.name, index.values(low, len(rows)))
                    yield SourceRows(rows, piece.path, numbered_from(low + 1))
                row += len(batch)
                if row >= last:
                    return


def _source(piece: ByteRange) -> contextlib.AbstractContextManager[Any]:
    if piece.content is not None:
        return pa.BufferReader(piece.content)
    return pa.OSFile(piece.path) if files.is_local(piece.path) else FetchedChunks(piece.entry)


def _row_at(share: float, starts: Sequence[int], by_group: bool) -> int:
    row = int(starts[-1] * share)
    return min(starts, key=lambda start: abs(start - row)) if by_group else row


def _largest(chunk: pq.ColumnChunkMetaData) -> Any:
    """The size of a column chunk's largest finite number, if its statistics show it."""
    statistics = chunk.statistics
    if statistics is None or not statistics.has_min_max:
        return 0 if statistics and statistics.null_count == chunk.num_values else None
    ends = (statistics.min, statistics.max)
    if not all(isinstance(end, int | float | Decimal) and math.isfinite(end) for end in ends):
        return None
    return max(map(abs, ends))


def _holds_large(file: pq.ParquetFile, group: int, column: Column) -> bool:
    field = str(column.path[0])
    for batch in file.iter_batches(1024, [group], [field], use_threads=False):
        values = leaves.ArrowLeaves(batch).at(column.path).values
        if isinstance(values, pa.DictionaryArray):
            values = values.dictionary
        if floats.reaches(floats.widened(values, column)[0]):
            return True
    return False

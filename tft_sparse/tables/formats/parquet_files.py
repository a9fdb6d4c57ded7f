"""Parquet files."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from tft_sparse.schema import limits
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.tables.conversion import SourceRows
from tft_sparse.tables.formats.base import ByteRange, Reader, reading
from tft_sparse.tables.values import Rules

_FEW_ROWS = 256
_ENOUGH_GROUPS = 16
"""With fewer row groups than this, pieces cut through them so as to come out even."""


class FormatReader(Reader):
    name = "Parquet"

    def rules(self) -> Rules:
        return Rules(coerce=self.declared is not None)

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        schemas: dict[tuple[Column, ...], str] = {}
        self.rows, previous = 0, None
        for entry in entries:
            with reading(entry.path, self.name), _open(entry.path) as file:
                self.rows += file.metadata.num_rows
                if (schema := file.schema_arrow) != previous:
                    schemas.setdefault(tuple(columns_of(schema)), entry.path)
                previous = schema
        return self._merge(schemas)

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        path = piece.entry.path
        with _open(path) as file:
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            starts = [0, *itertools.accumulate(group.num_rows for group in groups)]
            first, last = (
                _row_at(at, piece.entry.size, starts) for at in (piece.start, piece.stop)
            )
            held = [i for i in range(len(groups)) if first < starts[i + 1] and starts[i] < last]
            if not held:
                return
            fields = _fields(file.schema_arrow.names, columns)
            row = starts[held[0]]
            size = _batch_size(file, held[0], fields)
            for batch in file.iter_batches(size, held, fields, use_threads=False):
                low, high = max(first, row), min(last, row + len(batch))
                if low < high:
                    yield SourceRows(batch.slice(low - row, high - low), path, (low + 1).__add__)
                row += len(batch)
                if row >= last:
                    return


@contextlib.contextmanager
def _open(path: str) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(path) if files.is_local(path) else files.open_read(path) as stream:
        yield pq.ParquetFile(
            stream,
            buffer_size=1 << 18,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )


def _fields(present: Sequence[str], columns: Sequence[Column]) -> list[str]:
    """The top-level fields that may hold these columns, nested or under flat names."""
    prefixes = {
        prefix
        for column in columns
        for prefix in itertools.accumulate(column.name.split("."), "{}.{}".format)
    }
    return [name for name in present if name in prefixes]


def _row_at(position: int, size: int, starts: Sequence[int]) -> int:
    row = starts[-1] * position // size
    return min(starts, key=lambda start: abs(start - row)) if len(starts) > _ENOUGH_GROUPS else row


def _batch_size(file: pq.ParquetFile, index: int, fields: Sequence[str]) -> int:
    """How many rows fit in a batch, going by one row group."""
    group = file.metadata.row_group(index)
    if group.num_rows <= _FEW_ROWS and group.total_byte_size < 1 << 16:
        return _FEW_ROWS
    wanted = {field.partition(".")[0] for field in fields}
    size, has_long_text = 1, False
    for chunk in map(group.column, range(group.num_columns)):
        if chunk.path_in_schema.partition(".")[0] in wanted:
            size += chunk.total_uncompressed_size + 12 * chunk.num_values
            if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                known = chunk.is_stats_set and chunk.statistics.has_min_max
                has_long_text |= not known or len(chunk.statistics.max_raw) > 32
    row_size = size / max(group.num_rows, 1)
    if has_long_text:  # A dictionary stores each text once, however many rows hold it.
        for probe in itertools.islice(file.iter_batches(16, [index], fields, use_threads=False), 1):
            row_size = max(row_size, probe.nbytes / len(probe))
    return max(1, min(limits.BATCH_ROWS, int(limits.BATCH_BYTES / row_size)))

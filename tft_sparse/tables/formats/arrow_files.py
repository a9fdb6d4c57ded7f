"""Arrow IPC files and streams, also called Feather."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.tables import arrow_blocks
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.formats.base import Reader, fields_holding, renumbered
from tft_sparse.tables.formats.streams import ByteRange

_FILE_MAGIC = b"ARROW1"


@dataclasses.dataclass(frozen=True)
class BatchFile:
    """An open file of batches that can be read by number."""

    schema: pa.Schema
    count: int
    batches: Callable[[range, list[str]], Iterator[pa.RecordBatch]]
    """The batches with these numbers, holding at least these fields."""

    def rows_before(self, number: int) -> int:
        return sum(map(len, self.batches(range(number), self.schema.names[:1])))

    def range_index(self) -> arrow_blocks.RangeIndex | None:
        return arrow_blocks.range_index(self.schema, lambda: self.rows_before(self.count))


class FormatReader(Reader):
    name = "Arrow"

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        def look(piece: ByteRange) -> tuple[Column, ...]:
            with self._open(piece) as file:
                index = [Column((found.name,), "INT64")] if (found := file.range_index()) else []
                return (*columns_of(file.schema), *index)

        return self._merge_each(entries, self._survey_each(entries, look))

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        with self._open(piece) as file:
            first, last = (file.count * at // piece.entry.size for at in (piece.start, piece.stop))
            fields = fields_holding(columns, file.schema.names) or file.schema.names[:1]
            blocks = arrow_blocks.blocks(file.batches(range(first, last), fields), piece.path, 1)
            index = file.range_index()
            for block in renumbered(blocks, lambda: self._rows_before(piece, first)):
                if index:
                    values = index.values(block.row_number(0) - 1, len(block.rows))
                    rows = pa.RecordBatch.append_column(block.rows, index.name, values)
                    yield dataclasses.replace(block, rows=rows)
                else:
                    yield block

    def _rows_before(self, piece: ByteRange, number: int) -> int:
        if not number:
            return 0
        with self._open(piece) as file:
            return file.rows_before(number)

    @contextlib.contextmanager
    def _open(self, piece: ByteRange) -> Iterator[BatchFile]:
        with piece.open_stored(in_order=False) as stream:
            if stream.read(len(_FILE_MAGIC)) != _FILE_MAGIC:
                yield _as_one_batch(piece)
                return
            whole = pa.ipc.open_file(stream)

            def batches(numbers: range, fields: list[str]) -> Iterator[pa.RecordBatch]:
                indices = sorted(map(whole.schema.get_field_index, fields))
                options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=indices)
                return map(
                    _valid, map(pa.ipc.open_file(stream, options=options).get_batch, numbers)
                )

            yield BatchFile(whole.schema, whole.num_record_batches, batches)


def _as_one_batch(piece: ByteRange) -> BatchFile:
    """A stream has no index of its batches, so whichever piece reaches its end reads it all."""

    def batches(numbers: range, fields: Any) -> Iterator[pa.RecordBatch]:
        if numbers:
            with dataclasses.replace(piece, start=0, stop=piece.entry.size).open() as stream:
                yield from map(_valid, pa.ipc.open_stream(stream))

    with piece.sample.open() as stream:
        return BatchFile(pa.ipc.open_stream(stream).schema, 1, batches)


def _valid(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)  # The format has no checksums, and Arrow trusts its offsets.
    return batch

"""Reads Parquet's row groups in batches of bounded size, however their rows are skewed."""

import bisect
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tft_sparse.schema import limits
from tft_sparse.schema.arrow_compat import joined
from tft_sparse.storage import files
from tft_sparse.tables import arrow_blocks

_VALUE_BYTES = 12
"""What a value takes once decoded, beside its text."""
_BRIDGED_GAP = 16 << 10


def open_parquet(source: Any, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        buffer_size=1 << 18,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        **options,
    )


def groups_of(file: pq.ParquetFile) -> list[pq.RowGroupMetaData]:
    return list(map(file.metadata.row_group, range(file.num_row_groups)))


def batches(
    file: pq.ParquetFile, source: Any, groups: Sequence[int], fields: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """These fields of these row groups of the file, which was opened on `source`."""
    metadata, schema = file.metadata, file.schema
    wanted = {field.partition(".")[0] for field in fields}
    indices = [i for i in range(len(schema)) if schema.column(i).path.partition(".")[0] in wanted]
    for run in _runs(metadata, groups):
        chunks = {each: list(map(metadata.row_group(each).column, indices)) for each in run}
        if isinstance(source, FetchedChunks):
            source.hold(chunk for group in chunks.values() for chunk in group)
        size = min(_batch_rows(file, source, group, chunks[group], indices) for group in run)
        decoded = file.iter_batches(size, run, fields, use_threads=False)
        yield from joined(decoded, limits.BATCH_ROWS // 2, limits.BATCH_BYTES // 4)


def _runs(metadata: pq.FileMetaData, groups: Sequence[int]) -> Iterator[list[int]]:
    """Small row groups are read together."""
    run: list[int] = []
    size = 0
    for group in groups:
        run.append(group)
        size += metadata.row_group(group).total_byte_size
        if size >= limits.BATCH_BYTES or group == groups[-1]:
            yield run
            run, size = [], 0


def _batch_rows(
    file: pq.ParquetFile, source: Any, group: int, chunks: Sequence[Any], indices: Sequence[int]
) -> int:
    """How many of a row group's rows may be decoded at once."""
    rows, most = file.metadata.row_group(group).num_rows, 8 * limits.BATCH_BYTES
    sizes = [c.total_uncompressed_size + _VALUE_BYTES * c.num_values for c in chunks]
    uneven = (c.physical_type == "BYTE_ARRAY" or c.num_values != rows for c in chunks)
    # The footer gives only totals. If all of a large group's bytes could lie in a few rows,
    # it is read in small steps, which are joined again by their real sizes.
    may_be_skewed = sum(itertools.compress(sizes, uneven)) > 2 * most
    aim = limits.BATCH_BYTES // 32 if may_be_skewed else limits.batch_bytes(len(chunks))
    count = min(limits.BATCH_ROWS, aim * rows // (1 + sum(sizes)))
    # A dictionary stores a text once, however many rows repeat it.
    repeating = {
        index: chunk.num_values / rows
        for index, chunk in zip(indices, chunks, strict=True)
        if chunk.physical_type == "BYTE_ARRAY" and any("DICT" in each for each in chunk.encodings)
        if chunk.total_uncompressed_size * chunk.num_values * min(count / rows, 1) > most
    }
    if repeating:
        probe = open_parquet(source, metadata=file.metadata, read_dictionary=list(repeating))
        row_size = 1.0
        for index, values in repeating.items():
            path = file.schema.column(index).path
            first = next(probe.iter_batches(1, [group], [path], use_threads=False))
            row_size += values * max(map(arrow_blocks.longest_entry, first.columns))
        count = min(count, int(most / 2 / row_size))
    return max(count, 1)


def _start(chunk: pq.ColumnChunkMetaData) -> int:
    return min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)


class FetchedChunks(io.RawIOBase):
    """A stored object whose column chunks are downloaded once, in few requests, and then read."""

    def __init__(self, entry: files.Entry) -> None:
        self._entry, self._position = entry, 0
        self._held: list[tuple[int, bytes]] = []

    def hold(self, chunks: Iterable[pq.ColumnChunkMetaData]) -> None:
        """Fetches these, in place of those held so far."""
        self._held = []
        ranges: list[list[int]] = []
        for start, size in sorted((_start(each), each.total_compressed_size) for each in chunks):
            if not ranges or start - ranges[-1][1] > _BRIDGED_GAP:
                ranges.append([start, start])
            ranges[-1][1] = start + size
        fetched = files.in_parallel(lambda each: files.read_range(self._entry, *each), ranges)
        self._held = [(start, content) for (start, _), content in zip(ranges, fetched, strict=True)]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._entry.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        self._position = stop = (
            self._entry.size if size < 0 else min(start + size, self._entry.size)
        )
        if at := bisect.bisect_right(self._held, start, key=lambda each: each[0]):
            first, content = self._held[at - 1]
            if stop <= first + len(content):
                return content[start - first : stop - first]
        return files.read_range(self._entry, start, stop)

"""A table kept in files of one format."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.tables import choices, folder_columns, formats, lake_tables, listing
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.formats import lines
from tft_sparse.tables.formats.base import reading
from tft_sparse.tables.formats.streams import ByteRange, prefetched
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.table import Table, part_count


class FileTable(Table):
    def __init__(
        self,
        input: str,
        options: ReadOptions,
        fitted: choices.Description | None,
        exclude: Callable[[str], bool] | None,
        survey_rows: int | None,
    ) -> None:
        declared = choices.declared_columns(options, fitted)
        schema, root = options.schema and files.absolute(options.schema), listing.root(input)

        def is_excluded(path: str) -> bool:
            return path == schema or bool(exclude and exclude(path))

        is_whole = root == files.absolute(input)
        snapshot = lake_tables.snapshot(
            root, lambda: listing.list_files(input, is_excluded), is_whole
        )
        self._entries = entries = snapshot.entries
        paths = [entry.path for entry in entries]
        stored = (fitted or {}).get("read_options", {})
        self._format = formats.common_format(entries, options, root, stored.get("format"))
        self._reader = formats.reader_for(self._format, options, declared, stored, survey_rows)
        if (encoding := self._reader.options.encoding) and not options.encoding:
            with reading(paths[0], self._reader.name):
                lines.refuse_utf8(ByteRange.whole(entries[0]), encoding)
        found = self._reader.survey(entries)
        names = {column.name for column in found}
        in_folders = folder_columns.columns_of(paths, root, snapshot.partitions, declared or ())
        self._in_folders = {column.name for column in in_folders}
        found += [column for column in in_folders if found and column.name not in names]
        super().__init__(
            declared or found, options, self._reader.rules(), fitted=fitted, found=found
        )
        self.rows = self._reader.rows
        if not (options.columns or options.fill or options.types):
            self.doubt = self._reader.doubt
        if self._reader.large is None:
            samples = (ByteRange.whole(entry).sample for entry in entries if entry.size)
            self._choose_doubles(self._read(samples, self._undecided()))
        else:
            self._widen(self._reader.large)

    def describe(self) -> dict[str, Any]:
        read_options = {"format": self._format, **self._reader.settings()}
        return {**super().describe(), "read_options": read_options}

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        entries = self._entries
        starts = [0, *itertools.accumulate(entry.size for entry in entries)]
        total = starts[-1]
        count = part_count(total, workers)
        part_size = total // count

        def cut_near(ideal: int) -> int:
            at = bisect.bisect_right(starts, ideal) - 1
            edge = min(starts[at : at + 2], key=lambda start: abs(start - ideal))
            if abs(edge - ideal) <= part_size / 20:
                return edge
            with reading(entries[at].path, self._reader.name):
                window = min(max(part_size // 8, 1 << 12), 1 << 22)
                within = self._reader.cut(entries[at], ideal - starts[at], window)
            return edge if within is None else starts[at] + within

        ideals = [total * index // count for index in range(1, count)]
        cuts = sorted({0, total, *files.in_parallel(cut_near, ideals)})
        parts = []
        for low, high in itertools.pairwise(cuts):
            held = range(bisect.bisect_right(starts, low) - 1, bisect.bisect_left(starts, high))
            parts.append(
                tuple(
                    ByteRange(
                        entries[i], max(low - starts[i], 0), min(high, starts[i + 1]) - starts[i]
                    )
                    for i in held
                    if entries[i].size
                )
            )
        return parts or [()]

    def check_unchanged(self) -> None:
        files.check_unchanged(self._entries)

    def _blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[SourceRows]:
        return self._read(prefetched(part), columns)

    def _read(self, pieces: Iterator[ByteRange], columns: Sequence[Column]) -> Iterator[SourceRows]:
        in_folders = [column for column in columns if column.name in self._in_folders]
        for piece in pieces:
            with files.unchanged(piece.entry), reading(piece.path, self._reader.name):
                values = folder_columns.values_of(piece.path, "")
                for block in self._reader.read(piece, columns):
                    yield folder_columns.add(block, values, in_folders)

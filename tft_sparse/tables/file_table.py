"""A table kept in files of one format."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.tables import folder_columns, formats, listing
from tft_sparse.tables.conversion import SourceRows
from tft_sparse.tables.formats.base import ByteRange, reading
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.table import Table, declared_columns, part_count


class FileTable(Table):
    def __init__(
        self,
        input: str,
        options: ReadOptions,
        fitted: Mapping[str, Any] | None,
        exclude: Callable[[str], bool] | None,
        survey_rows: int | None,
    ) -> None:
        if options.where is not None:
            raise Error("--where is for BigQuery tables only. Filter files before the job.")
        declared = declared_columns(options, fitted)
        schema = options.schema and files.absolute(options.schema)
        self._entries = entries = listing.list_files(
            input, lambda path: path == schema or bool(exclude and exclude(path))
        )
        self._root = listing.root(input)
        self._reader = formats.reader_for(entries, options, declared)
        paths = [entry.path for entry in entries]
        if found := self._reader.survey(entries):
            names = {column.name for column in found}
            found += [
                c for c in folder_columns.columns_of(paths, self._root) if c.name not in names
            ]
        super().__init__(
            declared or found, options, self._reader.rules(), fitted=fitted, found=found
        )
        self.files = paths
        self.rows = self._reader.rows
        self._choose_doubles(self._blocks(map(ByteRange.whole, entries), self._undecided()))

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        entries = self._entries
        starts = [0, *itertools.accumulate(entry.size for entry in entries)]
        total = starts[-1]
        count = part_count(total, workers)
        cuts = {0, total}
        for ideal in (total * index // count for index in range(1, count)):
            at = bisect.bisect_right(starts, ideal) - 1
            edge = min(starts[at : at + 2], key=lambda start: abs(start - ideal))
            far = abs(edge - ideal) > total / count / 20
            cuts.add(ideal if far and self._reader.splits(entries[at]) else edge)
        parts = []
        for low, high in itertools.pairwise(sorted(cuts)):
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
        for entry in self._entries:
            _check_unchanged(entry)

    def _blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[SourceRows]:
        for piece in part:
            _check_unchanged(piece.entry)
            try:
                with reading(piece.entry.path, self._reader.name):
                    values = folder_columns.values_of(piece.entry.path, self._root)
                    for block in self._reader.read(piece, columns):
                        yield folder_columns.add(block, values, columns)
            except Error:
                _check_unchanged(piece.entry)  # That would be the real cause.
                raise
            _check_unchanged(piece.entry)


def _check_unchanged(entry: files.Entry) -> None:
    now = files.stat(entry.path)
    if now != entry:
        what = "was removed" if now is None else "changed"
        raise Error(f"{entry.path} {what} during the run. Run again once the input is at rest.")

"""A table kept in files of one format."""

import bisect
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tft_sparse import files
from tft_sparse.errors import Error
from tft_sparse.tables import formats, listing
from tft_sparse.tables.columns import Column
from tft_sparse.tables.conversion import Block
from tft_sparse.tables.formats.base import Piece, reading
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.table import Table, check_present, declared_columns, part_count


class FileTable(Table):
    def __init__(
        self, entries: Sequence[files.Entry], options: ReadOptions, fitted: Mapping[str, Any] | None
    ) -> None:
        if options.where is not None:
            options.refuse_others({"format"}, "files")
        if fitted and not options.date_order:
            options = dataclasses.replace(options, date_order=fitted["date_order"])
        declared = declared_columns(options, fitted)
        self._entries = list(entries)
        self._reader = formats.reader_for(entries, options, declared)
        found = self._reader.survey(self._entries)
        if declared is not None and found:
            check_present(declared, found, options, "The input")
        rules = self._reader.rules()
        if fitted:
            rules = dataclasses.replace(rules, epoch_numbers=not rules.base64)
        super().__init__(found if declared is None else declared, options, rules)
        self.files = [entry.path for entry in entries]
        self.rows = self._reader.rows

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
                    Piece(entries[i], max(low - starts[i], 0), min(high, starts[i + 1]) - starts[i])
                    for i in held
                    if entries[i].size
                )
            )
        return parts or [()]

    def check_unchanged(self) -> None:
        for entry in self._entries:
            _check_unchanged(entry)

    def _blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[Block]:
        for piece in part:
            _check_unchanged(piece.entry)
            try:
                with reading(piece.entry.path, self._reader.name):
                    yield from self._reader.read(piece, columns)
            except Error:
                _check_unchanged(piece.entry)  # That would be the real cause.
                raise
            _check_unchanged(piece.entry)


def _check_unchanged(entry: files.Entry) -> None:
    now = listing.stat(entry.path)
    if now != entry:
        what = "was removed" if now is None else "changed"
        raise Error(f"{entry.path} {what} during the run. Run again once the input is at rest.")

"""CSV and TSV files. Their cells are read as text, and typed once all have been seen."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import pyarrow as pa

from tft_sparse.schema import limits
from tft_sparse.schema.arrow_compat import joined
from tft_sparse.schema.columns import NUMBERS, UNKNOWN, Column
from tft_sparse.storage import files
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.conversion import kept_mask, rejected_rows
from tft_sparse.tables.formats import csv_cells, csv_layout, csv_lists, csv_types, lines
from tft_sparse.tables.formats.base import Reader, reading
from tft_sparse.tables.formats.csv_dialect import BadQuote
from tft_sparse.tables.formats.csv_layout import Layout
from tft_sparse.tables.formats.streams import SAMPLE_BYTES, ByteRange
from tft_sparse.tables.values import Rules

_LONGEST_TITLE = 10


class FormatReader(Reader):
    name = "CSV"
    option_names = (
        *("encoding", "separator", "quote", "escape", "header_line", "column_names"),
        *("decimal", "list_separator", "empty_rows"),
    )

    def rules(self) -> Rules:
        return Rules(base64=self.declared is not None, all_text=True)

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        try:
            return self._survey(entries)
        except BadQuote as error:
            if self.options.escape:
                raise
            # The files are no standard CSV, so if they parse as Spark's there is no other reading.
            self.options = dataclasses.replace(self.options, escape="\\")
            try:
                return self._survey(entries)
            except BadQuote:
                raise error from None

    def _survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        self._declared = {column.name: column for column in self.declared or ()}
        self._headers: dict[str, bool] = {}
        """Each column so far, and whether a header gives it a name."""
        self._layouts: dict[str, Layout | None] = {}
        self._indivisible: set[str] = set()
        self._semicolons = False
        cells: dict[str, csv_types.Cells] = collections.defaultdict(
            lambda: csv_types.Cells(self.options.list_separator)
        )
        # Small files are looked at together.
        for batch in joined(self._survey_batches(entries), limits.BATCH_ROWS, 1 << 20):
            for name, texts in zip(batch.schema.names, batch.columns, strict=True):
                if self._needs_evidence(name):
                    cells[name].add(texts)
        evidence = {name: each.values for name, each in cells.items()}
        mark = self.options.decimal or csv_types.decimal_mark(
            {name: each for name, each in evidence.items() if self._needs_mark(name)},
            entries[0].path,
            self._semicolons,
        )
        if self.declared is None:
            self.large = {name for name, each in evidence.items() if each.is_large(mark)}
        columns = [cells[name].column(name, mark) for name in self._headers]
        return [c for c in columns if self.declared or c.type != UNKNOWN or self._headers[c.name]]

    def _needs_mark(self, name: str) -> bool:
        """Whether only the column's text can tell which decimal mark it has."""
        if self.options.decimal or (self.options.types or {}).get(name) == "string":
            return False
        if self.declared is None:
            return True
        column = self._declared.get(name)
        return bool(self._semicolons and column and column.type in NUMBERS and not column.decimal)

    def _needs_evidence(self, name: str) -> bool:
        return self._is_wanted(name) and (self.declared is None or self._needs_mark(name))

    def _survey_batches(self, entries: Sequence[files.Entry]) -> Iterator[pa.RecordBatch]:
        rows, is_complete = 0, True
        for piece in self._whole_files(entries):
            with reading(piece.path, self.name):
                if (layout := self._layout(piece)) is None:
                    continue
                for name in layout.names:
                    self._headers.setdefault(name, False)
                self._headers |= dict.fromkeys({*layout.names} - {*layout.unnamed}, True)
                self.doubt = self.doubt or layout.doubt
                self._semicolons |= layout.dialect.separator == ";"
                reads_all = any(map(self._needs_evidence, layout.names))
                for block in csv_cells.read(piece, layout, self.options, self._indivisible):
                    yield block.rows
                    rows += len(block.rows) + len(block.unreadable)
                    if self._has_enough(rows):
                        return
                    if not reads_all:  # The first block has shown how quotes are escaped.
                        is_complete = False
                        break
            if self.declared and not reads_all and self._declared.keys() <= self._headers.keys():
                return
        self.rows = rows if is_complete else None

    def _layout(self, piece: ByteRange) -> Layout | None:
        if piece.path in self._layouts:
            return self._layouts[piece.path]
        text = lines.head(piece, self.options.encoding)
        layout = csv_layout.find(piece.path, text, self.options, self._declared, self._headers)
        if layout and not layout.dialect.is_one_record_a_line(text.encode()):
            self._indivisible.add(piece.path)
        if piece.entry.size > SAMPLE_BYTES:  # A table of many small files stays light to pickle.
            self._layouts[piece.path] = layout
        return layout

    def cut(self, entry: files.Entry, position: int, window: int) -> int | None:
        """A cut within a cell of many lines cannot pass unseen: the piece before it raises."""
        if self.options.encoding or super().cut(entry, position, window) is None:
            return None
        layout = self._layout(ByteRange.whole(entry))
        if not layout or layout.skip_lines > _LONGEST_TITLE or entry.path in self._indivisible:
            return None
        text = files.read_range(entry, position, position + window)
        start, stop = text.find(b"\n") + 1, text.rfind(b"\n") + 1
        is_clear = start < stop and layout.dialect.is_one_record_a_line(
            text[start:stop], starts_record=False
        )
        return position + start if is_clear else None

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        if (layout := self._layout(piece)) is None:
            return
        for block in csv_cells.read(piece, layout, self.options):
            arrays = dict(zip(layout.names, pa.RecordBatch.itercolumns(block.rows), strict=True))
            bad: dict[int, tuple[str, str]] = {}
            for column in (column for column in columns if column.name in arrays):
                cells = arrays[column.name]
                if lists := self._lists(cells, column):
                    cells = lists.array
                    bad = {row: (column.name, why) for row, why in lists.faults.items()} | bad
                if column.dtype != "string":
                    cells = csv_lists.map_items(cells, csv_types.missing_as_null(column))
                arrays[column.name] = cells
            rejected = rejected_rows(block, bad)
            typed = SourceRows(pa.record_batch(arrays), block.file, block.row_number, rejected)
            yield typed.without(~kept_mask(block, bad))

    def _lists(self, cells: pa.Array, column: Column) -> csv_lists.Lists | None:
        separator, are_text = self.options.list_separator, column.dtype == "string"
        holds_one = column.loose and column.required and not column.shape
        if not column.lists or holds_one or separator == "none":
            return None
        if separator not in (None, "brackets"):
            return csv_lists.split(cells, separator)
        # A schema.pbtxt calls every feature a list, so there brackets alone do not make text one.
        is_loose = column.loose and column.lists == 1 and separator is None
        if is_loose and (are_text or not csv_lists.in_brackets(cells).true_count):
            return None
        cells = cells if column.loose else csv_types.list_cells(cells)
        return csv_lists.parse(cells, column.lists, are_text=are_text, lone=column.loose)

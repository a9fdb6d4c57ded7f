"""CSV and TSV files. Their cells are read as text, and typed once all have been seen."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema.columns import DTYPES, UNKNOWN, Column
from tft_sparse.storage import files
from tft_sparse.tables.conversion import SourceRows
from tft_sparse.tables.formats import csv_cells, csv_layout, csv_types
from tft_sparse.tables.formats.base import ByteRange, Reader, reading
from tft_sparse.tables.formats.csv_layout import Layout
from tft_sparse.tables.values import Rules

_LONGEST_TITLE = 10


class FormatReader(Reader):
    name = "CSV"
    option_names = ("encoding", "separator", "quote", "header_line", "column_names", "decimal")

    def rules(self) -> Rules:
        return Rules(base64=self.declared is not None, all_text=True)

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        declared = {column.name: column for column in self.declared or ()}
        for name, column in declared.items():
            if column.lists and not column.loose and name in (self.options.columns or [name]):
                raise Error(f"Column {name!r} is a list, which a CSV file cannot hold.")
        self._layouts: dict[str, Layout] = {}
        for entry in entries:
            with reading(entry.path, self.name):
                if layout := csv_layout.find(entry.path, self.options, declared):
                    self._layouts[entry.path] = layout
        evidence = {
            name: csv_types.Evidence() for each in self._layouts.values() for name in each.names
        }
        self._mark = self.options.decimal
        semicolons = any(layout.separator == ";" for layout in self._layouts.values())
        if not declared or (semicolons and not self._mark):
            wanted = {
                name: each
                for name, each in evidence.items()
                if name in (self.options.columns or [name])
                and (not declared or (name in declared and _is_number(declared[name])))
            }
            self._gather(entries, wanted)
            self._mark = self._mark or csv_types.decimal_mark(wanted, entries[0].path, semicolons)
        unnamed = {name for layout in self._layouts.values() for name in layout.unnamed}
        columns = [Column((name,), each.type(self._mark)) for name, each in evidence.items()]
        # A column that keeps to the other mark, or needs no respelling, is read as it stands.
        self._unmarked = {
            name
            for name, each in evidence.items()
            if self._mark not in each.fits or (self._mark == "point" and "plain" in each.fits)
        }
        return [c for c in columns if declared or c.type != UNKNOWN or c.name not in unnamed]

    def _gather(
        self, entries: Sequence[files.Entry], evidence: dict[str, csv_types.Evidence]
    ) -> None:
        held: list[pa.RecordBatch] = []  # Small files are looked at together.

        def examine() -> None:
            batch = pa.concat_batches(held) if len(held) > 1 else held[0]
            for name, cells in zip(batch.schema.names, batch.columns, strict=True):
                if name in evidence:
                    evidence[name].add(cells)
            held.clear()

        self.rows = size = 0
        for entry in entries:
            with reading(entry.path, self.name):
                for block in self._cells(ByteRange.whole(entry)):
                    batch: pa.RecordBatch = block.rows
                    self.rows += len(batch) + len(block.unreadable)
                    if held and (size > 1 << 20 or batch.schema != held[0].schema):
                        examine()
                    size = batch.get_total_buffer_size() + (size if held else 0)
                    held.append(batch)
        if held:
            examine()

    def splits(self, entry: files.Entry) -> bool:
        layout = self._layouts.get(entry.path)
        if self.options.encoding or not layout or layout.skip_lines > _LONGEST_TITLE:
            return False
        with reading(entry.path, self.name):
            return super().splits(entry) and not csv_cells.has_quoted_newline(entry, layout)

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        for block in self._cells(piece):
            batch: pa.RecordBatch = block.rows
            arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
            for column in columns:
                if DTYPES[column.type] != "string" and column.name in arrays:
                    cells = csv_types.without_missing(arrays[column.name])
                    marked = not self.options.decimal and column.name not in self._unmarked
                    if self._mark and marked and _is_number(column):
                        cells = csv_types.with_decimal_point(cells, self._mark)
                    arrays[column.name] = cells
            yield SourceRows(
                pa.record_batch(arrays), block.file, block.row_number, block.unreadable
            )

    def _cells(self, piece: ByteRange) -> Iterator[SourceRows]:
        if layout := self._layouts.get(piece.entry.path):
            yield from csv_cells.read(piece, layout, self.options.encoding)


def _is_number(column: Column) -> bool:
    return column.type in ("INT64", "FLOAT64", "NUMERIC")

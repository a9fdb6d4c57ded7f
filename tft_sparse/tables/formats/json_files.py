"""JSON Lines and JSON arrays. Arrow parses what it can, and the rest is read as Python rows."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column, flat_name, record_names
from tft_sparse.storage import files
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.formats import (
    extension,
    json_arrays,
    json_columns,
    json_objects,
    json_rows,
    lines,
)
from tft_sparse.tables.formats.base import Reader, reading
from tft_sparse.tables.formats.parsed_blocks import ParsedBlocks
from tft_sparse.tables.formats.streams import ByteRange
from tft_sparse.tables.inference import TypeCounts
from tft_sparse.tables.table import check_bad_rows
from tft_sparse.tables.unknown_keys import closed_schema, without_unknown_keys
from tft_sparse.tables.values import Rules

_SAMPLE_LINES = 64


class FormatReader(Reader):
    name = "JSON"
    option_names = ("encoding", "json_rows")

    def rules(self) -> Rules:
        declared = self.declared is not None
        return Rules(coerce=declared, base64=declared, omits_nulls=True)

    def cut(self, entry: files.Entry, position: int, window: int) -> int | None:
        if self.options.encoding or self.options.json_rows:
            return None
        if entry.path not in self._divisible:
            self._divisible[entry.path] = super().cut(entry, position, window) is not None and not (
                json_rows.is_document(lines.head(ByteRange.whole(entry), None))
            )
        return position if self._divisible[entry.path] else None

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        self._divisible: dict[str, bool] = {}
        self._parsed = ParsedBlocks()
        self._refuse_tables_in_objects(entries)
        type_counts = TypeCounts()
        if self.options.schema is None:
            self._survey_rows(entries, type_counts)
            return list(type_counts.columns())
        # Only to learn whether a column of text is written as numbers. Reading reports faults.
        with contextlib.suppress(Error), reading(entries[0].path, self.name):
            next(self._survey_file(ByteRange.whole(entries[0]).sample, type_counts), None)
            return list(type_counts.columns())
        return []

    def _survey_rows(self, entries: Sequence[files.Entry], type_counts: TypeCounts) -> None:
        rows = 0
        for piece in self._whole_files(entries):
            with reading(piece.path, self.name):
                for block in self._survey_file(piece, type_counts):
                    rows += len(block.rows) + len(block.unreadable)
                    if not self.options.max_bad_rows and self.survey_rows is None:
                        check_bad_rows(len(block.unreadable), block.unreadable, 0)
                    if self._has_enough(rows) or _has_all(type_counts, self.declared):
                        return
        self.rows, self.large = rows, set(map(flat_name, type_counts.large))

    def _refuse_tables_in_objects(self, entries: Sequence[files.Entry]) -> None:
        """Beside a file of many rows, a file of one object is a shard of one row."""
        if self.options.json_rows or extension(entries[0].path) in ("jsonl", "ndjson"):
            return
        first = None
        for piece in self._whole_files(entry for entry in entries if entry.size):
            if (document := self._lone_object(piece)) is None:
                return
            first = first or (document, piece.path)
        names = [column.name for column in self.declared or ()]
        lists = [column.name for column in self.declared or () if column.lists]
        if first and first[0].keys().isdisjoint([*record_names(names), *lists]):
            json_objects.refuse_if_table(*first)

    def _lone_object(self, piece: ByteRange) -> dict[str, Any] | None:
        with reading(piece.path, self.name):
            return json_rows.lone_object(piece, self.options.encoding)

    def _blocks(
        self,
        piece: ByteRange,
        parse: Callable[[lines.TextBlock], Iterator[SourceRows]],
        take: Callable[[SourceRows], SourceRows],
    ) -> Iterator[SourceRows]:
        """The piece's rows. Text of one row a line goes to `parse`, and Python rows to `take`."""
        layout, encoding = self.options.json_rows, self.options.encoding
        if layout and (document := self._lone_object(piece)) is not None:
            rows = json_objects.rows_of(document, layout, piece.path)
            size = piece.entry.size // max(len(rows), 1)
            yield from map(take, json_rows.from_elements(((r, size) for r in rows), piece.path))
            return
        if not (piece.is_whole and json_rows.is_document(lines.head(piece, encoding))):
            yield from itertools.chain.from_iterable(map(parse, lines.blocks(piece, encoding)))
            return
        done = 0
        with contextlib.suppress(json_arrays.Irregular):
            for block in itertools.chain.from_iterable(
                map(parse, json_arrays.blocks(piece, encoding))
            ):
                if block.unreadable:
                    raise json_arrays.Irregular
                done += len(block.rows)
                yield block
            return
        # The standard decoder goes on from there, and can name the line of a mistake.
        yield from map(take, json_rows.from_document(piece, encoding, done))

    def _survey_file(self, piece: ByteRange, type_counts: TypeCounts) -> Iterator[SourceRows]:
        def take(block: SourceRows) -> SourceRows:
            type_counts.add(block.rows)
            return block

        def parse(text: lines.TextBlock) -> Iterator[SourceRows]:
            if len(type_counts.counts) == 1:
                take(json_rows.from_lines(text, piece.path, _SAMPLE_LINES))
            known = {
                column.path: json_columns.arrow_type(column.type)
                for column in type_counts.columns()
            }
            for part in json_columns.narrowed(text, len(known)):
                rows = json_columns.parse(part.text, json_columns.schema_of(known), "error")
                if rows is None:
                    yield take(json_rows.from_lines(part, piece.path))
                    continue
                json_columns.count_types(type_counts, rows.to_struct_array(), ())
                if self.declared is None and self.survey_rows is None:
                    self._parsed.keep(part.text, rows)
                yield json_columns.numbered(rows, part, piece.path)

        return self._blocks(piece, parse, take)

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        closed = closed_schema(self.options, self.declared)
        columns, path = closed or columns, piece.path
        spellings = _other_spellings(columns)
        schema = None if self.declared else json_columns.expected_schema(columns, TypeCounts())

        def take(block: SourceRows) -> SourceRows:
            return without_unknown_keys(block, closed)

        def parse(text: lines.TextBlock) -> Iterator[SourceRows]:
            nonlocal schema
            if schema is None:
                sample = TypeCounts()
                sample.add(json_rows.from_lines(text, path, _SAMPLE_LINES).rows)
                schema = json_columns.expected_schema(columns, sample)
            for part in json_columns.narrowed(text, len(columns)):
                rows = self._parsed.find(part.text, schema)
                is_plain = not (self.declared and spellings and spellings.search(part.text))
                if rows is None and is_plain:
                    rows = json_columns.parse(part.text, schema, "error" if closed else "ignore")
                if rows is None:
                    yield take(json_rows.from_lines(part, path))
                else:
                    yield json_columns.numbered(rows, part, path)

        return self._blocks(piece, parse, take)


def _has_all(type_counts: TypeCounts, columns: Sequence[Column] | None) -> bool:
    found = {flat_name(path) for path in type_counts.counts} if columns else ()
    return bool(columns) and all(column.name in found for column in columns or ())


def _other_spellings(columns: Sequence[Column]) -> re.Pattern[bytes] | None:
    """Finds keys that hold a nested column under its flat name, or the reverse."""
    keys = {
        column.name if column.name != column.path[0] else column.name.partition(".")[0]
        for column in columns
        if "." in column.name
    }
    return re.compile(f'"(?:{"|".join(map(re.escape, keys))})"'.encode()) if keys else None

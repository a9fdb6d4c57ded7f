"""JSON Lines and JSON arrays.

Arrow parses a block of lines against the expected types. It never infers, as it would turn text
into timestamps and large integers into floats. A block that it refuses is read as Python rows.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.columns import NUMBERS, Column, Path, flat_name, record_names
from tft_sparse.storage import files
from tft_sparse.tables import floats
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.formats import extension, json_arrays, json_objects, json_rows, lines
from tft_sparse.tables.formats.base import Reader, reading
from tft_sparse.tables.formats.streams import ByteRange
from tft_sparse.tables.inference import LIST, RECORD, TypeCounts
from tft_sparse.tables.table import check_bad_rows
from tft_sparse.tables.unknown_keys import closed_schema, without_unknown_keys
from tft_sparse.tables.values import Rules

_SAMPLE_LINES = 64
_UNQUOTED = {
    "INT64": pa.int64(),
    "FLOAT64": pa.float64(),
    "NUMERIC": pa.float64(),
    "BOOL": pa.bool_(),
}
_KINDS = {pa.int64(): "INT64", pa.float64(): "FLOAT64", pa.bool_(): "BOOL", pa.string(): "STRING"}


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
            known = {column.path: _arrow_type(column.type) for column in type_counts.columns()}
            for part in _narrow(text, len(known)):
                if quick := _parse(part, _schema(known), piece.path, "error"):
                    _count(type_counts, pa.RecordBatch.to_struct_array(quick.rows), ())
                yield quick or take(json_rows.from_lines(part, piece.path))

        return self._blocks(piece, parse, take)

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        closed = closed_schema(self.options, self.declared)
        columns, path = closed or columns, piece.path
        other_spellings = _other_spellings(columns)
        schema = None if self.declared else _expected(columns, TypeCounts())

        def take(block: SourceRows) -> SourceRows:
            return without_unknown_keys(block, closed)

        def parse(text: lines.TextBlock) -> Iterator[SourceRows]:
            nonlocal schema
            if schema is None:
                sample = TypeCounts()
                sample.add(json_rows.from_lines(text, path, _SAMPLE_LINES).rows)
                schema = _expected(columns, sample)
            for part in _narrow(text, len(columns)):
                quick = None
                if not (self.declared and other_spellings and other_spellings.search(part.text)):
                    quick = _parse(part, schema, path, "error" if closed else "ignore")
                yield quick or take(json_rows.from_lines(part, path))

        return self._blocks(piece, parse, take)


def _has_all(type_counts: TypeCounts, columns: Sequence[Column] | None) -> bool:
    found = {flat_name(path) for path in type_counts.counts} if columns else ()
    return bool(columns) and all(column.name in found for column in columns or ())


def _arrow_type(kind: str) -> pa.DataType:
    return _UNQUOTED.get(kind, pa.string())


def _expected(columns: Sequence[Column], sample: TypeCounts) -> pa.Schema:
    """How the columns are spelt, going by some rows: BigQuery, for one, quotes its integers."""
    types = {}
    for column in columns:
        path = column.path
        if column.loose and path[-1] is None and sample.kind(path[:-1]) != LIST:
            path = path[:-1]
        types[path] = _arrow_type("STRING" if sample.kind(path) == "STRING" else column.type)
    return _schema(types)


def _schema(types: Mapping[Path, pa.DataType]) -> pa.Schema:
    def nest(leaves: Iterable[tuple[Path, pa.DataType]]) -> pa.DataType:
        steps: dict[str | None, list[tuple[Path, pa.DataType]]] = {}
        for path, kind in leaves:
            if not path:
                return kind
            steps.setdefault(path[0], []).append((path[1:], kind))
        if None in steps:
            return pa.list_(nest(steps[None]))
        return pa.struct([(name, nest(below)) for name, below in steps.items()])

    return pa.schema(list(nest(types.items())))


def _other_spellings(columns: Sequence[Column]) -> re.Pattern[bytes] | None:
    """Finds keys that hold a nested column under its flat name, or the reverse."""
    keys = {
        column.name if column.name != column.path[0] else column.name.partition(".")[0]
        for column in columns
        if "." in column.name
    }
    return re.compile(f'"(?:{"|".join(map(re.escape, keys))})"'.encode()) if keys else None


def _narrow(block: lines.TextBlock, width: int) -> Iterator[lines.TextBlock]:
    """Cuts a block in which short rows would be filled out with a great many NULLs."""
    text = block.text
    if width < 64 or text.count(b"\n") * width <= limits.BLOCK_CELLS:
        yield block
        return
    rows, step = text.split(b"\n"), limits.BLOCK_CELLS // width

    def number(offset: int) -> int:
        return block.first_line() + offset

    for start in range(0, len(rows), step):
        yield lines.TextBlock(
            b"\n".join(rows[start : start + step]), functools.partial(number, start)
        )


def _parse(
    block: lines.TextBlock, schema: pa.Schema, path: str, unexpected: str
) -> SourceRows | None:
    """The block as Arrow reads it, provided that it has one object to a line and all fit."""
    text = block.text
    if not re.match(rb"\s*\{", text) or not schema.names:
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior=unexpected),
        )
        table.validate()
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count(b"\n{") + text.startswith(b"{"):
        return None

    @functools.cache
    def offsets() -> list[int]:
        return [offset for offset, line in enumerate(text.split(b"\n")) if line.startswith(b"{")]

    rows = table.combine_chunks().to_batches()[0]
    if any(map(_has_huge_float, rows.columns)):  # It may be an integer, or have overflowed.
        return None
    return SourceRows(rows, path, lambda index: block.first_line() + offsets()[index])


def _has_huge_float(array: pa.Array) -> bool:
    if isinstance(array, pa.StructArray):
        return any(map(_has_huge_float, array.flatten()))
    if isinstance(array, pa.ListArray):
        return _has_huge_float(array.values)
    is_float = isinstance(array, pa.DoubleArray)
    return (
        is_float and pc.greater_equal(pc.abs(array), float(limits.EXACT_IN_FLOAT64)).true_count > 0
    )


def _count(type_counts: TypeCounts, array: pa.Array, path: Path) -> None:
    if isinstance(array, pa.StructArray):
        kind = RECORD
        for field, child in zip(array.type, array.flatten(), strict=True):
            _count(type_counts, child, (*path, field.name))
    elif isinstance(array, pa.ListArray):
        kind = LIST
        _count(type_counts, array.flatten(), (*path, None))
    else:
        kind = _KINDS[array.type]
        if kind in NUMBERS and path not in type_counts.large and floats.reaches(array):
            type_counts.large.add(path)
    if array.null_count < len(array):
        type_counts.counts[path][kind] += len(array) - array.null_count

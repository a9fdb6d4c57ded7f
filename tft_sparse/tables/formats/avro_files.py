"""Avro container files."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import fastavro

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.columns import UNKNOWN, Column, Path, widen
from tft_sparse.storage import files
from tft_sparse.tables.batches import SourceRows, numbered_from
from tft_sparse.tables.formats.base import Reader, fields_holding, renumbered
from tft_sparse.tables.formats.streams import SAMPLE_BYTES, ByteRange
from tft_sparse.tables.values import Rules

_BLOCK_BYTES = 2 << 20
"""Decoded into Python objects, a block takes many times its size."""
_SMALL_FILE = 1 << 20
_MARKER_BYTES = 16
_TYPES = {
    **dict.fromkeys(("int", "long"), "INT64"),
    **dict.fromkeys(("float", "double"), "FLOAT64"),
    **dict.fromkeys(("string", "enum"), "STRING"),
    **dict.fromkeys(("bytes", "fixed"), "BYTES"),
    "boolean": "BOOL",
    "null": UNKNOWN,
}
# Avro's logical types, and the notes that BigQuery's exports put on strings.
_ANNOTATIONS = {
    **dict.fromkeys(("timestamp-millis", "timestamp-micros"), "TIMESTAMP"),
    **dict.fromkeys(("local-timestamp-millis", "local-timestamp-micros", "datetime"), "DATETIME"),
    **dict.fromkeys(("time-millis", "time-micros"), "TIME"),
    "date": "DATE",
    "uuid": "STRING",
    "json": "JSON",
    "geography": "GEOGRAPHY",
}


class FormatReader(Reader):
    name = "Avro"

    def rules(self) -> Rules:
        return Rules()  # A union's values, or a DATETIME's, may be text.

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        def look(piece: ByteRange) -> tuple[Column, ...]:
            schema, named = _schema(piece)
            return tuple(_leaves(schema, Column((), UNKNOWN, True), named))

        return self._merge_each(entries, self._survey_each(entries, look))

    def cut(self, entry: files.Entry, position: int, window: int) -> int | None:
        """After one of the random markers that end the header and every block."""
        if super().cut(entry, position, window) is None:
            return None
        marker = files.read_range(entry, entry.size - _MARKER_BYTES, entry.size)
        found = files.read_range(entry, position, position + window).find(marker)
        return None if found < 0 else position + found + _MARKER_BYTES

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        def earlier() -> int:
            before = ByteRange(piece.entry, 0, piece.start)
            return sum(block.num_records for block in _stored_blocks(before)) if piece.start else 0

        # Loading the compiled decoder takes as long as fastavro does for a small file.
        is_large = piece.entry.size > _SMALL_FILE and not piece.is_sample
        return renumbered(_batches(piece, columns) if is_large else _rows(piece), earlier)


def _batches(piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
    """As `_rows`, but in Arrow's form where the schema allows."""
    from tft_sparse.tables.formats import avro_columns

    schema, named = _schema(piece.sample)
    try:
        decoder = avro_columns.Decoder(schema, named)
    except avro_columns.Unsupported:
        yield from _rows(piece)
        return
    names = [field["name"] for field in schema["fields"]]
    fields = fields_holding(columns, names) or names[:1]
    held: list[bytes] = []
    first, count, size = 1, 0, 0
    for block in itertools.chain(_stored_blocks(piece), [None]):
        if block is not None:
            held.append(block.bytes_.getvalue())
            count, size = count + block.num_records, size + len(held[-1])
        if count and (block is None or size > _BLOCK_BYTES or count >= limits.BATCH_ROWS):
            batch = decoder.decode(b"".join(held), count, fields)
            yield SourceRows(batch, piece.path, numbered_from(first))
            held, first, count, size = [], first + count, 0, 0


def _schema(piece: ByteRange) -> tuple[Any, dict[str, Any]]:
    """The file's schema, and the types that it names."""
    with _open(piece) as (blocks, _):
        schema = blocks.writer_schema
    if not isinstance(schema, dict) or schema["type"] != "record":
        raise Error(f"{piece.path} does not hold Avro records, so it has no columns.")
    named: dict[str, Any] = {}
    return fastavro.parse_schema(schema, named), named


def _rows(piece: ByteRange) -> Iterator[SourceRows]:
    """The piece's rows, numbered from 1."""
    rows: list[Any] = []
    first, size, most = 1, 0, SAMPLE_BYTES if piece.is_sample else _BLOCK_BYTES
    with _damage_as_value_error():
        for block in _stored_blocks(piece):
            records = iter(block)
            row_size = len(block.bytes_.getvalue()) / (block.num_records or 1)
            while some := list(itertools.islice(records, 256)):
                rows += some
                size += int(row_size * len(some))
                if size > most or len(rows) >= limits.BATCH_ROWS:
                    yield SourceRows(rows, piece.path, numbered_from(first))
                    rows, first, size = [], first + len(rows), 0
    if rows:
        yield SourceRows(rows, piece.path, numbered_from(first))


def _stored_blocks(piece: ByteRange) -> Iterator[Any]:
    with _open(piece) as (blocks, stream):
        if piece.start:
            stream.seek(piece.start)
        end, blocks = stream.tell(), iter(blocks)
        while (piece.is_whole or end < piece.stop) and (block := next(blocks, None)) is not None:
            end = block.offset + block.size
            yield block
        # fastavro takes a cut at the start of a block for the end of the file.
        if (stream.read(1) or stream.tell() != end) if piece.is_whole else end != piece.stop:
            raise EOFError


@contextlib.contextmanager
def _open(piece: ByteRange) -> Iterator[Any]:
    with piece.open() as stream, _damage_as_value_error():
        yield fastavro.block_reader(stream), stream


@contextlib.contextmanager
def _damage_as_value_error() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # Damage surfaces as whatever the decoder trips over.
        raise ValueError(str(error)) from None


def _leaves(schema: Any, at: Column, named: dict[str, Any]) -> Iterator[Column]:
    """The columns of a type that is found `at` a path. `named` lacks the records it is within."""
    limits.check_nesting(at.path)

    def below(*steps: str | None, **changes: Any) -> Column:
        return dataclasses.replace(at, path=(*at.path, *steps), **changes)

    if isinstance(schema, list):
        inner = below(required=at.required and "null" not in schema)
        choices = [list(_leaves(each, inner, named)) for each in schema if each != "null"]
        yield from _union(choices or [[inner]])
        return
    if isinstance(schema, str):
        schema = named.get(schema, {"type": schema})
    kind = schema["type"]
    note = str(schema.get("logicalType") or schema.get("sqlType")).lower()
    if kind == "record":
        others = {name: each for name, each in named.items() if name != schema["name"]}
        for field in schema["fields"]:
            yield from _leaves(field["type"], below(field["name"]), others)
    elif kind == "array":
        yield from _leaves(schema["items"], below(None, required=False), named)
    elif kind == "map":
        yield below(None, "key", type="STRING", required=False, in_map=True)
        yield from _leaves(
            schema["values"], below(None, "value", required=False, in_map=True), named
        )
    elif kind not in _TYPES:
        raise Error(f"Column {at.name!r} is a record that contains itself; no feature can hold it.")
    elif note == "decimal":
        yield below(type="NUMERIC" if schema.get("scale") else "INT64")
    else:
        type = _ANNOTATIONS.get(note, _TYPES[kind])
        chosen = "float32" if kind == "float" else None
        yield below(type=type, required=at.required and kind != "null", chosen=chosen)


def _union(choices: list[list[Column]]) -> list[Column]:
    """The columns that hold every branch. Branches with no common type are read as text."""
    merged: dict[Path, Column] = {}
    for column in itertools.chain.from_iterable(choices):
        known = merged.setdefault(column.path, column)
        merged[column.path] = dataclasses.replace(
            known,
            type=widen(known.type, column.type) or "STRING",
            converts=known.converts or widen(known.type, column.type) is None,
            chosen=known.chosen if known.chosen == column.chosen else None,
            required=known.required and all(column.path in [c.path for c in cs] for cs in choices),
        )
    return list(merged.values())

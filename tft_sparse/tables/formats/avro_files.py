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
from tft_sparse.tables.conversion import SourceRows
from tft_sparse.tables.formats.base import ByteRange, Reader, open_bytes, reading

_BLOCK_BYTES = 2 << 20
"""Decoded into Python objects, a block takes many times its size."""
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

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        schemas: dict[tuple[Column, ...], str] = {}
        for entry in entries:
            with reading(entry.path, self.name), _open(entry.path) as (blocks, _):
                schema = blocks.writer_schema
            if not isinstance(schema, dict) or schema["type"] != "record":
                raise Error(f"{entry.path} does not hold Avro records, so it has no columns.")
            named: dict[str, Any] = {}
            schema = fastavro.parse_schema(schema, named)
            schemas.setdefault(tuple(_leaves(schema, Column((), UNKNOWN, True), named)), entry.path)
        return self._merge(schemas)

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        path = piece.entry.path
        rows: list[Any] = []
        first, size = 1, 0
        with _open(path) as (blocks, stream):
            end = stream.tell()
            for block in blocks:
                end = block.offset + block.size
                if block.offset < piece.start:
                    first += block.num_records
                    continue
                if block.offset >= piece.stop and not piece.is_whole:
                    break
                records = iter(block)
                row_size = len(block.bytes_.getvalue()) / (block.num_records or 1)
                while some := list(itertools.islice(records, 256)):
                    rows += some
                    size += int(row_size * len(some))
                    if size > _BLOCK_BYTES or len(rows) >= limits.BATCH_ROWS:
                        yield SourceRows(rows, path, first.__add__)
                        rows, first, size = [], first + len(rows), 0
            else:  # fastavro takes a cut at the start of a block for the end of the file.
                if stream.read(1) or stream.tell() != end:
                    raise EOFError
        yield SourceRows(rows, path, first.__add__)


@contextlib.contextmanager
def _open(path: str) -> Iterator[Any]:
    with open_bytes(path) as stream:
        try:
            yield fastavro.block_reader(stream), stream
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
        yield below(type=type, required=at.required and kind != "null")


def _union(choices: list[list[Column]]) -> list[Column]:
    """The columns that hold every branch. Branches with no common type are read as text."""
    merged: dict[Path, Column] = {}
    for column in itertools.chain.from_iterable(choices):
        known = merged.setdefault(column.path, column)
        merged[column.path] = dataclasses.replace(
            known,
            type=widen(known.type, column.type) or "STRING",
            required=known.required and all(column.path in [c.path for c in cs] for cs in choices),
        )
    return list(merged.values())

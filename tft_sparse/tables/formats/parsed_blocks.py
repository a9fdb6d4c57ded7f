"""Keeps what the survey of a small input parsed, so that passes in its process need not again."""

import hashlib
import uuid
import weakref
from typing import Any

import pyarrow as pa

_MOST_BYTES = 256 << 20


class ParsedBlocks:
    """Rows by the digest of their text. A pickled copy finds them only in the same process."""

    def __init__(self) -> None:
        self._name = uuid.uuid4().hex
        self._rows: dict[bytes, pa.RecordBatch] = {}
        self._bytes = 0
        _live[self._name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self._name,)

    def keep(self, text: bytes, rows: pa.RecordBatch) -> None:
        self._bytes += rows.get_total_buffer_size()
        if self._bytes > _MOST_BYTES:
            self._rows.clear()  # A few blocks would not pay for the digests of all.
        else:
            self._rows[hashlib.sha256(text).digest()] = rows

    def find(self, text: bytes, schema: pa.Schema) -> pa.RecordBatch | None:
        """The rows of this text, if they were parsed with these fields among others."""
        rows = self._rows.get(hashlib.sha256(text).digest()) if self._rows else None
        if rows is None or not set(rows.schema).issuperset(schema):
            return None
        return rows.select(schema.names)


_live: weakref.WeakValueDictionary[str, ParsedBlocks] = weakref.WeakValueDictionary()


def _named(name: str) -> ParsedBlocks:
    return _live.get(name) or ParsedBlocks()

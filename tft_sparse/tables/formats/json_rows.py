"""JSON as Python rows: slower than Arrow's parser, but exact about every value and line."""

import io
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.tables.batches import RejectedRow
from tft_sparse.tables.conversion import SourceRows
from tft_sparse.tables.formats import lines
from tft_sparse.tables.formats.base import open_bytes

_SPACE = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"nests more than {limits.MAX_NESTING} levels deep, which is the limit"


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        twice = next(key for key in record if keys.count(key) > 1)
        raise ValueError(f"has the key {twice!r} twice")
    return record


def _float(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"holds {text[:30]}, which is too large for float32")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_record, parse_float=_float)


def is_document(path: str, encoding: str | None) -> bool:
    """Whether the file is an array or a run of indented objects, rather than JSON Lines."""
    head = lines.head(path, encoding, 1 << 16).lstrip()
    first, _, rest = head.partition("\n")
    if head.startswith("["):
        return not (first.rstrip().endswith("]") and rest.startswith("{"))
    if "\r" in first.rstrip():
        return True
    unfinished = first.startswith("{") and first.count("{") > first.count("}")
    return unfinished and bool(rest.strip()) and not rest.lstrip("\r\n").startswith("{")


def from_lines(block: lines.TextBlock, path: str, limit: int | None = None) -> SourceRows:
    """The rows on the block's lines, or on its first `limit` lines."""
    rows, offsets, unreadable = [], [], []
    for offset, line in enumerate(block.text.split(b"\n", limit or -1)[:limit]):
        if not (text := line.decode().strip().lstrip("\ufeff")):
            continue
        try:
            row = _DECODER.decode(text)
            if not isinstance(row, dict):
                raise ValueError("is not a JSON object")
        except (ValueError, RecursionError) as error:
            number = 0 if limit else block.first_line() + offset
            unreadable.append(RejectedRow(path, number, None, _reason(error), text))
        else:
            rows.append(row)
            offsets.append(offset)
    return SourceRows(rows, path, lambda index: block.first_line() + offsets[index], unreadable)


def _reason(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON ({error.msg}, character {error.colno})"
    return _TOO_DEEP if isinstance(error, RecursionError) else str(error)


def from_document(path: str, encoding: str | None) -> Iterator[SourceRows]:
    """The rows of an array or of a run of objects, a few at a time."""
    rows: list[Any] = []
    numbers: list[int] = []
    unreadable = []
    size = 0
    with open_bytes(path) as binary:
        stream = io.TextIOWrapper(binary, encoding or "utf-8")
        for number, (row, length) in enumerate(_Elements(stream, path), 1):
            if isinstance(row, dict):
                rows.append(row)
                numbers.append(number)
            else:
                unreadable.append(RejectedRow(path, number, None, "is not a JSON object", row))
            size += length
            if size > lines.BLOCK_BYTES // 2:
                yield SourceRows(rows, path, numbers.__getitem__, unreadable)
                rows, numbers, unreadable, size = [], [], [], 0
    yield SourceRows(rows, path, numbers.__getitem__, unreadable)


class _Elements:
    """Hands the standard decoder one top-level element at a time, to keep memory flat."""

    def __init__(self, stream: io.TextIOWrapper, path: str) -> None:
        self._stream, self._path = stream, path
        self._text, self._at, self._lines_dropped = "", 0, 0

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        if not self._take("["):
            while self._peek():
                yield self._value()
            return
        while not self._take("]"):
            yield self._value()
            if not self._take(",") and self._peek() != "]":
                raise self._error("the array needs a ',' or a ']' here; the file may be cut short")
        if self._peek():
            raise self._error("there is more text after the array")

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        limits.check_row_size(held, self._path)
        if more := self._stream.read(max(lines.BLOCK_BYTES, held)):
            self._lines_dropped += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at + 64 < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self._at += found
        return found

    def _value(self) -> tuple[Any, int]:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos + 64 > len(self._text) or error.msg.startswith("Unterminated")
                if not (cut and self._read_more()):
                    self._at = error.pos
                    raise self._error(f"this is not valid JSON ({error.msg})") from None
            except (ValueError, RecursionError) as error:
                raise self._error(f"the row {_reason(error)}") from None
            else:
                length, self._at = end - self._at, end
                return value, length

    def _error(self, reason: str) -> Error:
        line = self._lines_dropped + self._text.count("\n", 0, self._at) + 1
        return Error(f"{self._path}, line {line}: {reason}.")

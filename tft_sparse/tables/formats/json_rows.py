"""JSON as Python rows: slower than Arrow's parser, but exact about every value and line."""

import collections
import decimal
import io
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.json_values import as_json
from tft_sparse.tables.batches import RejectedRow, SourceRows
from tft_sparse.tables.formats import lines
from tft_sparse.tables.formats.streams import SAMPLE_BYTES, ByteRange

_SPACE = re.compile(r"[\s\ufeff]*")
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?\Z', re.DOTALL)
_TOO_DEEP = f"nests more than {limits.MAX_NESTING} levels deep, which is the limit"


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((twice, _),) = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"has the key {twice!r} twice")
    return record


def _float(text: str) -> float | decimal.Decimal:
    """A number beyond float64 stays as it is, to be a fault of its own column alone."""
    return decimal.Decimal(text) if math.isinf(number := float(text)) else number


_DECODER = json.JSONDecoder(object_pairs_hook=_record, parse_float=_float)


def is_document(head: str) -> bool:
    """Whether a file that starts so is an array or a run of indented objects, not JSON Lines."""
    head = head.lstrip()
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


def from_document(piece: ByteRange, encoding: str | None, skip: int) -> Iterator[SourceRows]:
    """The rows of an array or of a run of objects, a few at a time, after the first `skip`."""
    with piece.open() as binary:
        elements = _Elements(io.TextIOWrapper(binary, encoding or "utf-8"), piece.path)
        yield from from_elements(elements, piece.path, skip)


def lone_object(piece: ByteRange, encoding: str | None) -> dict[str, Any] | None:
    """The file's content, if it is one object and nothing else."""
    with piece.sample.open() as binary:
        return _Elements(io.TextIOWrapper(binary, encoding or "utf-8"), piece.path).lone_object()


def from_elements(
    elements: Iterable[tuple[Any, int]], path: str, skip: int = 0
) -> Iterator[SourceRows]:
    """Blocks of values, each given with the length of its text."""
    rows: list[Any] = []
    numbers: list[int] = []
    unreadable = []
    size, most = 0, min(SAMPLE_BYTES, lines.BLOCK_BYTES)
    for number, (row, length) in itertools.islice(enumerate(elements, 1), skip, None):
        if isinstance(row, dict):
            rows.append(row)
            numbers.append(number)
        else:
            unreadable.append(RejectedRow(path, number, None, "is not a JSON object", as_json(row)))
        size += length
        if size > most:
            yield SourceRows(rows, path, numbers.__getitem__, unreadable)
            rows, numbers, unreadable, size, most = [], [], [], 0, lines.BLOCK_BYTES // 2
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

    def lone_object(self) -> dict[str, Any] | None:
        if self._peek() != "{":
            return None
        try:
            value, _ = self._value()
        except Error:  # Reading the rows reports it.
            return None
        return None if self._peek() else value

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        limits.check_row_size(held, self._path)
        if more := self._stream.read(max(min(SAMPLE_BYTES, lines.BLOCK_BYTES), held)):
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
                cut = error.pos + 64 > len(self._text) or _OPEN_STRING.match(self._text, error.pos)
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

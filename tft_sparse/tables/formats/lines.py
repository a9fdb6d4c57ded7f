"""Reads a text file in blocks of whole lines."""

import codecs
import dataclasses
import functools
import io
from collections.abc import Callable, Iterator
from typing import Any

from tft_sparse.schema import limits
from tft_sparse.tables.formats.base import ByteRange, open_bytes

BLOCK_BYTES = 8 << 20


@dataclasses.dataclass(frozen=True)
class TextBlock:
    text: bytes
    """UTF-8."""
    first_line: Callable[[], int]
    """The first line's number. In the middle of a file, finding it means reading up to there."""


def blocks(piece: ByteRange, encoding: str | None) -> Iterator[TextBlock]:
    """The lines that start within the piece."""
    path = piece.entry.path
    with open_bytes(path) as binary:
        stream: Any = io.TextIOWrapper(binary, encoding, newline="") if encoding else binary
        position = piece.start
        if position:
            stream.seek(position - 1)
            position += len(stream.readline(limits.MAX_ROW_BYTES + 1)) - 1
        earlier = functools.cache(functools.partial(_count_lines, path, position))

        def number(seen: int) -> int:
            return earlier() + seen + 1

        seen = 0
        while piece.is_whole or position < piece.stop:
            size = BLOCK_BYTES if piece.is_whole else min(BLOCK_BYTES, piece.stop - position)
            if not (text := stream.read(size)):
                return
            if text[-1:] not in ("\n", b"\n"):
                rest = stream.readline(limits.MAX_ROW_BYTES + 1)
                limits.check_row_size(len(rest), path)
                text += rest
            at_start, position = position == 0, position + len(text)
            text = text.encode() if encoding else text
            if not text.isascii():
                text.decode()  # Raises, so that no other encoding passes for UTF-8.
                text = text.removeprefix(codecs.BOM_UTF8) if at_start else text
            yield TextBlock(text, functools.partial(number, seen))
            seen += text.count(b"\n")


def head(path: str, encoding: str | None, size: int) -> str:
    """The file's first characters."""
    with open_bytes(path) as binary:
        return io.TextIOWrapper(binary, encoding or "utf-8", newline="").read(size).lstrip("\ufeff")


def _count_lines(path: str, stop: int) -> int:
    with open_bytes(path) as stream:
        sizes = (min(BLOCK_BYTES, stop - start) for start in range(0, stop, BLOCK_BYTES))
        return sum(stream.read(size).count(b"\n") for size in sizes)

"""Reads a text file in blocks of whole lines."""

import codecs
import dataclasses
import functools
import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.tables.formats.streams import SAMPLE_BYTES, ByteRange

BLOCK_BYTES = 8 << 20


@dataclasses.dataclass(frozen=True)
class TextBlock:
    text: bytes
    """UTF-8."""
    first_line: Callable[[], int]
    """The first line's number. In the middle of a file, finding it means reading up to there."""


def blocks(piece: ByteRange, encoding: str | None) -> Iterator[TextBlock]:
    """The lines that start within the piece."""
    with piece.open() as binary:
        stream: Any = io.TextIOWrapper(binary, encoding, newline="") if encoding else binary
        position = piece.start
        if position:
            stream.seek(position - 1)
            position += len(stream.readline(limits.MAX_ROW_BYTES + 1)) - 1
        earlier = functools.cache(functools.partial(_count_lines, piece, position))

        def number(seen: int) -> int:
            return earlier() + seen + 1

        seen = 0
        while piece.is_whole or position < piece.stop:
            size = BLOCK_BYTES - position % BLOCK_BYTES  # So pieces have the whole file's blocks.
            size = size if piece.is_whole else min(size, piece.stop - position)
            if piece.is_sample:
                size = min(size, max(SAMPLE_BYTES, position))
            if not (text := stream.read(size)):
                return
            if text[-1:] not in ("\n", b"\n"):
                rest = stream.readline(limits.MAX_ROW_BYTES + 1)
                limits.check_row_size(len(rest), piece.path)
                text += rest
            at_start, position = position == 0, position + len(text)
            text = text.encode() if encoding else text
            if not text.isascii():
                text.decode()  # Raises, so that no other encoding passes for UTF-8.
                text = text.removeprefix(codecs.BOM_UTF8) if at_start else text
            yield TextBlock(text, functools.partial(number, seen))
            seen += line_ends(text)


def line_ends(text: bytes) -> int:
    """As `text.count(b"\\n")`, but several times as quick, and without the GIL."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def head(piece: ByteRange, encoding: str | None) -> str:
    """The file's first SAMPLE_BYTES characters, and the rest of their last line."""
    with piece.sample.open() as binary:
        stream = io.TextIOWrapper(binary, encoding or "utf-8", newline="")
        text = stream.read(SAMPLE_BYTES) + stream.readline(BLOCK_BYTES)
    return text.lstrip("\ufeff")


def refuse_utf8(piece: ByteRange, encoding: str) -> None:
    """Raises if a file is plainly UTF-8, which an encoding such as cp1252 would garble."""
    with piece.sample.open() as stream:
        content = stream.read(SAMPLE_BYTES)
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(content)
    if "\ufffd" not in text and not text.isascii() and "utf-8" not in codecs.lookup(encoding).name:
        raise Error(
            f"{piece.path} looks like UTF-8, but the transform was fitted on {encoding} text. "
            f"Pass --encoding utf-8 or --encoding {encoding}."
        )


def _count_lines(piece: ByteRange, stop: int) -> int:
    if not stop:
        return 0
    with ByteRange(piece.entry, 0, stop).open_stored() as stream:
        sizes = (min(BLOCK_BYTES, stop - start) for start in range(0, stop, BLOCK_BYTES))
        return sum(line_ends(stream.read(size)) for size in sizes)

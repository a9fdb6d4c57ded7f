"""A JSON array of objects as JSON Lines, which Arrow parses. A line's number is its element's."""

import functools
import re
from collections.abc import Iterator

import numpy as np

from tft_sparse.schema import limits
from tft_sparse.tables.formats import lines
from tft_sparse.tables.formats.streams import SAMPLE_BYTES, ByteRange

_OPENING = re.compile(rb"(\xef\xbb\xbf)?[ \t\r\n]*\[[ \t\r\n]*(?=\{)")
_SPACE = b" \t\r\n"


class Irregular(Exception):
    """The text from here on is not plain UTF-8 objects with commas between."""


def blocks(piece: ByteRange, encoding: str | None) -> Iterator[lines.TextBlock]:
    if encoding:
        raise Irregular
    with piece.open() as stream:
        size = min(SAMPLE_BYTES, lines.BLOCK_BYTES) if piece.is_sample else lines.BLOCK_BYTES
        if not (opening := _OPENING.match(text := stream.read(size))):
            raise Irregular
        text, count, is_last = text[opening.end() :], 0, False
        while True:
            starts, ends = _objects(text)
            if is_last and (len(ends) < len(starts) or text[ends[-1] :].strip(_SPACE) != b"]"):
                raise Irregular
            gaps = {text[end:start] for end, start in zip(ends, starts[1:], strict=False)}
            if any(gap.strip(_SPACE) != b"," for gap in gaps):
                raise Irregular
            # The latest object waits for the next text, which shows what follows it.
            if whole := len(starts) - (not is_last):
                # Like a line break, a tab is space between values and a mistake within a string.
                flat = text.replace(b"\n", b"\t")
                joined = b"\n".join([flat[starts[n] : ends[n]] for n in range(whole)])
                if not joined.isascii():
                    joined.decode()  # Raises, so that no other encoding passes for UTF-8.
                yield lines.TextBlock(joined, functools.partial(int, count + 1))
                count += whole
            if is_last:
                return
            text = text[starts[-1] :]
            limits.check_row_size(len(text), piece.path)
            more = stream.read(max(lines.BLOCK_BYTES, len(text)))
            text, is_last = text + more, not more


def _objects(text: bytes) -> tuple[list[int], list[int]]:
    """Where the outermost objects start and end, in text that starts with one."""
    plain = text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text
    data = np.frombuffer(plain, np.uint8)
    places = np.flatnonzero((data == ord('"')) | (data == ord("{")) | (data == ord("}")))
    is_quote = data[places] == ord('"')
    braces = places[~is_quote & ~np.logical_xor.accumulate(is_quote)]
    opens = data[braces] == ord("{")
    depths = np.cumsum(np.where(opens, 1, -1))
    if depths.min() < 0:
        raise Irregular
    return braces[opens & (depths == 1)].tolist(), (braces[depths == 0] + 1).tolist()

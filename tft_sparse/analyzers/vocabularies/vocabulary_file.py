"""The vocabulary file: one known token per line, in id order.

A token that a line cannot hold is written as `<base64>` and its URL-safe base64. Lookup tables
undo that once, as they load, so looking up a value costs nothing extra.
"""

import base64
import codecs

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.storage import files

ESCAPE = b"<base64>"
BYTE_ORDER_MARK = codecs.BOM_UTF8


def write_tokens(path: str, tokens: pa.Array) -> None:
    tokens = tokens.cast(pa.large_binary())
    unsafe = pc.equal(pc.binary_length(tokens), 0)
    for prefix in (ESCAPE, BYTE_ORDER_MARK):
        unsafe = pc.or_(unsafe, pc.starts_with(tokens, prefix))
    content = _lines(tokens)
    if content.count(b"\n") != len(tokens) or b"\r" in content:
        unsafe = pc.or_(unsafe, pc.match_substring_regex(tokens, "[\n\r]"))
    if unsafe.true_count:
        escaped = [ESCAPE + base64.urlsafe_b64encode(t) for t in tokens.filter(unsafe).to_pylist()]
        content = _lines(pc.replace_with_mask(tokens, unsafe, pa.array(escaped, tokens.type)))
    files.write(path, content)


def _lines(tokens: pa.Array) -> bytes:
    if len(tokens) == 0:
        return b""
    one_list = pa.LargeListArray.from_arrays(np.array([0, len(tokens)]), tokens)
    return pc.binary_join(one_list, pa.scalar(b"\n", tokens.type))[0].as_py() + b"\n"


def read_tokens(path: str, limit: int | None = None) -> list[bytes]:
    """The file's tokens, or the first `limit`. Blank lines and a byte order mark are skipped."""
    tokens: list[bytes] = []
    with files.open_read(path) as stream:
        if stream.read(len(BYTE_ORDER_MARK)) != BYTE_ORDER_MARK:
            stream.seek(0)
        while (limit is None or len(tokens) < limit) and (lines := stream.readlines(1 << 16)):
            tokens += filter(None, b"".join(lines).splitlines())
    return [
        base64.urlsafe_b64decode(token[len(ESCAPE) :]) if token.startswith(ESCAPE) else token
        for token in tokens[:limit]
    ]


def count_tokens(path: str) -> int:
    """The length of a file that `write_tokens` or `tft.vocabulary` wrote."""
    return files.read(path).count(b"\n")

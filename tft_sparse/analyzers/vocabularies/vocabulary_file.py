"""The vocabulary file: one known token per line, in id order.

A token that a line cannot hold is written as `<base64>` and its URL-safe base64. Lookup tables
undo that once, as they load, so looking up a value costs nothing extra.
"""

import base64
import codecs
import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tft_sparse.storage import files

ESCAPE = b"<base64>"
BYTE_ORDER_MARK = codecs.BOM_UTF8


def format_tokens(tokens: pa.Array) -> bytes:
    tokens = tokens.cast(pa.large_binary())
    unsafe = pc.equal(pc.binary_length(tokens), 0)
    for prefix in (ESCAPE, BYTE_ORDER_MARK):
        unsafe = pc.or_(unsafe, pc.starts_with(tokens, prefix))
    content = _join_lines(tokens)
    if content.count(b"\n") != len(tokens) or b"\r" in content:
        unsafe = pc.or_(unsafe, pc.match_substring_regex(tokens, "[\n\r]"))
    if not unsafe.true_count:
        return content
    escaped = [ESCAPE + base64.urlsafe_b64encode(t) for t in tokens.filter(unsafe).to_pylist()]
    return _join_lines(pc.replace_with_mask(tokens, unsafe, pa.array(escaped, tokens.type)))


def parse_tokens(content: bytes) -> pa.Array:
    """A file's tokens, as bytes. Blank lines and a byte order mark are skipped."""
    tokens = split_lines(content.removeprefix(BYTE_ORDER_MARK))
    escaped = pc.starts_with(tokens, ESCAPE)
    if not escaped.true_count:
        return tokens
    plain = [base64.urlsafe_b64decode(t[len(ESCAPE) :]) for t in tokens.filter(escaped).to_pylist()]
    return pc.replace_with_mask(tokens, escaped, pa.array(plain, tokens.type))


def count_tokens(path: str) -> int:
    """The length of a file that we or `tft.vocabulary` wrote."""
    return files.read(path).count(b"\n")


def counts_path(vocabulary_path: str) -> str:
    """Where, below an output, the counts of the vocabulary with this file are."""
    return f"fit/counts/{os.path.basename(vocabulary_path)}.parquet"


def format_counts(tokens: pa.Array, counts: np.ndarray) -> bytes:
    """A Parquet file with one row for each id. Padding and the unknown ids have no token."""
    tokens = pa.chunked_array([pa.nulls(len(counts) - len(tokens), tokens.type), tokens])
    table, sink = pa.table({"token": tokens, "count": counts}), pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False, write_statistics=False)
    return sink.getvalue().to_pybytes()


def parse_counts(content: bytes) -> list[float]:
    """The count of each id, from 0 on."""
    return pq.ParquetFile(pa.BufferReader(content)).read(["count"])["count"].to_pylist()


def split_lines(content: bytes) -> pa.Array:
    whole = pa.array([content.replace(b"\r", b"\n")], pa.large_binary())
    lines = pc.split_pattern(whole, "\n").flatten()
    return lines.filter(pc.greater(pc.binary_length(lines), 0))


def _join_lines(tokens: pa.Array) -> bytes:
    if len(tokens) == 0:
        return b""
    one_list = pa.LargeListArray.from_arrays(np.array([0, len(tokens)]), tokens)
    return pc.binary_join(one_list, pa.scalar(b"\n", tokens.type))[0].as_py() + b"\n"

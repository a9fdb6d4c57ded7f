"""Cuts a CSV file into cells of text, with Arrow's parser."""

import functools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.storage import files
from tft_sparse.tables.batches import RejectedRow
from tft_sparse.tables.conversion import SourceRows
from tft_sparse.tables.formats import csv_layout, lines
from tft_sparse.tables.formats.base import ByteRange
from tft_sparse.tables.formats.csv_layout import Layout


def read(piece: ByteRange, layout: Layout, encoding: str | None) -> Iterator[SourceRows]:
    path = piece.entry.path
    blocks = _after(lines.blocks(piece, encoding), 0 if piece.start else layout.skip_lines)
    for block in _whole_records(blocks, layout, path):
        if block.text.strip():
            yield _parse(block, layout, path)


def _after(blocks: Iterator[lines.TextBlock], count: int) -> Iterator[lines.TextBlock]:
    """The blocks without their first `count` lines."""
    if count and (first := next(blocks, None)):
        skipped = re.match(rb"(?:[^\r\n]*+(?:\r\n?|\n|\Z)){%d}" % count, first.text)
        assert skipped
        yield lines.TextBlock(first.text[skipped.end() :], lambda: count + 1)
    yield from blocks


def _well_quoted(text: bytes, layout: Layout, newlines: bool) -> int:
    """How far the text goes before a cell whose opening quote is not closed at the cell's end."""
    if not layout.quote or layout.quote.encode() not in text:
        return len(text)
    quote, inner = re.escape(layout.quote), rf"[^{re.escape(layout.separator)}\r\n]"
    other = f"[^{quote}]" if newlines else rf"[^{quote}\n]"
    cell = f"{quote}(?:{other}++|{quote}{quote})*+{quote}(?!{inner})"
    match = re.match(f"(?:[^{quote}]++|(?<={inner}){quote}|{cell})*+".encode(), text)
    assert match
    return match.end()


def has_quoted_newline(entry: files.Entry, layout: Layout) -> bool:
    blocks = lines.blocks(ByteRange.whole(entry), None) if layout.quote else ()
    return any(_well_quoted(block.text, layout, False) < len(block.text) for block in blocks)


def _whole_records(
    blocks: Iterator[lines.TextBlock], layout: Layout, path: str
) -> Iterator[lines.TextBlock]:
    """Joins blocks that end inside quotes, and refuses quotes that would swallow text."""
    quote = (layout.quote or "").encode()
    for block in blocks:
        text = block.text
        while (end := _well_quoted(text, layout, True)) < len(text):
            still_open = quote not in text[end + 1 :].replace(quote * 2, b"")
            following = next(blocks, None) if still_open else None
            if following is None or len(text) - end > limits.MAX_ROW_BYTES:
                line = block.first_line() + text.count(b"\n", 0, end)
                raise Error(
                    f"{path}, line {line}: a cell opens with a quote but does not end with one. "
                    "If quotes in this file are plain text, pass --quote none."
                )
            text += following.text
        yield lines.TextBlock(text, block.first_line)


def _parse(block: lines.TextBlock, layout: Layout, path: str) -> SourceRows:
    misshapen = False

    def skip(row: object) -> str:
        nonlocal misshapen
        misshapen = True
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(block.text),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(block.text) + 1, column_names=layout.names
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            quote_char=layout.quote or False,
            newlines_in_values=True,
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(layout.names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    columns = [column.combine_chunks() for column in table.columns]
    if layout.padded:
        trimmed = (pc.ascii_ltrim(column, " ") for column in columns[1:])
        columns[1:] = [pc.if_else(pc.equal(column, ""), None, column) for column in trimmed]
    batch = pa.record_batch(columns, layout.names)
    width, kept = len(layout.names), _data_rows(batch)

    @functools.cache
    def records() -> list[csv_layout.Record]:
        found = csv_layout.records(block.text.decode(), layout.separator, layout.quote)
        return [record for record in found if record.cells]

    @functools.cache
    def offsets() -> list[int]:
        return [record.first_line for record in records() if len(record.cells) == width]

    unreadable = [
        RejectedRow(
            path,
            block.first_line() + record.first_line,
            None,
            f"has {len(record.cells)} cells, not {width}",
            record.cells,
        )
        for record in (records() if misshapen else ())
        if len(record.cells) != width and not record.is_blank
    ]
    rows = batch if len(kept) == len(batch) else batch.take(kept)
    return SourceRows(
        rows, path, lambda index: block.first_line() + offsets()[kept[index]], unreadable
    )


def _data_rows(batch: pa.RecordBatch) -> np.ndarray:
    """The rows other than a spreadsheet's empty ones and the header's repeats in joined files."""
    empty = np.ones(len(batch), bool)
    header = np.full(len(batch), batch.num_columns > 1)
    for name, cells in zip(batch.schema.names, batch.columns, strict=True):
        if not (empty.any() or header.any()):
            break
        empty &= np.asarray(cells.is_null())
        header &= np.asarray(pc.equal(cells, name).fill_null(False))
    return np.flatnonzero(~(empty | header))

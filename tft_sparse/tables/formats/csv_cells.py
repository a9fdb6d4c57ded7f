"""Cuts a CSV file into cells of text, with Arrow's parser."""

import functools
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.tables.batches import RejectedRow, SourceRows
from tft_sparse.tables.formats import lines
from tft_sparse.tables.formats.csv_dialect import BadQuote, Dialect, Record
from tft_sparse.tables.formats.csv_layout import Layout
from tft_sparse.tables.formats.streams import ByteRange
from tft_sparse.tables.options import ReadOptions

_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_SPARK_NAME = re.compile(r"/part-\d+-[\w-]+[-.]c\d{3}\.[^/]*$")


def read(
    piece: ByteRange, layout: Layout, options: ReadOptions, long_cells: set[str] | None = None
) -> Iterator[SourceRows]:
    """The piece's cells. Its path is added to `long_cells` if one of them spans lines."""
    return _rows(piece, _whole_records(piece, layout, options, long_cells), layout, options)


def _whole_records(
    piece: ByteRange, layout: Layout, options: ReadOptions, long_cells: set[str] | None
) -> Iterator[lines.TextBlock]:
    """Joins blocks that end inside quotes, and refuses quotes that would swallow text."""
    dialect = layout.dialect
    blocks = _after(lines.blocks(piece, options.encoding), 0 if piece.start else layout.skip_lines)
    for block in blocks:
        text = block.text
        spans_lines = not dialect.is_one_record_a_line(text)
        if spans_lines and long_cells is not None:
            long_cells.add(piece.path)
        while spans_lines and (end := dialect.well_quoted(text)) < len(text):
            is_open = dialect.may_close_later(text[end:])
            following = next(blocks, None) if is_open else None
            if following is None or len(text) - end > limits.MAX_ROW_BYTES:
                line = block.first_line() + text.count(b"\n", 0, end)
                raise _quote_error(piece, line, text[end:], dialect, is_open)
            text += following.text
        if not options.escape and b"\\\\" in text and _SPARK_NAME.search(piece.path):
            _refuse_doubled_backslash(piece.path, text, dialect)
        if text:
            yield lines.TextBlock(text, block.first_line)


def _rows(
    piece: ByteRange, blocks: Iterator[lines.TextBlock], layout: Layout, options: ReadOptions
) -> Iterator[SourceRows]:
    """A row of empty cells is a row of NULLs, unless it may be mere space."""
    last_empty: tuple[SourceRows, int] | None = None
    for text in blocks:
        block = _parse(text, layout, piece.path)
        if not len(block.rows):
            yield block
            continue
        empty, header = _empty_and_header_rows(block.rows)
        last_empty = (block, len(empty) - 1) if empty[-1] else None
        if len(layout.names) == 1 and empty.any() and not options.empty_rows:
            raise _empty_row_error(block, int(empty.argmax()))
        yield block.without(header | empty if options.empty_rows == "skip" else header)
    # A spreadsheet leaves such rows below its data.
    if last_empty and piece.stop == piece.entry.size and not options.empty_rows:
        raise _empty_row_error(*last_empty)


def _empty_row_error(block: SourceRows, index: int) -> Error:
    return Error(
        f"{block.file}, line {block.row_number(index)} has no values. Pass --empty-rows keep if "
        "such a line is a row of NULLs, or --empty-rows skip if it is no row."
    )


def _quote_error(
    piece: ByteRange, line: int, rest: bytes, dialect: Dialect, is_open: bool
) -> Error:
    where = f"{piece.path}, line {line}: a cell opens with a quote"
    if is_open and piece.stop < piece.entry.size:
        return Error(
            f"{where} and goes on for so many lines that the file was divided within it. "
            "Compress the file, and one worker reads it whole."
        )
    if dialect.escape:
        advice = "If a backslash escapes nothing in this file, pass --escape none."
    elif b"\\" + (dialect.quote or "").encode() in rest:
        advice = "If a backslash escapes quotes, as in Spark's files, pass --escape '\\'."
    else:
        advice = "If quotes in this file are plain text, pass --quote none."
    return BadQuote(f"{where} but does not end with one. {advice}")


def _refuse_doubled_backslash(path: str, text: bytes, dialect: Dialect) -> None:
    escaping = Dialect(dialect.separator, dialect.quote, "\\")
    if escaping.standard(text) != dialect.standard(text):
        raise Error(
            f"{path} has two backslashes within quotes, which in Spark's files stand for one. "
            "Pass --escape '\\' if they do, or --escape none."
        )


def _after(blocks: Iterator[lines.TextBlock], count: int) -> Iterator[lines.TextBlock]:
    """The blocks without their first `count` lines."""
    left = count
    while left and (first := next(blocks, None)):
        ends = [line.end() for line in itertools.islice(_LINE.finditer(first.text), left)]
        left -= len(ends)
        if ends and not left:
            yield lines.TextBlock(first.text[ends[-1] :], lambda: count + 1)
    yield from blocks


def _parse(block: lines.TextBlock, layout: Layout, path: str) -> SourceRows:
    dialect, width = layout.dialect, len(layout.names)
    text = dialect.standard(block.text)
    misshapen = False

    def skip(row: object) -> str:
        nonlocal misshapen
        misshapen = True
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(text) + 1, column_names=layout.names
        ),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter.decode(),
            quote_char=dialect.quote or False,
            newlines_in_values=True,
            ignore_empty_lines=width > 1,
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

    @functools.cache
    def records() -> list[Record]:
        return list(dialect.records(block.text.decode()))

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
    batch = pa.record_batch(columns, layout.names)
    return SourceRows(batch, path, lambda index: block.first_line() + offsets()[index], unreadable)


def _empty_and_header_rows(batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
    """The rows with no values, and the header's repeats in files that were joined."""
    empty = np.ones(len(batch), bool)
    header = np.full(len(batch), batch.num_columns > 1)
    for name, cells in zip(batch.schema.names, batch.columns, strict=True):
        if not (empty.any() or header.any()):
            break
        empty &= np.asarray(cells.is_null())
        header &= np.asarray(pc.equal(cells, name).fill_null(False))
    return empty, header

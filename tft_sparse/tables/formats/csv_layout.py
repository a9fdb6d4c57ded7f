"""Finds a CSV file's separator and header, or says why it cannot."""

import collections
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.tables.formats import lines
from tft_sparse.tables.options import ReadOptions

_SEPARATORS = (",", "\t", ";", "|")
_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_ROWS = 100
_NUMBER_OR_DATE = re.compile(r"[+-]?[.,]?\d[\d.,:/ T-]*")


@dataclasses.dataclass(frozen=True)
class Record:
    cells: list[str]
    first_line: int
    """Counted from 0."""
    end_line: int

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()


@dataclasses.dataclass(frozen=True)
class Layout:
    separator: str
    quote: str | None
    names: tuple[str, ...]
    unnamed: tuple[str, ...]
    """The names made up for columns that the header leaves blank."""
    skip_lines: int
    padded: bool = False
    """Whether a space follows each separator."""


def records(text: str, separator: str, quote: str | None) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=separator, quotechar=quote, quoting=quoting)
    line = 0
    for cells in reader:
        yield Record(cells, line, reader.line_num)
        line = reader.line_num


def find(path: str, options: ReadOptions, expected: Collection[str]) -> Layout | None:
    """The file's layout; None if it is blank. `expected` are names known from a schema."""
    text = lines.head(path, options.encoding, _SAMPLE_CHARACTERS)
    if re.match("(?s)(.\0){2}|(\0.){2}", text):
        raise UnicodeDecodeError("utf-8", b"", 0, 0, "UTF-16 without a byte order mark")
    quote = None if options.quote == "none" else options.quote or '"'
    skipped = (options.header_line or 1) - 1
    body = "".join(itertools.islice(io.StringIO(text, newline=""), skipped, None))

    def sample(separator: str) -> list[Record]:
        found = (record for record in records(body, separator, quote) if not record.is_blank)
        rows = list(itertools.islice(found, _SAMPLE_ROWS))
        return rows[: max(len(rows) - 1, 1)] if len(text) == _SAMPLE_CHARACTERS else rows

    usual = "\t" if re.search(r"\.(tsv|tab)(\.gz)?$", path.lower()) else ","
    if not (separator := options.separator):
        fits = {each: _fit(sample(each), each == usual) for each in _SEPARATORS}
        separator = max(fits, key=fits.__getitem__)
        rivals = [each for each in ";\t" if fits[each][0] == 1]
        if separator == "," and rivals:  # Those commas may be decimal marks.
            raise Error(f"{path} could have ',' or {rivals[0]!r} between cells. Pass --separator.")
    if not (rows := sample(separator)):
        if text.strip() and skipped:
            raise Error(f"{path} has nothing on or after --header-line {options.header_line}.")
        return None
    if options.column_names:
        names = tuple(options.column_names)
        if options.header_line:
            return Layout(separator, quote, names, (), skipped + rows[0].end_line)
        if tuple(cell.strip() for cell in rows[0].cells) == names:
            return Layout(separator, quote, names, (), rows[0].end_line)
        return Layout(separator, quote, names, (), 0)
    width = _width(rows)
    if not options.header_line:
        rows = _without_title(rows, width)
        _check_header(path, rows, width, expected)
    cells = [cell.strip() for cell in rows[0].cells]
    if not any(cells[width:]) and not any("".join(row.cells[len(cells) :]) for row in rows):
        cells = (cells + [""] * width)[:width]  # Separators at the end of a line.
    # As in BigQuery, a header's letter case need not be the schema's.
    spelt = {name.lower(): name for name in expected if name not in cells}
    cells = [cell if cell in expected else spelt.get(cell.lower(), cell) for cell in cells]
    names = tuple(cell or f"column_{number}" for number, cell in enumerate(cells, 1))
    unnamed = tuple(name for name, cell in zip(names, cells, strict=True) if not cell)
    limits.check_features(len(names))
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise Error(
                f"{path} has two columns named {name!r}. Rename one, "
                "or give every name with --header-line N --column-names A,B,..."
            )
    padded = {cell[:1] for cell in rows[0].cells[1:]} == {" "}
    return Layout(separator, quote, names, unnamed, skipped + rows[0].end_line, padded)


def _width(rows: list[Record]) -> int:
    counts = collections.Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fit(rows: list[Record], is_usual: bool) -> tuple[float, bool, int]:
    """How well a separator explains the rows: best is the same number of cells in each."""
    width = _width(rows)
    if width < 2:
        return 0.8 * is_usual, is_usual, 0
    body = _without_title(rows, width)
    share = sum(len(row.cells) == width for row in body) / len(body)
    if len(body[0].cells) > 1 and all(len(row.cells) > 1 for row in body):
        share = max(share, 0.85)  # Rows of the wrong length are reported when they are read.
    titled = len(body) < len(rows) and not is_usual
    return (share - 0.01 * titled) * (len(body) > 1 or not titled), is_usual, width


def _without_title(rows: list[Record], width: int) -> list[Record]:
    """Drops leading lines that have text in their first cell alone."""
    if width < 2:
        return rows
    return list(itertools.dropwhile(lambda row: not "".join(row.cells[1:]).strip(), rows)) or rows


def _check_header(path: str, rows: list[Record], width: int, expected: Collection[str]) -> None:
    header = rows[0]
    cells = [cell.strip() for cell in header.cells]
    if set(cells) & set(expected):
        return
    doubt = None
    if len(cells) < width and any("".join(row.cells[len(cells) :]) for row in rows):
        doubt = f"it has {len(cells)} cells where most lines have {width}"
    for index, cell in enumerate(cells):
        below = {
            row.cells[index].strip()
            for row in rows[1:]
            if row.cells != header.cells and index < len(row.cells)
        }
        if cell and (_NUMBER_OR_DATE.fullmatch(cell) or cell in below):
            doubt = doubt or f"{cell[:40]!r} looks like a value"
        if index and not cell and any(below):  # pandas leaves the first column's name out.
            doubt = doubt or f"it has no name for column {index + 1}"
    if doubt:
        line = header.first_line + 1
        raise Error(
            f"{path}: line {line} may not be a header, as {doubt}. If the file has none, pass "
            f"--column-names A,B,...; otherwise give the header's line, as in --header-line {line}."
        )

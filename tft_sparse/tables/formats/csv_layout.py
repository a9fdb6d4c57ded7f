"""Finds a CSV file's separator and header, or says why it cannot."""

import collections
import dataclasses
import io
import itertools
import re
from collections.abc import Collection, Mapping

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.tables import number_text
from tft_sparse.tables.formats import extension
from tft_sparse.tables.formats.csv_dialect import Dialect, Record
from tft_sparse.tables.formats.csv_types import MISSING
from tft_sparse.tables.formats.streams import SAMPLE_BYTES
from tft_sparse.tables.options import ReadOptions

_SEPARATORS = (",", "\t", ";", "|")
_SAMPLE_ROWS = 100
_VALUE = re.compile(
    rf"[+-]?[.,]?\d[\d.,:/ T-]*Z?|{number_text.pattern()}|(?i:true|false)|\[[-\d'\"].*\]|\[\]",
    re.DOTALL,
)
"""A number, date, boolean or list."""
_NAME = re.compile(r"[^\W\d][\w.-]*")


@dataclasses.dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...]
    unnamed: tuple[str, ...]
    """The names made up for columns that the header leaves blank."""
    skip_lines: int
    padded: bool = False
    """Whether a space follows each separator."""
    doubt: str | None = None
    """See `Table.doubt`."""


def find(
    path: str, text: str, options: ReadOptions, declared: Collection[str], seen: Collection[str]
) -> Layout | None:
    """The layout of a file that starts with `text`; None if it is blank.

    `declared` are the names in a schema, and `seen` those in other files' headers.
    """
    if re.match("(?s)(.\0){2}|(\0.){2}", text):
        raise UnicodeDecodeError("utf-8", b"", 0, 0, "UTF-16 without a byte order mark")
    skipped = (options.header_line or 1) - 1
    body = "".join(itertools.islice(io.StringIO(text, newline=""), skipped, None))
    quote = None if options.quote == "none" else options.quote or '"'
    escape = None if options.escape == "none" else options.escape
    samples = {}
    for separator in [options.separator] if options.separator else _SEPARATORS:
        found = Dialect(separator, quote, escape).records(body)
        rows = list(itertools.islice((row for row in found if not row.is_blank), _SAMPLE_ROWS))
        # The sample may end within a record.
        samples[separator] = rows[: max(len(rows) - 1, 1)] if len(text) >= SAMPLE_BYTES else rows
    known = {*declared, *seen}
    separator = options.separator or _separator(path, samples, options, known)
    dialect = Dialect(separator, quote, escape)
    if not (rows := samples[separator]):
        if text.strip() and skipped:
            raise Error(f"{path} has nothing on or after --header-line {options.header_line}.")
        return None
    if options.column_names:
        names, cells = tuple(options.column_names), tuple(cell.strip() for cell in rows[0].cells)
        if sorted(cells) == sorted(names) and not options.header_line:
            return Layout(dialect, cells, (), rows[0].end_line)
        return Layout(dialect, names, (), skipped + rows[0].end_line if options.header_line else 0)
    doubt = None
    if not options.header_line:
        all_rows, rows = rows, _without_title(rows)
        doubt = _check_header(path, rows, known, len(rows) < len(all_rows))
    names, unnamed = _names(path, rows, declared)
    padded = {cell[:1] for cell in rows[0].cells[1:]} == {" "}
    return Layout(dialect, names, unnamed, skipped + rows[0].end_line, padded, doubt)


def _names(
    path: str, rows: list[Record], declared: Collection[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The header's names, and those among them that were made up."""
    cells, width = [cell.strip() for cell in rows[0].cells], _width(rows)
    if not any(cells[width:]) and not any("".join(row.cells[len(cells) :]) for row in rows):
        cells = (cells + [""] * width)[:width]  # Separators at the end of a line.
    # As in BigQuery, a header's letter case need not be the schema's.
    spelt = {name.lower(): name for name in sorted({*declared} - {*cells})}
    cells = [cell if cell in declared else spelt.get(cell.lower(), cell) for cell in cells]
    names = tuple(cell or f"column_{number}" for number, cell in enumerate(cells, 1))
    limits.check_features(len(names))
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise Error(
                f"{path} has two columns named {name!r}. Rename one, "
                "or give every name with --header-line N --column-names A,B,..."
            )
    return names, tuple(name for name, cell in zip(names, cells, strict=True) if not cell)


def _separator(
    path: str, samples: Mapping[str, list[Record]], options: ReadOptions, known: Collection[str]
) -> str:
    usual = "\t" if extension(path) in ("tsv", "tab") else ","
    may_have_title = not (options.header_line or options.column_names)
    fits = {each: _fit(rows, each == usual, may_have_title) for each, rows in samples.items()}
    best = max(fits, key=fits.__getitem__)
    rivals = [each for each in ";\t" if fits[each][0] == 1]
    if best == "," and rivals:  # Those commas may be decimal marks.
        raise Error(f"{path} could have ',' or {rivals[0]!r} between cells. Pass --separator.")
    if best != usual and _width(samples[usual]) == 1:
        # One column of values such as Action|Comedy reads as a title, a header and rows too.
        rows, first = samples[best], samples[usual][0].cells[0].strip()
        is_named = len(rows[0].cells) == 1 and (first in known or _NAME.fullmatch(first))
        if len(options.column_names or ()) == 1 or (
            best == "|" and is_named and not _has_values_below(_without_title(rows))
        ):
            return usual
    return best


def _width(rows: list[Record]) -> int:
    counts = collections.Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fit(rows: list[Record], is_usual: bool, may_have_title: bool) -> tuple[float, bool, int]:
    """How well a separator explains the rows: best is the same number of cells in each."""
    width = _width(rows)
    body = _without_title(rows) if may_have_title else rows
    if width < 2 or len(body[0].cells) < 2:
        return 0.8 * is_usual, is_usual, 0
    share = sum(len(row.cells) == width for row in body) / len(body)
    if all(len(row.cells) > 1 for row in body):
        share = max(share, 0.85)  # Rows of the wrong length are reported when they are read.
    if len(body) < len(rows):  # A reading that needs no title is the better one.
        share = share - 0.01 if len(body) > 1 or is_usual else 0
    return share, is_usual, width


def _without_title(rows: list[Record]) -> list[Record]:
    """Drops leading lines that have text in their first cell alone."""
    if _width(rows) < 2:
        return rows
    return list(itertools.dropwhile(lambda row: not "".join(row.cells[1:]).strip(), rows)) or rows


def _columns_below(rows: list[Record]) -> list[set[str]]:
    """Each column's cells under the first row, without that row's repeats."""
    below = [row.cells for row in rows[1:] if row.cells != rows[0].cells]
    return [
        {cells[index].strip() for cells in below if index < len(cells)} - {""}
        for index in range(len(rows[0].cells))
    ]


def _has_values_below(rows: list[Record]) -> bool:
    """Whether a word heads a column of numbers or the like, as only a name would."""
    for cell, below in zip(rows[0].cells, _columns_below(rows), strict=True):
        values = [bool(_VALUE.fullmatch(each)) for each in below if each not in MISSING]
        if cell.strip() not in MISSING and values and sum(values) * 2 >= len(values):
            return True
    return False


def _check_header(
    path: str, rows: list[Record], known: Collection[str], has_title: bool
) -> str | None:
    """Refuses a header that looks like a row. Gives the refusal for one that merely could be."""
    cells = [cell.strip() for cell in rows[0].cells]
    if any(cell in known for cell in cells):
        return None

    def refusal(reason: str) -> str:
        line = rows[0].first_line + 1
        hint = " --separator '::'" if "::" in cells[0] else ""
        return (
            f"{path}: line {line} may not be a header, as {reason}. If the file has none, pass"
            f"{hint} --column-names A,B,...; otherwise give the header's line, as in "
            f"--header-line {line}."
        )

    if reason := _doubt(cells, rows, has_title):
        raise Error(refusal(reason))
    if len(rows) == 1 or any(map(_stands_out, cells, _columns_below(rows))):
        return None
    return refusal("its words are like those below it, and nothing names one as a column")


def _stands_out(cell: str, below: set[str]) -> bool:
    """Whether a word is spelt unlike its column, as `city` is above `New York` or `nyc`."""

    def shape(text: str) -> str:
        kinds = ("A" if c.isupper() else "a" if c.isalpha() else c for c in text[:80])
        return "".join(kind for kind, _ in itertools.groupby(kinds))

    lengths = set(map(len, below))
    is_other_length = len(below) > 1 and len(lengths) == 1 and len(cell) not in lengths
    return bool(below) and (is_other_length or shape(cell) not in map(shape, below))


def _doubt(cells: list[str], rows: list[Record], has_title: bool) -> str | None:
    width, columns = _width(rows), _columns_below(rows)
    if len(cells) < width and any("".join(row.cells[len(cells) :]) for row in rows):
        return f"it has {len(cells)} cells where most lines have {width}"
    for index, (cell, below) in enumerate(zip(cells, columns, strict=True)):
        if cell and (_VALUE.fullmatch(cell) or cell in below):
            return f"{cell[:40]!r} looks like a value"
        if index and not cell and below:  # pandas leaves the first column's name out.
            return f"it has no name for column {index + 1}"
    if len(rows) == 1 or _has_values_below(rows):
        return None
    if has_title:
        return "the lines above it and below it are text too"
    for cell, below in zip(cells, columns, strict=True):
        # Such as u1 above u2 and u17.
        is_like_below = {re.sub(r"\d+", "0", each) for each in below} == {re.sub(r"\d+", "0", cell)}
        if cell and (is_like_below or cell in MISSING or not _NAME.fullmatch(cell)):
            return f"every column is text, and {cell[:40]!r} could be a value"
    return None

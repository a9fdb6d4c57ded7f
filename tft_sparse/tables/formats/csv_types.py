"""Tells from a CSV column's text whether it holds numbers or lists, and its decimal mark."""

import dataclasses
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.errors import Error
from tft_sparse.schema.columns import NUMBERS, UNKNOWN, Column
from tft_sparse.tables import floats, number_text
from tft_sparse.tables.formats import csv_lists

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "<NA>")
_MARKERS = pa.array(MISSING)
_MARKERS_AND_NAN = pa.array([*MISSING, "NaN", "nan"])
_PATTERNS = {
    "whole": number_text.WHOLE,
    "bool": "(?i:true|false)",
    "plain": number_text.pattern(),
    "point": number_text.pattern("point"),
    "comma": number_text.pattern("comma"),
    "whole by point": r"-?[\d,]+",
    "whole by comma": r"-?[\d.]+",
}


_AMOUNT = r"\d[\d.,]*"
_SPREADSHEET_MARKS = (
    rf"#[A-Z/0]+[!?]|(?i:(grand )?total):?|\({_AMOUNT}\)|{_AMOUNT}-|-?[\x{{2212}}$€£] ?{_AMOUNT}"
    r"|-?\d\d?\d?([ \x{a0}\x{202f}]\d\d\d)+([.,]\d+)?"
)
"""What spreadsheets put among numbers. Such a cell is a bad row; it does not make them text."""


@dataclasses.dataclass
class Evidence:
    """The spellings that every value of a column has kept to so far."""

    fits: set[str] = dataclasses.field(default_factory=lambda: set(_PATTERNS))
    example: str | None = None
    has_text: bool = False
    overflows: bool = False
    has_identifier: bool = False
    """Whether an integer has more digits than a float keeps."""
    large: set[str] = dataclasses.field(default_factory=set)
    """The decimal marks by which a number is 2^24 or more."""

    def add(self, cells: pa.Array) -> None:
        self.has_text |= cells.null_count < len(cells)
        for some in (cells[:16], cells):  # Text usually shows at once.
            if not self.fits or not len(texts := _without(_MARKERS, some).drop_null()):
                continue
            if pc.max(pc.binary_length(texts)).as_py() >= 16:
                self.has_identifier |= (
                    pc.match_substring_regex(texts, r"^-?\d{16,}$").true_count > 0
                )
            if "whole" in self.fits and _all_match(texts, "whole"):
                self.fits.discard("bool")
                self.example = self.example or texts[0].as_py()
                try:
                    self.large |= {"point", "comma"} if floats.reaches(texts.cast("i8")) else set()
                except pa.ArrowInvalid:
                    self.overflows = True
                continue
            texts = texts.unique()
            decorated = number_text.matches(texts, _SPREADSHEET_MARKS)
            if not len(texts := texts.filter(pc.invert(decorated))):
                continue
            self.fits = {name for name in self.fits if _all_match(texts, name)}
            self._note_large(texts)
            marked = texts.filter(pc.match_substring_regex(texts, "[.,]"))
            self.example = (marked if len(marked) else texts)[0].as_py()

    def _note_large(self, texts: pa.Array) -> None:
        marks = (self.fits & {"point", "comma"}) - self.large
        if "plain" in self.fits and "point" in marks:
            marks.remove("point")
            self.large |= {"point"} if floats.reaches(texts.cast(pa.float64())) else set()
        for mark in marks:
            numbers = number_text.with_decimal_point(texts, mark).cast(pa.float64())
            self.large |= {mark} if floats.reaches(numbers) else set()

    @property
    def marks(self) -> set[str]:
        """The decimal marks with which the column reads as numbers, where the choice matters."""
        settled = self.example is None or "whole" in self.fits
        return set() if settled else self.fits & {"point", "comma"}

    def respelt_by(self, mark: str | None) -> str | None:
        """The mark, unless the column keeps to the other one or is in plain numbers."""
        is_plain = mark == "point" and "plain" in self.fits
        return mark if mark in self.fits and not is_plain else None

    def is_large(self, mark: str | None) -> bool:
        return (self.respelt_by(mark) or "point") in self.large

    def type(self, mark: str | None) -> str:
        if self.example is None:
            return "STRING" if self.has_text else UNKNOWN
        if "whole" in self.fits:
            return "STRING" if self.overflows else "INT64"
        if "bool" in self.fits:
            return "BOOL"
        if self.has_identifier:
            return "STRING"
        if self.respelt_by(mark):
            return "INT64" if f"whole by {mark}" in self.fits else "FLOAT64"
        return "FLOAT64" if "plain" in self.fits else "STRING"


class Cells:
    """What a column's cells have been so far: single values, or all lists."""

    def __init__(self, list_separator: str | None) -> None:
        self._separator = list_separator
        self._cells, self._items = Evidence(), Evidence()
        self._depth = 0
        self._may_be_lists = list_separator != "none"
        self._are_lists = False

    @property
    def values(self) -> Evidence:
        return self._items if self._may_be_lists and self._are_lists else self._cells

    def add(self, cells: pa.Array) -> None:
        self._cells.add(cells)
        if not self._may_be_lists or cells.null_count == len(cells):
            return
        if self._separator not in (None, "brackets"):
            lists = csv_lists.split(cells, self._separator)
            self._are_lists |= pc.match_substring(cells, self._separator).true_count > 0
        elif any(csv_lists.in_brackets(list_cells(c)).false_count for c in (cells[:16], cells)):
            self._may_be_lists = False
            return
        else:
            lists = csv_lists.parse(list_cells(cells), are_text=False)
            self._are_lists |= bool(self._separator) or csv_lists.shows_a_list(cells)
        self._depth = max(self._depth, lists.depth)
        self._items.add(items := csv_lists.items(lists.array))
        if lists.quoted and len(items):
            self._items.fits, self._items.example = set(), ""

    def column(self, name: str, mark: str | None) -> Column:
        values = self.values
        lists = (None,) * self._depth if values is self._items else ()
        type = values.type(mark)
        decimal = values.respelt_by(mark) if type in NUMBERS else None
        return Column((name, *lists), type, decimal=decimal)


def decimal_mark(columns: dict[str, Evidence], path: str, semicolons: bool) -> str | None:
    """The mark that the numbers use, where they show it.

    Without semicolons between cells, 1.250 is an ordinary number and 4,27 may be a list.
    """
    certain = {mark for each in columns.values() if len(each.marks) == 1 for mark in each.marks}
    certain -= set() if semicolons else {"comma"}
    for name, evidence in columns.items():
        has_mark = set(evidence.example or "") & set(".," if semicolons else ",")
        if len(evidence.marks) == 2 and has_mark and len(certain) != 1:
            raise Error(
                f"{path}, column {name!r}: {evidence.example} could have a decimal mark or a "
                "thousands separator. Pass --decimal point or --decimal comma."
            )
    return "comma" if "comma" in certain else next(iter(certain), None)


def missing_as_null(column: Column) -> Callable[[pa.Array], pa.Array]:
    """For a column that is not text: trims its cells, and makes NULL of markers such as N/A."""
    markers = _MARKERS if column.dtype.startswith("float") else _MARKERS_AND_NAN
    return lambda cells: _without(markers, cells)


def list_cells(cells: pa.Array) -> pa.Array:
    """Among lists in brackets, a marker such as NA is NULL."""
    return _without(_MARKERS_AND_NAN, cells)


def _without(markers: pa.Array, cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    missing = pc.is_in(cells, markers)
    return pc.if_else(missing, None, cells) if missing.true_count else cells


def _all_match(texts: pa.Array, pattern: str) -> bool:
    if pattern == "whole":  # The common case, without compiling a regular expression.
        digits = pc.ascii_is_decimal(texts)
        if not digits.false_count:
            zeros = pc.starts_with(texts, "0").true_count
            return zeros == pc.equal(texts, "0").true_count
    return not number_text.matches(texts, _PATTERNS[pattern]).false_count

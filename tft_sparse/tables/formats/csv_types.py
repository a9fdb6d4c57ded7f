"""Tells from a CSV column's text whether it holds numbers, and with which decimal mark."""

import dataclasses

import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.errors import Error
from tft_sparse.schema.columns import UNKNOWN
from tft_sparse.tables.number_text import NOT_FINITE

_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "<NA>"])
_WHOLE = r"-?(0|[1-9]\d*)"  # A leading zero or plus marks a code, which stays text.


def _number(mark: str, group: str | None = None) -> str:
    whole = rf"({_WHOLE}|-?[1-9]\d?\d?({group}\d\d\d)+)" if group else _WHOLE
    return rf"({whole}({mark}\d*)?|-?{mark}\d+)([eE][+-]?\d\d?\d?)?|{NOT_FINITE}"


_PATTERNS = {
    "whole": _WHOLE,
    "bool": "(?i:true|false)",
    "plain": _number(r"\."),
    "point": _number(r"\.", ","),
    "comma": _number(",", r"\."),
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

    def add(self, cells: pa.Array) -> None:
        self.has_text |= cells.null_count < len(cells)
        for some in (cells[:16], cells):  # Text usually shows at once.
            if not self.fits or not len(texts := without_missing(some).drop_null()):
                continue
            if pc.max(pc.binary_length(texts)).as_py() >= 16:
                self.has_identifier |= (
                    pc.match_substring_regex(texts, r"^-?\d{16,}$").true_count > 0
                )
            if "whole" in self.fits and _all_match(texts, "whole"):
                self.fits.discard("bool")
                self.example = self.example or texts[0].as_py()
                try:
                    texts.cast(pa.int64())
                except pa.ArrowInvalid:
                    self.overflows = True
                continue
            texts = texts.unique()
            spoilt = pc.match_substring_regex(texts, f"^({_SPREADSHEET_MARKS})$")
            if not len(texts := texts.filter(pc.invert(spoilt))):
                continue
            self.fits = {name for name in self.fits if _all_match(texts, name)}
            marked = texts.filter(pc.match_substring_regex(texts, "[.,]"))
            self.example = (marked if len(marked) else texts)[0].as_py()

    @property
    def marks(self) -> set[str]:
        """The decimal marks with which the column reads as numbers, where the choice matters."""
        settled = self.example is None or "whole" in self.fits
        return set() if settled else self.fits & {"point", "comma"}

    def type(self, mark: str | None) -> str:
        if self.example is None:
            return "STRING" if self.has_text else UNKNOWN
        if "whole" in self.fits:
            return "STRING" if self.overflows else "INT64"
        if "bool" in self.fits:
            return "BOOL"
        if self.has_identifier:
            return "STRING"
        if mark in self.fits and not (mark == "point" and "plain" in self.fits):
            return "INT64" if f"whole by {mark}" in self.fits else "FLOAT64"
        return "FLOAT64" if "plain" in self.fits else "STRING"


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


def without_missing(cells: pa.Array) -> pa.Array:
    """The cells of a column that is not text: trimmed, and NULL for markers such as N/A."""
    cells = pc.utf8_trim_whitespace(cells)
    missing = pc.is_in(cells, _MISSING)
    return pc.if_else(missing, None, cells) if missing.true_count else cells


def with_decimal_point(cells: pa.Array, mark: str) -> pa.Array:
    """Respells the numbers that use this mark, dropping their thousands separators."""
    plain = pc.replace_substring(cells, "." if mark == "comma" else ",", "")
    plain = pc.replace_substring(plain, ",", ".")
    return pc.if_else(_matches(cells, mark), plain, cells)


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^({_PATTERNS[pattern]})$")


def _all_match(texts: pa.Array, pattern: str) -> bool:
    if pattern == "whole":  # The common case, without compiling a regular expression.
        digits = pc.ascii_is_decimal(texts)
        if not digits.false_count:
            zeros = pc.starts_with(texts, "0").true_count
            return zeros == pc.equal(texts, "0").true_count
    return not _matches(texts, pattern).false_count

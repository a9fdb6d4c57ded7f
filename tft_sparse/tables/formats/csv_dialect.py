"""How a CSV file sets its cells apart, and the records in a stretch of its text."""

import dataclasses
import functools
import re
from collections.abc import Iterator

from tft_sparse.errors import Error

_UNIT_SEPARATOR = b"\x1f"


class BadQuote(Error):
    """A quoted cell does not end as the dialect says it must."""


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
class Dialect:
    separator: str
    quote: str | None
    escape: str | None = None
    """Within quotes, it makes the next character plain. Spark uses a backslash."""

    @property
    def delimiter(self) -> bytes:
        """The one byte between cells in what `standard` gives."""
        return self.separator.encode() if len(self.separator) == 1 else _UNIT_SEPARATOR

    def well_quoted(self, text: bytes) -> int:
        """How far the text goes before a cell whose opening quote is not closed at its end."""
        if not self.quote or self.quote.encode() not in text:
            return len(text)
        return self._match(self._quoted(), text, bare_quotes=True)

    def is_one_record_a_line(self, text: bytes, *, starts_record: bool = True) -> bool:
        """Whether no cell spans lines. In text that may start within one, no quote may be bare."""
        if not self.quote or self.quote.encode() not in text:
            return True
        cell = self._quoted(without=r"\n")
        return self._match(cell, text, bare_quotes=starts_record) == len(text)

    def may_close_later(self, text: bytes) -> bool:
        """Whether the text is one quoted cell that has not ended yet."""
        return re.fullmatch(f"{self._quote}{self._inside()}".encode(), text) is not None

    def standard(self, text: bytes) -> bytes:
        """The text as Arrow's parser takes it: quotes doubled, and one byte between cells."""
        is_escaped = self.quote and self.escape and self.escape.encode() in text
        if len(self.separator) == 1 and not is_escaped:
            return text
        if len(self.separator) > 1 and _UNIT_SEPARATOR in text:
            raise ValueError("it holds the control character 0x1F")
        if not self.quote or self.quote.encode() not in text:
            return text.replace(self.separator.encode(), self.delimiter)
        pieces = re.split(f"({self._starts_cell}{self._quoted()})".encode(), text)
        pieces[::2] = [
            each.replace(self.separator.encode(), self.delimiter) for each in pieces[::2]
        ]
        if self.escape:
            escape, quote = self.escape.encode(), self.quote.encode()
            escaped = re.compile(re.escape(escape) + b"([%b])" % re.escape(escape + quote))
            pieces[1::2] = [
                escaped.sub(lambda found: found[1].replace(quote, quote * 2), each)
                for each in pieces[1::2]
            ]
        return b"".join(pieces)

    def records(self, text: str) -> Iterator[Record]:
        """Slower than Arrow's parser, but it knows each record's lines.

        The csv module would do, but for a limit on cells that only a global setting lifts.
        """
        line = first = 0
        cells: list[str] = []
        for found in self._cell_pattern.finditer(text):
            quoted, plain, end = found.groups()
            if not (found[0] or cells):
                return
            if quoted and self.quote:
                line += len(re.findall(r"\r\n?|\n", quoted))
                plain = quoted[1:-1].replace(self.quote * 2, self.quote) + plain
            cells.append(plain)
            if end != self.separator:
                line += 1
                yield Record(cells, first, line)
                first, cells = line, []

    @functools.cached_property
    def _cell_pattern(self) -> re.Pattern[str]:
        separator = re.escape(self.separator)
        quoted = f"{self._quote}{self._inside()}{self._quote}" if self.quote else "(?!)"
        plain = rf"(?:[^\r\n{re.escape(self.separator[0])}]++|(?!{separator})[^\r\n])*+"
        return re.compile(rf"({quoted})?({plain})({separator}|\r\n?|\n|\Z)")

    @property
    def _quote(self) -> str:
        return re.escape(self.quote or "")

    @property
    def _starts_cell(self) -> str:
        return rf"(?:(?<![^\r\n])|(?<={re.escape(self.separator)}))"

    def _inside(self, without: str = "") -> str:
        escape = re.escape(self.escape or "")
        escaped = rf"|{escape}[\s\S]" if escape else ""
        return f"(?:[^{self._quote}{escape}{without}]++|{self._quote * 2}{escaped})*+"

    def _quoted(self, without: str = "") -> str:
        ends_cell = rf"(?={re.escape(self.separator)}|[\r\n]|\Z)"
        return f"{self._quote}{self._inside(without)}{self._quote}{ends_cell}"

    def _match(self, cell: str, text: bytes, *, bare_quotes: bool) -> int:
        """With `bare_quotes`, a quote may stand within a cell, as in 3" disk."""
        bare = f"|(?!{self._starts_cell}){self._quote}" if bare_quotes else ""
        pattern = f"(?:[^{self._quote}]++|{self._starts_cell}{cell}{bare})*+"
        match = re.match(pattern.encode(), text)
        assert match
        return match.end()

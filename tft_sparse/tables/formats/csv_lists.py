"""Lists in CSV cells: `a|b`, or in brackets as Python, NumPy, DuckDB and JSON write them."""

import codecs
import dataclasses
import json
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.schema import limits
from tft_sparse.tables import number_text

_TOKEN = re.compile(
    r"""(?P<skip>\s+|,\s*dtype=[^)]*\)|,|(?:np\.\w+|array)\(|\))
    |(?P<open>\[)|(?P<close>\])
    |b?(?P<quoted>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
    |(?P<bare>[^][,'"(){}]++(?!\())
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    r"(?:\\u[0-9a-fA-F]{4})+|\\x[0-9a-fA-F]{2}|\\U[0-9a-fA-F]{8}|\\[bfnrt]|\\(.)", re.DOTALL
)
_NULLS = ("NULL", "None", "null", "<NA>")
_WORD = rf"(?:{number_text.ANY}|True|False|None|\.\.\.)"
_NUMPY_WORDS = re.compile(rf"{_WORD}(?:\s+{_WORD})*")
_AS_TEXT = "to read the cell as text, pass --list-separator none"


@dataclasses.dataclass(frozen=True)
class Lists:
    array: pa.Array
    """Lists of text, `depth` deep."""
    depth: int = 1
    quoted: bool = False
    """Whether an item was in quotes, and so is text whatever it spells."""
    faults: dict[int, str] = dataclasses.field(default_factory=dict)


def split(cells: pa.Array, separator: str) -> Lists:
    return Lists(pc.split_pattern(pc.if_else(pc.equal(cells, ""), None, cells), separator))


def in_brackets(cells: pa.Array) -> pa.Array:
    return pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]"))


def shows_a_list(cells: pa.Array) -> bool:
    """Whether one of these cells in brackets is more than a word, such as [deleted]."""
    pattern = r"""^\[(\]|\s*[-\d\['"]|(?i:true|false|null|none|nan)\b)|,"""
    return pc.match_substring_regex(cells, pattern).true_count > 0


def parse(
    cells: pa.Array, depth: int | None = None, *, are_text: bool, lone: bool = False
) -> Lists:
    """Cells in brackets. With `lone`, any other cell is a list of one."""
    if depth in (None, 1) and (quick := _flat(cells, are_text)):
        return quick
    rows: list[Any] = []
    depths: dict[int, int] = {}
    faults, quoted = {}, False
    for index, cell in enumerate(cells.to_pylist()):
        try:
            if not cell or (lone and not cell.startswith("[")):
                row, depths[index] = [cell] if cell else None, 1 if cell else 0
            else:
                row, depths[index] = _cell(cell, are_text)
                quoted |= "'" in cell or '"' in cell
        except ValueError as reason:
            row, faults[index] = None, str(reason)
        rows.append(row)
    depth = depth or max([1, *map(abs, depths.values())])
    for index, own in depths.items():
        if (own > 0 and own != depth) or -own > depth:
            rows[index], faults[index] = None, f"does not hold lists {depth} deep, as others do"
    kind = pa.string()
    for _ in range(depth):
        kind = pa.list_(kind)
    return Lists(pa.array(rows, kind), depth, quoted, faults)


def items(array: pa.Array) -> pa.Array:
    return items(array.flatten()) if isinstance(array, pa.ListArray) else array


def map_items(array: pa.Array, function: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Applies a function to the cells, or to the items of their lists."""
    if not isinstance(array, pa.ListArray):
        return function(array)
    values = map_items(array.values, function)
    return pa.ListArray.from_arrays(array.offsets, values, mask=array.is_null())


def _flat(cells: pa.Array, are_text: bool) -> Lists | None:
    """The usual cells, split by Arrow: plain numbers, or quoted texts with no escapes."""
    number = r"-?\d[-+\d.eE]*"
    forms = {"": rf"\s*{number}((,\s*|\s+){number})*\s*"} if not are_text else {}
    forms |= {
        quote: rf"{quote}[^{quote}\\]*{quote}(, {quote}[^{quote}\\]*{quote})*" for quote in "'\""
    }
    for quote, form in forms.items():
        if not number_text.matches(cells, rf"\[({form})?\]").false_count:
            inner = pc.utf8_slice_codeunits(cells, 1 + len(quote), -1 - len(quote))
            if quote:
                lists = pc.split_pattern(inner, f"{quote}, {quote}")
            else:
                spaced = pc.ascii_trim_whitespace(pc.replace_substring(inner, ",", " "))
                lists = pc.ascii_split_whitespace(spaced)
            empty = pc.equal(cells, "[]")
            lists = pc.if_else(empty, pa.scalar([], lists.type), lists)
            return Lists(lists, 1, bool(quote) and empty.false_count > 0)
    return None


def _cell(cell: str, are_text: bool) -> tuple[list[Any], int]:
    """The list, and how deep its items lie. With no items, minus the depth of its brackets."""
    if not cell.startswith("["):
        raise ValueError(
            "is not a list in brackets; name what is between its items, as in --list-separator '|'"
        )
    is_python = "'" in cell or '"' in cell
    stack: list[list[Any]] = [[]]
    levels, deepest = set(), 0
    for token in _TOKEN.finditer(cell):
        kind = token.lastgroup
        if kind == "open" and len(stack) < limits.MAX_NESTING:
            stack[-1].append(inner := [])  # type: ignore[var-annotated]
            stack.append(inner)
            deepest = max(deepest, len(stack) - 1)
        elif kind == "close" and len(stack) > 1:
            stack.pop()
        elif kind == "quoted":
            stack[-1].append(_ESCAPE.sub(_unescaped, token["quoted"][1:-1]))
            levels.add(len(stack) - 1)
        elif kind == "bare":
            words = _words(token[0].strip(), are_text, is_python)
            stack[-1] += words
            levels.update([len(stack) - 1] if any(words) else [])
        elif kind != "skip":
            raise ValueError(f"holds more than plain lists; save it as Parquet or, {_AS_TEXT}")
    if len(stack) > 1 or len(stack[0]) > 1 or levels - {deepest}:
        raise ValueError(f"is not one list with all its items equally deep; {_AS_TEXT}")
    return stack[0][0], deepest if levels else -deepest


def _words(bare: str, are_text: bool, beside_quotes: bool) -> list[str | None]:
    """NumPy puts spaces between items, and quotes its texts. DuckDB leaves `a b` unquoted."""
    is_numpy = (beside_quotes or not are_text) and _NUMPY_WORDS.fullmatch(bare)
    words = bare.split() if is_numpy else [bare]
    if is_numpy and "..." in words:
        raise ValueError("was shortened with '...' when it was saved, so items are lost")
    return [None if word in _NULLS else word for word in words]


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1] is not None:
        return escape[1]
    if escape[0][1] == "u":  # JSON spells some characters as two.
        return json.loads(f'"{escape[0]}"').encode(errors="replace").decode()
    return codecs.decode(escape[0], "unicode_escape")

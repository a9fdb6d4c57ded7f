"""The one grammar of numbers in text. Its patterns suit both Python's `re` and Arrow."""

import pyarrow as pa
import pyarrow.compute as pc

NOT_FINITE = r"[+-]?(?i:nan|inf|infinity)"
WHOLE = r"-?(0|[1-9]\d*)"
"""Without a leading zero or plus, which mark a code, such as a postcode or a phone number."""
_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}


def pattern(decimal: str | None = None, whole: str = WHOLE) -> str:
    """Matches a number. With a `decimal` mark named, the other mark may group its thousands."""
    mark, group = _MARKS[decimal or "point"]
    if decimal:
        whole = rf"({whole}|-?[1-9]\d?\d?({group}\d\d\d)+)"
    return rf"({whole}({mark}\d*)?|[+-]?{mark}\d+)([eE][+-]?\d{{1,4}})?|{NOT_FINITE}"


ANY = pattern(whole=r"[+-]?\d+")
"""A number in a column that is known to hold numbers."""


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^({pattern})$")


def with_decimal_point(texts: pa.Array, decimal: str) -> pa.Array:
    """Respells the numbers that use this mark, dropping their thousands separators."""
    texts = pc.ascii_trim_whitespace(texts.cast(pa.large_string(), safe=False))
    plain = pc.replace_substring(texts, "." if decimal == "comma" else ",", "")
    plain = pc.replace_substring(plain, ",", ".")
    return pc.if_else(matches(texts, pattern(decimal)), plain, texts)

"""What one piece of text means as a value of each type. Each parser raises ValueError."""

import base64
import contextlib
import datetime
import decimal
import math
import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.tables import number_text

_NUMBER = re.compile(number_text.ANY, re.ASCII)
_BOOLS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), 1),
    **dict.fromkeys(("false", "f", "no", "n", "0"), 0),
}
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_DAY = 86_400_000_000


class Explained(ValueError):
    """A failure with more to say than that the type is wrong. COLUMN stands for its name."""


def parse(text: str, type: str, date_order: str | None) -> int | float | bytes:
    """The value that a feature holds for `text` in a column of this type."""
    text = text.strip()
    if type in _PARSERS:
        return _PARSERS[type](text)
    if type == "TIME":
        return _time(text)
    moment = _moment(text, date_order)
    if type == "TIMESTAMP":
        return _microseconds(moment)
    if moment.utcoffset():
        raise Explained(f"has a time zone, which a {type} does not")
    if type == "DATE" and _microseconds(moment) % _DAY:
        raise Explained("has a time of day, which a DATE does not")
    return _microseconds(moment) // (_DAY if type == "DATE" else 1)


def cast(texts: pa.Array, type: str) -> pa.Array | None:
    """The values, if Arrow can parse them all and would give what `parse` gives."""
    with contextlib.suppress(pa.ArrowInvalid):
        texts = texts.cast(pa.large_string())
        if type == "INT64":
            if pc.ends_with(texts, ".0").true_count:  # As pandas writes integers beside a NULL.
                texts = pc.replace_substring_regex(texts, r"\.0$", "")
            is_decimal = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))  # Arrow takes hex too.
            return texts.cast(pa.int64()) if not is_decimal.false_count else None
        if type in ("FLOAT64", "NUMERIC"):
            numbers = texts.cast(pa.float64())
            return numbers if not pc.is_inf(numbers).true_count else None
        if type == "TIMESTAMP":
            texts = pc.replace_substring(texts, " UTC", "Z")
            with contextlib.suppress(pa.ArrowInvalid):
                return texts.cast(pa.timestamp("us", "UTC"))
        if type in ("TIMESTAMP", "DATETIME"):
            return texts.cast(pa.timestamp("us"))
        if type in ("DATE", "BOOL"):
            return texts.cast(pa.date32() if type == "DATE" else pa.bool_())
    return None


def look_like_base64(texts: pa.Array) -> bool:
    """Whether all are base64 and some are padded, as plain words are not."""
    texts, digit = texts.cast(pa.large_string()), "[A-Za-z0-9+/]"
    valid = number_text.matches(texts, f"({digit}{{4}})*({digit}{{2}}==|{digit}{{3}}=)?")
    return not valid.false_count and pc.ends_with(texts, "=").true_count > 0


def _number(text: str) -> decimal.Decimal:
    if re.fullmatch(r"-?[\d.]+,[\d.,]+", text):
        raise Explained("has a comma; for a CSV file, pass --decimal point or --decimal comma")
    if not _NUMBER.fullmatch(text):
        raise ValueError(text)
    return decimal.Decimal(text)


def _integer(text: str) -> int:
    number = _number(text)
    if not number.is_finite() or number != number.to_integral_value():
        raise ValueError(text)
    if not -(2**63) <= number < 2**63:
        raise Explained("is too large for int64; --type COLUMN=string keeps it")
    return int(number)


def _float(text: str) -> float:
    number = _number(text)
    if number.is_finite() and math.isinf(number):
        raise Explained("is too large for float64")
    return float(number)


def _bool(text: str) -> int:
    if text.lower() not in _BOOLS:
        raise ValueError(text)
    return _BOOLS[text.lower()]


def _bytes(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), altchars=b"-_", validate=True)
    except ValueError:
        raise Explained("is not base64, as BYTES in a text file must be") from None


_PARSERS: dict[str, Callable[[str], int | float | bytes]] = {
    "INT64": _integer,
    "FLOAT64": _float,
    "NUMERIC": _float,
    "BOOL": _bool,
    "BYTES": _bytes,
}


def _microseconds(moment: datetime.datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) // _MICROSECOND


def _time(text: str) -> int:
    if not re.fullmatch(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AaPp][Mm])?", text):
        raise ValueError(text)
    return _microseconds(_moment(f"1970-01-01 {text}", None))


def _moment(text: str, date_order: str | None) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        pass
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> datetime.tzinfo | None:
        if (name and offset is None) or re.search(r"(UTC|GMT)[+-]", text):
            raise Explained("has an unclear time zone; write it as an offset such as -05:00")
        return None if offset is None else datetime.timezone(datetime.timedelta(seconds=offset))

    def read(dayfirst: bool, default: datetime.datetime) -> datetime.datetime:
        try:
            return parser.parse(text, dayfirst=dayfirst, default=default, tzinfos=zone)
        except OverflowError:
            raise ValueError(text) from None

    # dateutil takes what is absent from the default, so two defaults show up a partial date.
    one, other = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3)
    moment = read(False, one)
    if moment != read(False, other):
        raise ValueError(text)
    if f"{moment.year:04}" not in text:
        raise Explained("needs a year of four digits")
    day_first = moment if re.match(r"\d{4}", text) else read(True, one)
    if day_first != moment and not date_order:
        raise Explained("could be day or month first; pass --date-order dmy or --date-order mdy")
    moment = day_first if date_order == "dmy" else moment
    # dateutil swaps day and month where that is the only way to get a date.
    numbers = re.match(r"(\d\d?)[./-](\d\d?)[./-]", text)
    if date_order and numbers and int(numbers[1 + date_order.index("m")]) != moment.month:
        raise Explained(f"does not fit --date-order {date_order}")
    return moment


def interval_text(months: int, days: int, nanoseconds: int) -> str:
    """An INTERVAL in ISO 8601, such as P1Y2M3DT4H5M6.5S; each part carries its own sign."""

    def signed(amount: int, sign_of: int) -> int:
        return -amount if sign_of < 0 else amount

    years, month = (signed(part, months) for part in divmod(abs(months), 12))
    minutes, rest = divmod(abs(nanoseconds), 60 * 10**9)
    hours, minute = (signed(part, nanoseconds) for part in divmod(minutes, 60))
    seconds = decimal.Decimal(signed(rest, nanoseconds)).scaleb(-9).normalize()
    return f"P{years}Y{month}M{days}DT{hours}H{minute}M{seconds:f}S"

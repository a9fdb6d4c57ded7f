"""The values by which events are grouped and ordered."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column
from tft_sparse.tables import values
from tft_sparse.tables.leaves import ArrowLeaves

_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d"
_OTHER_DATE = re.compile(
    r"""\d{1,2}[./-]\d{1,2}[./-]\d{4} | \d{1,2}/\d{1,2}/\d\d\b  # 31.01.2024, 1/31/24
    | \d{4}[./-](\d[./-]\d | \d\d[./-]\d\b)                     # 2024-1-31
    | \d{1,2}[ /-][A-Za-z]{3,9}[ /-]\d\d                        # 31 Jan 2024
    | [A-Za-z]{3,9}[ ]\d{1,2},?[ ]\d{4}                        # Jan 31, 2024
    | (Mon|Tue|Wed|Thu|Fri|Sat|Sun),?[ ].*\d{4}                 # Wed, 31 Jan 2024
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"-?\d+(?=(?:\.\d*)?$)")


def value_of(rows: pa.RecordBatch, column: Column) -> pa.Array:
    """The column's one value in each row, with its fill in place of NULL."""
    leaf = ArrowLeaves(rows.select([column.path[0]])).at(column.path)
    value = leaf.values
    if leaf.offsets:  # In a tf.Example, a value is a list of one.
        value = value.take(pa.array(leaf.offsets[0][:-1], mask=np.diff(leaf.offsets[0]) != 1))
    if value.null_count and (fill := values.fill_value(column)) is not None:
        if pa.types.is_temporal(value.type):
            units = {"DATE": pa.date32(), "TIME": pa.time64("us")}
            fill = pa.scalar(fill.as_py(), units.get(column.type, pa.timestamp("us")))
        value = value.fill_null(fill.cast(value.type))
    return value


def order_of(rows: pa.RecordBatch, column: Column) -> list[pa.Array]:
    """The keys that put rows in the column's order."""
    value = value_of(rows, column)
    if column.type != "STRING":
        return [value]
    # Times in CSV and JSON are text, whose bytes mislead once an offset or a fraction varies.
    times = pc.if_else(pc.match_substring_regex(value, _ISO_TIME), value, None)
    instants, _ = values.from_arrow(times, Column(column.path, "TIMESTAMP"), values.Rules())
    return [instants.cast(pa.int64()).fill_null(-(2**63)), value]


def refuse_misordered_text(texts: pa.Array, name: str) -> None:
    """Other text sorts by its bytes, which put "10" before "9" and 02/01/2024 before 03/12/2023."""
    sample = [text or "" for text in texts[:: len(texts) // 100 + 1].to_pylist()]
    if date := next(filter(_OTHER_DATE.match, sample), None):
        raise Error(
            f"--order-by: {name!r} is text such as {date!r}, which does not sort by time. "
            "Make it a date or a timestamp with --schema or --query."
        )
    numbers = [_NUMBER.match(text) for text in sample if text]
    if all(numbers) and len({len(number[0]) for number in numbers if number}) > 1:
        raise Error(
            f"--order-by: {name!r} holds numbers as text, where 10 sorts before 9. "
            f"Pass --type {name}=int64, or float64."
        )

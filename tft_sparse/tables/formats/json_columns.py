"""JSON Lines as Arrow columns.

Arrow parses a block of lines against the expected types. It never infers, as it would turn text
into timestamps and large integers into floats.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tft_sparse.schema import limits
from tft_sparse.schema.columns import NUMBERS, Column, Path
from tft_sparse.tables import floats
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.formats import lines
from tft_sparse.tables.inference import LIST, RECORD, TypeCounts

_UNQUOTED = {
    "INT64": pa.int64(),
    "FLOAT64": pa.float64(),
    "NUMERIC": pa.float64(),
    "BOOL": pa.bool_(),
}
_KINDS = {pa.int64(): "INT64", pa.float64(): "FLOAT64", pa.bool_(): "BOOL", pa.string(): "STRING"}


def arrow_type(kind: str) -> pa.DataType:
    return _UNQUOTED.get(kind, pa.string())


def expected_schema(columns: Sequence[Column], sample: TypeCounts) -> pa.Schema:
    """How the columns are spelt, going by some rows: BigQuery, for one, quotes its integers."""
    types = {}
    for column in columns:
        path = column.path
        if column.loose and path[-1] is None and sample.kind(path[:-1]) != LIST:
            path = path[:-1]
        types[path] = arrow_type("STRING" if sample.kind(path) == "STRING" else column.type)
    return schema_of(types)


def schema_of(types: Mapping[Path, pa.DataType]) -> pa.Schema:
    def nest(leaves: Iterable[tuple[Path, pa.DataType]]) -> pa.DataType:
        steps: dict[str | None, list[tuple[Path, pa.DataType]]] = {}
        for path, kind in leaves:
            if not path:
                return kind
            steps.setdefault(path[0], []).append((path[1:], kind))
        if None in steps:
            return pa.list_(nest(steps[None]))
        return pa.struct([(name, nest(below)) for name, below in steps.items()])

    return pa.schema(list(nest(types.items())))


def narrowed(block: lines.TextBlock, width: int) -> Iterator[lines.TextBlock]:
    """Cuts a block in which short rows would be filled out with a great many NULLs."""
    text = block.text
    if width < 64 or lines.line_ends(text) * width <= limits.BLOCK_CELLS:
        yield block
        return
    rows, step = text.split(b"\n"), limits.BLOCK_CELLS // width

    def number(offset: int) -> int:
        return block.first_line() + offset

    for start in range(0, len(rows), step):
        yield lines.TextBlock(
            b"\n".join(rows[start : start + step]), functools.partial(number, start)
        )


def parse(text: bytes, schema: pa.Schema, unexpected: str) -> pa.RecordBatch | None:
    """The text as Arrow reads it, provided that it has one object to a line and all fit."""
    if not re.match(rb"\s*\{", text) or not schema.names:
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior=unexpected),
        )
        table.validate()
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count(b"\n{") + text.startswith(b"{"):
        return None
    rows = table.combine_chunks().to_batches()[0]
    # A huge float may be an integer, or have overflowed.
    return None if any(map(_has_huge_float, rows.columns)) else rows


def numbered(rows: pa.RecordBatch, block: lines.TextBlock, path: str) -> SourceRows:
    """What `parse` gave for this block, with each row's line."""

    @functools.cache
    def offsets() -> list[int]:
        return [at for at, line in enumerate(block.text.split(b"\n")) if line.startswith(b"{")]

    return SourceRows(rows, path, lambda index: block.first_line() + offsets()[index])


def _has_huge_float(array: pa.Array) -> bool:
    if isinstance(array, pa.StructArray):
        return any(map(_has_huge_float, array.flatten()))
    if isinstance(array, pa.ListArray):
        return _has_huge_float(array.values)
    is_float = isinstance(array, pa.DoubleArray)
    return (
        is_float and pc.greater_equal(pc.abs(array), float(limits.EXACT_IN_FLOAT64)).true_count > 0
    )


def count_types(type_counts: TypeCounts, array: pa.Array, path: Path) -> None:
    if isinstance(array, pa.StructArray):
        kind = RECORD
        for field, child in zip(array.type, array.flatten(), strict=True):
            count_types(type_counts, child, (*path, field.name))
    elif isinstance(array, pa.ListArray):
        kind = LIST
        count_types(type_counts, array.flatten(), (*path, None))
    else:
        kind = _KINDS[array.type]
        if kind in NUMBERS and path not in type_counts.large and floats.reaches(array):
            type_counts.large.add(path)
    if array.null_count < len(array):
        type_counts.counts[path][kind] += len(array) - array.null_count

"""Columns kept in folder names, such as `country=DE/`, as partitioned tables are written."""

import dataclasses
import re
import urllib.parse
from collections.abc import Mapping, Sequence

import pyarrow as pa

from tft_sparse.schema.columns import Column
from tft_sparse.tables.conversion import SourceRows

_NULL = "__HIVE_DEFAULT_PARTITION__"


def values_of(path: str, root: str) -> dict[str, str | None]:
    """What the folders between `root` and the file say."""
    pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", path.removeprefix(root))
    unquote = urllib.parse.unquote
    return {unquote(key): None if text == _NULL else unquote(text) for key, text in pairs}


def columns_of(paths: Sequence[str], root: str) -> list[Column]:
    types: dict[str, str] = {}
    for path in paths:
        for name, text in values_of(path, root).items():
            whole = text is None or re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text)
            types[name] = types.get(name, "INT64") if whole else "STRING"
    return [Column((name,), type) for name, type in types.items()]


def add(
    block: SourceRows, values: Mapping[str, str | None], columns: Sequence[Column]
) -> SourceRows:
    """The block with the folders' values in the columns for which it has none."""
    rows = block.rows
    for column in columns if values else ():
        if (text := values.get(column.name)) is None:
            continue
        is_number = column.type == "INT64" and re.fullmatch(r"-?[0-9]{1,18}", text)
        name, value = column.name, int(text) if is_number else text
        if not isinstance(rows, pa.RecordBatch):
            rows = [{name: value, **row} for row in rows]
        elif name not in rows.schema.names:
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
        elif rows[name].null_count == len(rows):
            index = rows.schema.get_field_index(name)
            rows = rows.set_column(index, name, pa.repeat(value, len(rows)))
    return dataclasses.replace(block, rows=rows)

"""Columns kept in folder names, such as `country=DE/`, as partitioned tables are written."""

import dataclasses
import re
import urllib.parse
from collections.abc import Mapping, Sequence

import pyarrow as pa

from tft_sparse.schema.columns import Column
from tft_sparse.tables import number_text
from tft_sparse.tables.batches import SourceRows

_NULL = "__HIVE_DEFAULT_PARTITION__"


def values_of(path: str, root: str) -> dict[str, str | None]:
    """What the folders between `root` and the file say."""
    pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", path.removeprefix(root))
    unquote = urllib.parse.unquote
    return {unquote(key): None if text == _NULL else unquote(text) for key, text in pairs}


def columns_of(
    paths: Sequence[str], root: str, typed: Sequence[Column], declared: Sequence[Column]
) -> list[Column]:
    """The columns in the folders below `root`. Above it, only those that are known to be columns.

    `typed` are those whose types a table's log gives.
    """
    known = {column.name for column in (*typed, *declared)}
    types: dict[str, str] = {}
    for folder in dict.fromkeys(path.rpartition("/")[0] + "/" for path in paths):
        below = values_of(folder, root)
        for name, text in values_of(folder, "").items():
            if name in known or (name in below and folder.startswith(root)):
                whole = text is None or _is_integer(text)
                types[name] = types.get(name, "INT64") if whole else "STRING"
    columns = {name: Column((name,), type) for name, type in types.items()}
    columns |= {each.name: dataclasses.replace(each, converts=True) for each in typed}
    return list(columns.values())


def _is_integer(text: str) -> bool:
    return bool(re.fullmatch(number_text.WHOLE, text, re.ASCII)) and len(text.lstrip("-")) <= 18


def add(
    block: SourceRows, values: Mapping[str, str | None], columns: Sequence[Column]
) -> SourceRows:
    """The block with the folders' values in the columns for which it has none."""
    rows = block.rows
    for column in columns:
        if (text := values.get(column.name)) is None:
            continue
        is_number = column.type == "INT64" and _is_integer(text)
        name, value = column.name, int(text) if is_number else text
        if not isinstance(rows, pa.RecordBatch):
            rows = [{name: value, **row} for row in rows]
        elif name not in rows.schema.names:
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
        elif rows[name].null_count == len(rows):
            index = rows.schema.get_field_index(name)
            rows = rows.set_column(index, name, pa.repeat(value, len(rows)))
    return dataclasses.replace(block, rows=rows)

"""Keys that a schema lacks. As in a BigQuery load they are mistakes, often of spelling."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from tft_sparse.schema.columns import Column, record_names
from tft_sparse.schema.json_values import as_json
from tft_sparse.tables.batches import RejectedRow, SourceRows
from tft_sparse.tables.options import ReadOptions


def closed_schema(
    options: ReadOptions, declared: Sequence[Column] | None
) -> Sequence[Column] | None:
    """The only columns that a row may have; None if it may have any."""
    return declared if options.schema and not options.columns else None


def without_unknown_keys(block: SourceRows, columns: Sequence[Column] | None) -> SourceRows:
    """Sets aside the rows that have a key which none of `columns` accounts for."""
    if columns is None:
        return block
    leaves = {column.name for column in columns}
    records = record_names(leaves)

    def unknown_keys(value: Any, prefix: str) -> Iterator[str]:
        if isinstance(value, list):
            for item in value:
                yield from unknown_keys(item, prefix)
        elif isinstance(value, dict):
            for key, item in value.items():
                if (name := prefix + key) in records:
                    yield from unknown_keys(item, f"{name}.")
                elif name not in leaves:
                    yield name

    reason = "is not in the schema; add it there, or choose the columns to read with --columns"
    kept, rejected = [], list(block.unreadable)
    for index, row in enumerate(block.rows):
        if (name := next(unknown_keys(row, ""), None)) is None:
            kept.append(index)
        else:
            rejected.append(
                RejectedRow(block.file, block.row_number(index), name, reason, as_json(row))
            )
    return dataclasses.replace(
        block,
        rows=[block.rows[index] for index in kept],
        row_number=lambda index: block.row_number(kept[index]),
        unreadable=rejected,
    )

"""What every step is: rows in their source's own Arrow types, made from an earlier step's rows.

Features are made only after the last step. Until then records stay nested, NULLs stay NULL and no
number is rounded, so SQL and sorting see the values that the input holds.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tft_sparse.schema.columns import Column
from tft_sparse.tables.batches import RejectedRow, SourceRows
from tft_sparse.tables.conversion import kept_mask, rejected_rows
from tft_sparse.tables.table import Table

Counts = collections.Counter[str]
"""Rows so far, under `read`, `rejected`, `filtered`, `groups` and `examples`."""
Faults = dict[int, tuple[Any, str]]
"""The column at fault, or None, and the reason, by a row's index."""

SPLIT = "\0split"
"""The column in which a step gives the index of each row's split. No input has such a name."""


class Step:
    """Works on one block of its parent's rows at a time. It is pickled for workers."""

    def __init__(self, parent: "Step") -> None:
        self.parent = parent
        self.columns: dict[str, Column] = parent.columns

    def needs(self, names: Sequence[str]) -> list[str]:
        """The parent's columns from which this step makes these."""
        return list(names)

    def apply(self, block: SourceRows, counts: Counts) -> Iterator[SourceRows]:
        yield block

    def sources(self, names: Sequence[str]) -> list[str]:
        """The table's columns from which all steps so far make these."""
        return self.parent.sources(self.needs(names))

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return self.parent.schema(self.needs(names))

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        return self.parent.plan(self.needs(names), workers)

    def read(self, part: Any, names: Sequence[str], counts: Counts) -> Iterator[SourceRows]:
        """The part's rows, holding at least these columns. Bad rows are in `unreadable`."""
        for block in self.parent.read(part, self.needs(names), counts):
            yield from self.apply(block, counts)


class Read(Step):
    """The first step: a table's own rows."""

    def __init__(self, table: Table, rejected: Sequence[RejectedRow] = ()) -> None:
        """`rejected` are rows that were set aside before this table was made."""
        self.table, self.columns, self._rejected = table, table.columns, rejected

    def sources(self, names: Sequence[str]) -> list[str]:
        wanted = set(names)
        # In one order for every caller, and never none, as rows must still be counted.
        return [name for name in self.columns if name in wanted] or list(self.columns)[:1]

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return self.table.source_schema(self.sources(names))

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        return list(enumerate(self.table.plan(self.sources(names), workers)))

    def read(self, part: Any, names: Sequence[str], counts: Counts) -> Iterator[SourceRows]:
        place, piece = part
        blocks = self.table.read_source(piece, self.sources(names))
        if place == 0 and self._rejected:
            blocks = itertools.chain([only_bad(self.schema(names), self._rejected)], blocks)
        for block in blocks:
            counts.update(read=len(block.rows) + len(block.unreadable))
            counts.update(rejected=len(block.unreadable))
            yield block


def only_bad(schema: pa.Schema, rejected: Sequence[RejectedRow]) -> SourceRows:
    return SourceRows(empty_batch(schema), "", int, rejected)


def without(block: SourceRows, faults: Faults) -> SourceRows:
    """The block with these rows set aside as bad."""
    if not faults:
        return block
    rest = block.taken(np.flatnonzero(kept_mask(block, faults)))
    return dataclasses.replace(rest, unreadable=rejected_rows(block, faults))


def batch_of(block: SourceRows) -> pa.RecordBatch:
    """Steps see Arrow rows only."""
    return block.rows


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], schema)

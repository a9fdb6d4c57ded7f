"""Rows that a step has written below the run's scratch folder, for every later pass to read."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.tables.batches import RejectedRow, SourceRows, numbered_from
from tft_sparse.tables.steps.step import Counts, Step, only_bad
from tft_sparse.tables.table import part_count

MADE_ROWS = "the examples"
"""What messages call rows that are in no file of the user's."""

Piece = tuple[str, int, int]
"""A file's path, bytes and rows."""


def write(batches: Iterable[pa.RecordBatch], folder: str) -> list[Piece]:
    """In files small enough to be shared evenly among workers."""
    pieces: list[Piece] = []
    batches = iter(batches)
    for first in batches:
        path, size, rows = files.join(folder, f"{len(pieces)}.arrows"), 0, 0
        with files.open_write(path) as stream, pa.ipc.new_stream(stream, first.schema) as writer:
            for batch in itertools.chain([first], batches):
                writer.write_batch(batch)
                size, rows = size + batch.nbytes, rows + len(batch)
                if size >= limits.PART_BYTES // 4:
                    break
        pieces.append((path, size, rows))
    return pieces


class Staged(Step):
    """Its first part also gives the counts and the bad rows of the steps that came before."""

    def __init__(
        self,
        columns: dict[str, Column],
        schema: pa.Schema,
        pieces: Sequence[Piece],
        counts: dict[str, int],
        rejected: str,
    ) -> None:
        self.columns, self._schema = columns, schema
        self._pieces, self._counts, self._rejected = pieces, counts, rejected

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return self._schema

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        total = sum(size for _, size, _ in self._pieces)
        count = part_count(total, workers)
        parts: dict[int, list[tuple[str, int, int]]] = {0: []}
        start, first_row = 0, 1
        for path, size, rows in self._pieces:
            parts.setdefault(start * count // max(total, 1), []).append((path, first_row, rows))
            start, first_row = start + size, first_row + rows
        return list(parts.items())

    def read(self, part: Any, names: Sequence[str], counts: Counts) -> Iterator[SourceRows]:
        place, pieces = part
        if place == 0:
            counts.update(self._counts)
            rejected = [RejectedRow(**row) for row in json.loads(files.read(self._rejected))]
            yield only_bad(self._schema, rejected)
        for path, first_row, rows in pieces:
            row = first_row
            with files.open_read(path) as stream:
                for batch in pa.ipc.open_stream(stream):
                    yield SourceRows(batch, MADE_ROWS, numbered_from(row))
                    row += len(batch)
            if row - first_row != rows:
                raise Error(f"{path} was cut short during the run. Run the job again.")

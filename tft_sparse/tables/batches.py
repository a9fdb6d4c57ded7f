"""Rows on their way: as the source gives them, as features, and set aside."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tft_sparse.schema import limits
from tft_sparse.schema.arrow_compat import concat_batches

# A batch is passed on once it is this full, and cut when it is fuller than that.
_FULL_ENOUGH, _TOO_FULL = 0.9, 1.25


@dataclasses.dataclass(frozen=True)
class RejectedRow:
    file: str
    row: int
    """Counted from 1 within the file, as the user would count it."""
    column: str | None
    reason: str
    content: Any
    """The row as read, in a form that `json.dumps` takes. It holds no column that is left out."""

    @property
    def complaint(self) -> str:
        column = "" if self.column is None else f", column {self.column!r}"
        return f"{self.file}, row {self.row}{column}: {self.reason}."


@dataclasses.dataclass(frozen=True)
class SourceRows:
    """A block: consecutive rows as their source gives them."""

    rows: pa.RecordBatch | Sequence[Mapping[str, Any]]
    file: str
    row_number: Callable[[int], int]
    """The user's number for the row at an index. It may be slow: only bad rows need it."""
    unreadable: Sequence[RejectedRow] = ()

    def taken(self, indices: np.ndarray) -> "SourceRows":
        """Of a block of Arrow rows, those at these rising indices. They keep their numbers."""
        if len(indices) == len(self.rows):
            return self
        return dataclasses.replace(
            self,
            rows=pa.RecordBatch.take(self.rows, indices),
            row_number=lambda index: self.row_number(int(indices[index])),
        )

    def without(self, dropped: np.ndarray) -> "SourceRows":
        return self.taken(np.flatnonzero(~dropped))

    def cut(self, size: int) -> Iterator["SourceRows"]:
        """Blocks of at most this many rows."""
        if len(self.rows) <= size:
            yield self
            return

        def block(start: int) -> SourceRows:
            return SourceRows(
                self.rows[start : start + size],
                self.file,
                lambda index: self.row_number(start + index),
                () if start else self.unreadable,
            )

        yield from map(block, range(0, len(self.rows), size))


def numbered_from(first: int) -> Callable[[int], int]:
    """The `row_number` of a block in which no row is skipped."""
    return lambda index: first + index


@dataclasses.dataclass(frozen=True)
class FeatureRows:
    """Consecutive rows of a table.

    Each column has its feature's `arrow_type`, no NULL at any level, and is compact at every
    level: offsets start at 0 and no value is hidden behind a slice.
    """

    batch: pa.RecordBatch
    rejected: tuple[RejectedRow, ...] = ()


def even(chunks: Iterable[FeatureRows]) -> Iterator[FeatureRows]:
    """Joins small batches and cuts large ones."""
    batches: list[pa.RecordBatch] = []
    rejected: list[RejectedRow] = []
    load = 0.0

    def flush() -> FeatureRows:
        joined = FeatureRows(
            batches[0] if len(batches) == 1 else concat_batches(batches), tuple(rejected)
        )
        batches.clear()
        rejected.clear()
        return joined

    for chunk in chunks:
        rejected.extend(chunk.rejected)
        for batch, fullness in _cut(chunk.batch):
            if batches and load + fullness > _TOO_FULL:
                yield flush()
            load = fullness + (load if batches else 0)
            batches.append(batch)
            if load >= _FULL_ENOUGH:
                yield flush()
    if rejected or any(len(batch) for batch in batches):
        yield flush()


def _cut(batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, float]]:
    """Pieces of the batch, each with the share of a full batch that it takes."""
    size = batch.get_total_buffer_size()
    fullness = max(len(batch) / limits.BATCH_ROWS, size / limits.batch_bytes(batch.num_columns))
    if fullness <= _TOO_FULL or len(batch) == 1:
        yield batch, fullness
        return
    step = math.ceil(len(batch) / math.ceil(fullness))
    for start in range(0, len(batch), step):
        yield from _cut(concat_batches([batch.slice(start, step)]))

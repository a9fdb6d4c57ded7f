"""--where and --limit."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.steps import sql
from tft_sparse.tables.steps.step import Counts, Step, batch_of


class Filter(Step):
    """The rows for which a condition is true, up to a limit. Either may be None."""

    def __init__(self, parent: Step, where: sql.Expression | None, limit: int | None) -> None:
        super().__init__(parent)
        self._where, self._limit = where, limit
        self._tested = where.bind(parent) if where else []

    def needs(self, names: Sequence[str]) -> list[str]:
        return [*names, *self._tested]

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        """With a limit, one part goes through all of the parent's in order."""
        return [super().plan(names, 1)] if self._limit else super().plan(names, workers)

    def read(self, part: Any, names: Sequence[str], counts: Counts) -> Iterator[SourceRows]:
        left = self._limit
        for piece in part if self._limit else [part]:
            # The parent would also count what lies past the limit in its last block.
            for block in self.parent.read(piece, self.needs(names), Counts()):
                rows = batch_of(block)
                seen, passing = len(rows), np.arange(len(rows))
                if self._where and seen:
                    passing = pc.indices_nonzero(self._where(rows)).to_numpy()
                if left is not None and (left := left - len(passing)) <= 0:
                    passing = passing[: len(passing) + left]
                    seen = int(passing[-1]) + 1
                    last = block.row_number(seen - 1) if block.unreadable else 0
                    earlier = [row for row in block.unreadable if row.row < last]
                    block = dataclasses.replace(block, unreadable=earlier)
                bad = len(block.unreadable)
                counts.update(read=seen + bad, rejected=bad, filtered=seen - len(passing))
                yield block.taken(passing)
                if left is not None and left <= 0:
                    return

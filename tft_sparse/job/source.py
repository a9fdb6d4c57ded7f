"""One pass over the input: its parts spread over workers, and their batches by split."""

import concurrent.futures
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from tft_sparse.engines import progress
from tft_sparse.job.splits import Splits
from tft_sparse.tables.batches import FeatureRows
from tft_sparse.tables.table import Table


@dataclasses.dataclass(frozen=True)
class Part:
    place: int
    """In input order."""
    count: int
    """Of parts in the pass."""
    columns: list[str]
    piece: Any


@dataclasses.dataclass(frozen=True)
class Source:
    table: Table
    splits: Splits
    workers: int
    run: str = ""
    """The run's scratch folder, under which the launcher follows progress."""

    def parts(self, needed: Sequence[str]) -> Iterator[Part]:
        features = self.table.features
        wanted = {*needed, *self.splits.columns(features)}
        # Even a pass that needs no values must count the rows.
        columns = [name for name in features if name in wanted] or list(features)[:1]
        pieces = self.table.plan(columns, self.workers)
        for place, piece in enumerate(pieces):
            yield Part(place, len(pieces), columns, piece)

    def spare_threads(self, part: Part) -> int:
        """How many cores would idle for each part, as when one file cannot be divided."""
        return min(self.workers // part.count, 4) - 1

    def chunks(self, part: Part, step: str) -> Iterator[FeatureRows]:
        chunks = self.table.read(part.piece, part.columns)
        for chunk in _read_ahead(chunks) if self.spare_threads(part) > 0 else chunks:
            progress.advance(self.run, step, len(chunk.batch) + len(chunk.rejected))
            yield chunk

    def by_split(self, batch: pa.RecordBatch) -> Iterator[tuple[str, pa.RecordBatch]]:
        if columns := self.splits.columns(self.table.features):
            from tft_sparse.job.splitting import split_places  # It needs TensorFlow.

            places = split_places(batch, columns, self.splits.shares, self.splits.key is not None)
            for place, name in enumerate(self.splits.names):
                if (mask := places == place).any():
                    yield name, batch.filter(mask)
        elif len(batch):
            yield self.splits.names[0], batch


def _read_ahead(chunks: Iterator[FeatureRows]) -> Iterator[FeatureRows]:
    with concurrent.futures.ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, chunks, None)
        while (chunk := upcoming.result()) is not None:
            upcoming = reader.submit(next, chunks, None)
            yield chunk

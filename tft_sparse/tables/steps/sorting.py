"""Steps that rearrange all rows, by a partitioned sort into staged files.

The map deals each row to a partition by a hash of its key, and the engine's shuffle brings a
partition together. The merge sorts it and writes Arrow files below the run's scratch folder,
which later passes read.
"""

import dataclasses
import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tft_sparse.engines import progress
from tft_sparse.engines.passes import Earlier, Engine, Pass
from tft_sparse.errors import Error
from tft_sparse.schema.arrow_compat import concat_batches
from tft_sparse.storage import files
from tft_sparse.tables.batches import RejectedRow
from tft_sparse.tables.steps import ordering, sql, staged
from tft_sparse.tables.steps.step import Counts, Step, batch_of
from tft_sparse.tables.table import check_bad_rows

_PLANNED_WORKERS = 8
"""Fixed, so that a row has the same position on every machine. Large inputs get more parts."""
_PARTITIONS_PER_PART = 4
_MOST_PARTITIONS = 4096
_DEALT_BYTES = 32 << 20
"""How much a worker gathers before it deals rows out, so that no partition's piece is tiny."""
_ACCOUNTS = 1 << 30
"""The key under which each part's counts and bad rows go."""


class Sort(Step):
    """Rows in an order that depends on their values alone. Subclasses sort by keys of their own."""

    name = "sorting"

    def __init__(self, parent: Step, has_order: bool = False) -> None:
        """Ties keep the parent's order if it `has_order`, and else go by their values."""
        super().__init__(parent)
        self.has_order = has_order

    def keys(self, batch: pa.RecordBatch, positions: np.ndarray) -> list[pa.Array]:
        """What to sort by first. Rows with equal keys are in one partition.

        `positions` rise through the parent's rows, and have gaps.
        """
        return [batch.to_struct_array()]

    def order(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """What to sort rows with equal keys by."""
        return []

    def arranged(
        self, batches: Iterator[pa.RecordBatch], counts: Counts
    ) -> Iterator[pa.RecordBatch]:
        """The step's rows, from one partition's in order."""
        return batches

    def run(self, names: Sequence[str], engine: Engine, scratch: str, max_bad_rows: int) -> Step:
        """Does the work, and gives the step that reads its result."""
        result = engine.run([_SortPass(self, list(names), scratch, max_bad_rows)], scratch)
        return staged.Staged(self.columns, self.schema(names), **result)


@dataclasses.dataclass(frozen=True)
class _Part:
    place: int
    partitions: int
    piece: Any


class _SortPass(Pass):
    def __init__(self, step: Sort, names: list[str], scratch: str, max_bad_rows: int) -> None:
        self.name, self._step, self._names = step.name, step, names
        self._scratch, self._max_bad_rows = scratch, max_bad_rows

    def plan(self, earlier: Earlier) -> list[_Part]:
        pieces = self._step.plan(self._names, _PLANNED_WORKERS)
        count = min(len(pieces) * _PARTITIONS_PER_PART, _MOST_PARTITIONS) if pieces[1:] else 1
        return [_Part(place, count, piece) for place, piece in enumerate(pieces)]

    def map(self, part: _Part, earlier: Earlier) -> Iterator[tuple[int, Any]]:
        counts, held, size = Counts(), [], 0
        rejected: list[RejectedRow] = []
        for block in self._step.read(part.piece, self._names, counts):
            rejected += block.unreadable
            check_bad_rows(len(rejected), rejected, self._max_bad_rows)
            rows = batch_of(block)
            progress.advance(self._scratch, self.name, len(rows))
            positions = np.arange(len(rows)) + (part.place << 40) + counts["dealt"]
            counts.update(dealt=len(rows))
            if len(rows):
                held.append(rows.add_column(0, "", pa.array(positions)))
                size += held[-1].nbytes
            if size >= _DEALT_BYTES:
                yield from self._dealt(concat_batches(held), part.partitions)
                held, size = [], 0
        if held:
            yield from self._dealt(concat_batches(held), part.partitions)
        yield _ACCOUNTS, (part.place, counts, rejected)

    def _keyed(self, numbered: pa.RecordBatch) -> ordering.Keyed:
        """Takes rows with their positions as a first column. The last key settles ties."""
        positions, rows = numbered.column(0), numbered.remove_column(0)
        last = positions if self._step.has_order else rows.to_struct_array()
        return [*self._step.keys(rows, positions.to_numpy()), *self._step.order(rows), last], rows

    def _partitions(self, numbered: pa.RecordBatch, count: int) -> np.ndarray:
        if count == 1:
            return np.zeros(len(numbered), np.uint16)
        keys = self._step.keys(numbered.remove_column(0), numbered.column(0).to_numpy())
        named = {f"k{at}": key for at, key in enumerate(keys)}
        hashed = f"(hash({', '.join(named)}) % {count})::USMALLINT"
        with sql.connect() as connection:
            numbers = connection.from_arrow(pa.table(named)).project(hashed).to_arrow_table()
        return numbers.column(0).to_numpy()

    def _dealt(self, numbered: pa.RecordBatch, partitions: int) -> Iterator[tuple[int, bytes]]:
        numbers = self._partitions(numbered, partitions)
        order = np.argsort(numbers, kind="stable")
        for number, rows in enumerate(np.split(order, np.cumsum(np.bincount(numbers))[:-1])):
            if len(rows):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, numbered.schema) as writer:
                    writer.write_batch(ordering.taken(numbered, rows))
                yield number, sink.getvalue().to_pybytes()

    def merge(self, key: int, values: Iterable[Any]) -> dict[str, Any]:
        folder = files.join(self._scratch, "steps", uuid.uuid4().hex)
        if key == _ACCOUNTS:
            return self._accounts(values, folder)
        counts = Counts()
        batches = self._step.arranged(self._sorted(values, counts), counts)
        return {"pieces": staged.write(batches, folder), "counts": counts}

    def _sorted(self, pieces: Iterable[bytes], counts: Counts) -> Iterator[pa.RecordBatch]:
        keyed = (self._keyed(pa.ipc.open_stream(piece).read_next_batch()) for piece in pieces)
        for batch in ordering.in_order(keyed, self._scratch):
            progress.advance(self._scratch, self.name, 0)  # It raises once the run has stopped.
            counts.update(sorted=len(batch))
            yield batch

    def _accounts(self, parts: Iterable[Any], folder: str) -> dict[str, Any]:
        counts = Counts()
        rejected: list[RejectedRow] = []
        for _, (some, rows) in sorted({place: rest for place, *rest in parts}.items()):
            counts.update(some)
            rejected += rows
            check_bad_rows(len(rejected), rejected, self._max_bad_rows)
        path = files.join(folder, "rejected.json")
        files.write(path, json.dumps(list(map(dataclasses.asdict, rejected))).encode())
        return {"pieces": [], "counts": counts, "rejected": path}

    def finish(self, merged: Iterable[tuple[int, Any]], earlier: Earlier) -> dict[str, Any]:
        results = [result for _, result in sorted(merged, key=lambda pair: pair[0])]
        counts = sum((result["counts"] for result in results), Counts())
        if (dealt := counts.pop("dealt", 0)) != (received := counts.pop("sorted", 0)):
            raise Error(f"{dealt:,} rows went into {self.name}, but {received:,} came out.")
        return {
            "pieces": [piece for result in results for piece in result["pieces"]],
            "counts": dict(counts),
            "rejected": results[-1]["rejected"],
        }


class Shuffle(Sort):
    """Rows in a random order, which depends on the seed and on their positions alone."""

    name = "shuffling"

    def __init__(self, parent: Step, seed: int) -> None:
        super().__init__(parent, has_order=True)
        self._start = np.random.SeedSequence(seed % 2**64).generate_state(1, np.uint64)

    def keys(self, batch: pa.RecordBatch, positions: np.ndarray) -> list[pa.Array]:
        # SplitMix64 gives its nth number at once, so a row's does not depend on its batch.
        bits = self._start + positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
        return [pa.array(bits ^ (bits >> 31))]

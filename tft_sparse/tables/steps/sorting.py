"""Steps that rearrange all rows, by a partitioned sort into staged files.

The map deals each row to a partition by a hash of its key, and the engine's shuffle brings a
partition together. The merge sorts it with DuckDB, which spills what does not fit in memory, and
writes Arrow files below the run's scratch folder. Later passes read those.
"""

import dataclasses
import itertools
import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tft_sparse.engines import progress
from tft_sparse.engines.passes import Earlier, Engine, Pass
from tft_sparse.schema import limits
from tft_sparse.storage import files
from tft_sparse.tables.batches import RejectedRow, SourceRows
from tft_sparse.tables.steps import sql, staged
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
        """What to sort by. `positions` rise through the parent's rows, and have gaps."""
        return batch.columns

    def partition_keys(self, keys: int) -> int:
        """How many of the keys, from the first, must be equal for rows to be kept together."""
        return keys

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
        counts, rejected = Counts(), []
        position, held, size = part.place << 40, [], 0
        with sql.connect() as connection:
            for block in self._step.read(part.piece, self._names, counts):
                rejected += block.unreadable
                check_bad_rows(len(rejected), rejected, self._max_bad_rows)
                progress.advance(self._scratch, self.name, len(block.rows))
                if len(block.rows):
                    held.append(self._sortable(block, position))
                    position, size = position + len(block.rows), size + held[-1].nbytes
                if size >= _DEALT_BYTES:
                    yield from self._dealt(held, part.partitions, connection)
                    held, size = [], 0
            yield from self._dealt(held, part.partitions, connection)
        yield _ACCOUNTS, (part.place, counts, rejected)

    def _sortable(self, block: SourceRows, start: int) -> pa.RecordBatch:
        """The keys, the position and the row, under names that need no quoting in SQL."""
        rows = batch_of(block)
        positions = np.arange(start, start + len(rows), dtype=np.int64)
        keys = {f"k{at}": key for at, key in enumerate(self._step.keys(rows, positions))}
        values = {f"v{at}": column for at, column in enumerate(rows.columns)}
        return pa.record_batch({**keys, "position": positions, **values})

    def _dealt(
        self, held: list[pa.RecordBatch], partitions: int, connection: Any
    ) -> Iterator[tuple[int, bytes]]:
        if not held:
            return
        rows = pa.Table.from_batches(held).combine_chunks()
        keys = rows.column_names[: self._step.partition_keys(rows.column_names.index("position"))]
        hashed = f"(hash({', '.join(keys)}) % {partitions})::USMALLINT"
        places = connection.from_arrow(rows.select(keys)).project(hashed).to_arrow_table()
        numbers = places.column(0).to_numpy()
        rows = rows.take(np.argsort(numbers, kind="stable"))
        ends = np.cumsum(np.bincount(numbers)).tolist()
        for number, (start, end) in enumerate(itertools.pairwise([0, *ends])):
            if start < end:
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, rows.schema) as writer:
                    writer.write_table(rows[start:end])
                yield number, sink.getvalue().to_pybytes()

    def merge(self, key: int, values: Iterable[Any]) -> dict[str, Any]:
        folder = files.join(self._scratch, "steps", uuid.uuid4().hex)
        if key == _ACCOUNTS:
            return self._accounts(values, folder)
        counts = Counts()
        with sql.spilling(self._scratch) as connection:
            batches = self._step.arranged(self._sorted(values, connection), counts)
            return {"pieces": staged.write(batches, folder), "counts": counts}

    def _sorted(self, pieces: Iterable[bytes], connection: Any) -> Iterator[pa.RecordBatch]:
        rows = size = 0
        for piece in pieces:
            table = pa.ipc.open_stream(piece).read_all()
            relation = connection.from_arrow(table)
            (relation.insert_into if rows else relation.create)("piled")
            rows, size = rows + len(table), size + len(piece)
        at = table.column_names.index("position")
        keys, values = table.column_names[:at], table.column_names[at + 1 :]
        order = [*keys, *(["position"] if self._step.has_order else values)]
        query = f"SELECT {', '.join(values)} FROM piled ORDER BY {', '.join(order)}"
        schema = self._step.parent.schema(self._step.needs(self._names))
        step = max(1, min(8 * limits.BATCH_ROWS, limits.BATCH_BYTES * rows // size))
        for batch in connection.sql(query).to_arrow_reader(step):
            progress.advance(self._scratch, self.name, 0)  # It raises once the run has stopped.
            yield batch.rename_columns(schema.names).cast(schema)

    def _accounts(self, parts: Iterable[Any], folder: str) -> dict[str, Any]:
        counts = Counts()
        rejected: list[RejectedRow] = []
        for _, some, rows in sorted(parts, key=lambda part: part[0]):
            counts.update(some)
            rejected += rows
            check_bad_rows(len(rejected), rejected, self._max_bad_rows)
        path = files.join(folder, "rejected.json")
        files.write(path, json.dumps(list(map(dataclasses.asdict, rejected))).encode())
        return {"pieces": [], "counts": counts, "rejected": path}

    def finish(self, merged: Iterable[tuple[int, Any]], earlier: Earlier) -> dict[str, Any]:
        results = [result for _, result in sorted(merged, key=lambda pair: pair[0])]
        return {
            "pieces": [piece for result in results for piece in result["pieces"]],
            "counts": dict(sum((result["counts"] for result in results), Counts())),
            "rejected": results[-1]["rejected"],
        }


class Shuffle(Sort):
    """Rows in a random order, which depends on the seed and on their positions alone."""

    name = "shuffling"

    def __init__(self, parent: Step, seed: int) -> None:
        super().__init__(parent, has_order=True)
        self._seed = seed % 2**64

    def keys(self, batch: pa.RecordBatch, positions: np.ndarray) -> list[pa.Array]:
        # Philox gives the nth number of a stream at once, so a row's does not depend on its batch.
        first = int(positions[0])
        numbers = np.random.Philox(key=self._seed, counter=first // 4)
        return [pa.array(numbers.random_raw(first % 4 + len(positions))[first % 4 :])]

"""Exact sums for each token, in Arrow, as three plain steps that any engine can spread.

1. A `TokenCounter` sums what one worker reads, and divides the sums by each token's hash.
2. `merge_partition` adds up one such partition, and drops the tokens that cannot be kept.
3. `write_files` turns what is left into files.

Whole tables move between the steps, never one element per token. Everything that a pass counts
shares those tables, in which the column `spec` says whose each row is.
"""

import abc
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.rows import arrow_tensors
from tft_sparse.schema.arrow_compat import concat_batches
from tft_sparse.storage import files

_PARTITIONS = 32
_PENDING_BYTES = 64 << 20
"""How many bytes of rows a step gathers before it adds them up."""
_HELD_BYTES = 256 << 20
"""How many bytes of sums a worker holds before it sends them on."""
_TABLE_OVERHEAD = 4096
"""What a table costs beyond its values, which matters when batches are tiny."""

_KEYS = ("spec", "token", "fold")
_NO_COUNTS = pa.schema({"spec": pa.int32(), "token": pa.large_binary(), "count": pa.float64()})
_RANKING = [("spec", "ascending"), ("count", "descending"), ("token", "descending")]
"""Ties fall as in `tft.vocabulary`: by descending bytes, ints as decimal text."""


class Spec(abc.ABC):
    """One thing that is counted by token, such as a vocabulary, and the files made from it."""

    columns: tuple[str, ...]
    """What the analyzer's input vectors are: `token`, then any of `fold`, `count` and `sum`.

    Each row counts 1 unless there is a `count`. One whose numbers are not finite is left out.
    """
    filename: str
    """Of the file that lists the tokens, which is the first."""
    file_count: int
    top_k: int | None = None

    def prune(self, ranked: pa.RecordBatch) -> tuple[pa.RecordBatch, Any]:
        """Of some tokens' final sums: the rows that may be kept, and a total of the others."""
        return ranked, 0

    @abc.abstractmethod
    def write(self, ranked: pa.RecordBatch, dropped: Any, folder: str) -> list[str]:
        """Writes the files from every kept row and the sum of `prune`'s totals; gives the paths."""


class Kept(NamedTuple):
    counts: pa.RecordBatch
    dropped: list[Any]
    """For each spec, the total of the tokens that were pruned."""


class TokenCounter:
    """Takes batches of analyzer inputs, and gives `(partition, counts)` pairs."""

    def __init__(self, specs: Sequence[Spec]) -> None:
        self._columns = [spec.columns for spec in specs]
        self._sums: list[Any] = []

    def add(self, inputs: Sequence[Any]) -> Iterator[tuple[int, pa.RecordBatch]]:
        arrays = map(_as_arrow, inputs)
        batches = [[next(arrays) for _ in columns] for columns in self._columns]
        self._sums = self._sums or list(map(_sums_for, self._columns, batches))
        for sums, vectors in zip(self._sums, batches, strict=True):
            sums.add(*vectors)
        grouped = [sums for sums in self._sums if isinstance(sums, _GroupedSums)]
        if sum(sums.pending_bytes for sums in grouped) > _PENDING_BYTES:
            for sums in grouped:
                sums.sum_pending()
        if sum(sums.nbytes for sums in self._sums) > _HELD_BYTES:
            yield from self.flush()

    def flush(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        if not self._sums:
            return
        tables = [_numbered(number, sums.table()) for number, sums in enumerate(self._sums)]
        self._sums = []
        counts = _joined(tables)
        del tables
        hashes = arrow_tensors.fingerprints(arrow_tensors.to_vector(counts["token"]))
        partitions = (hashes % _PARTITIONS).astype(np.uint8)
        for partition in np.flatnonzero(np.bincount(partitions)):
            yield int(partition), counts.take(np.flatnonzero(partitions == partition))


class _GroupedSums:
    """Sums by Arrow's `group_by`, which pays only on many batches at once."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self._columns = columns
        self._pending: list[pa.Table] = []
        self._summed: list[pa.Table] = []
        self.pending_bytes = self.nbytes = 0

    def add(self, *vectors: pa.Array) -> None:
        table = _with_short_offsets(pa.table(list(vectors), self._columns))
        for name in set(self._columns) - set(_KEYS):
            if (finite := pc.is_finite(table[name]).combine_chunks()).false_count:
                table = table.filter(finite)
        self._pending.append(table)
        self.pending_bytes += table.nbytes + _TABLE_OVERHEAD

    def sum_pending(self) -> None:
        if self._pending:
            self._summed.append(_sum(self._pending))
        # Waiting until the rest outweighs the first keeps that from being regrouped often.
        if sum(map(len, self._summed[1:])) > 2 * len(self._summed[0]):
            self._summed = [_sum(self._summed)]
        self._pending, self.pending_bytes = [], 0
        self.nbytes = sum(table.nbytes for table in self._summed)

    def table(self) -> pa.Table:
        self.sum_pending()
        return _sum(self._summed) if len(self._summed) > 1 else self._summed[0]


def _sums_for(columns: tuple[str, ...], vectors: list[pa.Array]) -> Any:
    if len(vectors) > 1 or vectors[0].type != pa.large_binary():
        return _GroupedSums(columns)
    # Loading compiled code takes time that only counting should pay.
    from tft_sparse.analyzers.vocabularies.string_counts import StringCounts

    return StringCounts()


def _as_arrow(vector: np.ndarray | pa.Array) -> pa.Array:
    """Our job gives Arrow arrays, and stock TFT NumPy's."""
    if isinstance(vector, np.ndarray):
        return pa.array(vector, pa.large_binary() if vector.dtype == object else None)
    return vector


def merge_partition(batches: Iterable[pa.RecordBatch], specs: Sequence[Spec]) -> Kept:
    """The final sums of one partition's tokens that may still be kept."""
    held: list[pa.RecordBatch] = []
    room = _PENDING_BYTES
    for batch in batches:
        held.append(batch)
        room -= batch.get_total_buffer_size() + _TABLE_OVERHEAD
        if room < 0:
            held = [_sum_batches(held)]
            room = max(_PENDING_BYTES, held[0].nbytes)  # So the whole cost stays linear.
    # Ranking here spreads most of the sorting over workers.
    return _pruned_together([Kept(_sum_batches(held), [0] * len(specs))], specs)


def write_files(partitions: Iterable[Kept], specs: Sequence[Spec], folder: str) -> list[str]:
    """Every spec's paths, in order. Given an iterator, it holds little more than is kept."""
    held = [Kept(pa.RecordBatch.from_pylist([], _NO_COUNTS), [0] * len(specs))]
    for partition in partitions:
        held.append(partition)
        size = sum(each.counts.nbytes for each in held)
        # Each partition has kept its own `top_k`, which together are many times too many.
        if size > _HELD_BYTES + 2 * held[0].counts.nbytes and any(spec.top_k for spec in specs):
            held = [_pruned_together(held, specs)]
    # A folder per attempt, so that neither a retry nor another analysis overwrites a file.
    attempt = uuid.uuid4().hex
    return [
        path
        for number, (spec, kept) in enumerate(zip(specs, _pruned(held, specs), strict=True))
        for path in spec.write(*kept, files.join(folder, attempt, str(number)))
    ]


def _pruned(parts: list[Kept], specs: Sequence[Spec]) -> list[tuple[pa.RecordBatch, Any]]:
    """Each spec's rows that may be kept, most frequent first, and its total of the others."""
    earlier_totals = [sum(totals) for totals in zip(*(p.dropped for p in parts), strict=True)]
    counts = _joined([pa.table(part.counts) for part in parts])
    parts.clear()  # Sorting makes another copy.
    counts = counts.sort_by(_RANKING)
    starts = np.searchsorted(counts["spec"].to_numpy(), np.arange(len(specs) + 1))
    pruned = (spec.prune(counts[starts[i] : starts[i + 1]]) for i, spec in enumerate(specs))
    return [
        (rows, total + more) for (rows, more), total in zip(pruned, earlier_totals, strict=True)
    ]


def _pruned_together(parts: list[Kept], specs: Sequence[Spec]) -> Kept:
    batches, dropped = zip(*_pruned(parts, specs), strict=True)
    return Kept(concat_batches(list(batches)), list(dropped))


def _with_short_offsets(table: pa.Table) -> pa.Table:
    """Arrow groups by `binary` several times faster than by `large_binary`."""
    tokens = table["token"]
    if not pa.types.is_large_binary(tokens.type):
        return table
    return table.set_column(table.column_names.index("token"), "token", tokens.cast(pa.binary()))


def _sum(tables: Sequence[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    keys = [name for name in table.column_names if name in _KEYS]
    sums = {name: (name, "sum") for name in table.column_names if name not in _KEYS}
    sums = sums or {"count": ([], "count_all")}
    summed = table.group_by(keys, use_threads=False).aggregate(list(sums.values()))
    return summed.rename_columns([*keys, *sums])


def _sum_batches(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return _joined([_sum([_with_short_offsets(pa.Table.from_batches(batches))])])


def _numbered(number: int, table: pa.Table) -> pa.Table:
    """One spec's sums as rows of the shared table, where every token is text."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if pa.types.is_integer(columns["token"].type):
        columns["token"] = columns["token"].cast(pa.large_string())
    columns["token"] = columns["token"].cast(pa.large_binary())
    columns["count"] = columns["count"].cast(pa.float64())
    return pa.table({"spec": pa.repeat(np.int32(number), len(table)), **columns})


def _joined(tables: Iterable[pa.Table]) -> pa.RecordBatch:
    """One compact batch: pickling a chunked or sliced table copies whole buffers many times."""
    table = pa.concat_tables([_NO_COUNTS.empty_table(), *tables], promote_options="permissive")
    return concat_batches(table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)])

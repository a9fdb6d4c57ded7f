"""Exact token counts in Arrow, and the Beam steps that turn them into vocabulary files.

Beam moves whole tables, never one element per token. Each worker counts what it reads, and the
counts are merged in hash partitions, so no worker merges them all.
"""

import dataclasses
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow_transform.beam as tft_beam
from apache_beam.transforms.window import GlobalWindows

from tft_sparse.analyzers.vocabularies.vocabulary_file import format_tokens
from tft_sparse.rows import arrow_tensors
from tft_sparse.storage import files
from tft_sparse.upstream import tft_analyzers

_PARTITIONS = 32
_PENDING_BYTES = 64 << 20
"""How many bytes of tokens a worker gathers before it counts them."""
_HELD_BYTES = 128 << 20
"""How many bytes of counts a worker holds before it sends them on."""

_COUNTS = pa.schema({"vocabulary": pa.int32(), "token": pa.large_binary(), "count": pa.float64()})
_RANKING = [("vocabulary", "ascending"), ("count", "descending"), ("token", "descending")]
"""Ties fall as in `tft.vocabulary`: by descending bytes, ints as decimal text."""


@dataclasses.dataclass(frozen=True)
class VocabularySpec:
    filename: str
    top_k: int | None
    frequency_threshold: float | None
    weighted: bool
    """Whether the analyzer's inputs hold weights after this vocabulary's tokens."""


class CountTokens(beam.PTransform):
    """Tuples of analyzer inputs in, `(partition, counts)` pairs out."""

    def __init__(self, specs: Sequence[VocabularySpec]) -> None:
        super().__init__()
        self._weighted = [spec.weighted for spec in specs]

    def __repr__(self) -> str:
        # TFT builds its cache keys from this.
        return f"CountTokens({self._weighted})"

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.ParDo(_Count(self._weighted)).with_output_types(tuple[int, Any])


class CountsCoder(tft_analyzers.CacheCoder):
    def encode_cache(self, counts: tuple[int, pa.RecordBatch]) -> bytes:
        return bytes([counts[0]]) + counts[1].serialize().to_pybytes()

    def decode_cache(self, encoded: bytes) -> tuple[int, pa.RecordBatch]:
        return encoded[0], pa.ipc.read_record_batch(pa.py_buffer(encoded[1:]), _COUNTS)


class WriteVocabularies(tft_beam.experimental.PTransformAnalyzer):
    """`(partition, counts)` pairs in, one list of paths out."""

    def __init__(self, specs: Sequence[VocabularySpec]) -> None:
        super().__init__()
        self.specs = list(specs)

    def paths(self, counts: beam.PCollection) -> beam.PCollection:
        kept = counts | beam.GroupByKey() | beam.Values() | beam.Map(merge_partition, self.specs)
        return (
            counts.pipeline
            | beam.Impulse()
            | beam.Map(
                lambda _, *arguments: write_vocabularies(*arguments),
                beam.pvalue.AsIter(kept),
                self.specs,
                self.base_temp_dir,
            )
        )

    def expand(self, counts: beam.PCollection) -> Any:
        tags = [str(index) for index in range(len(self.specs))]
        tagged = self.paths(counts) | beam.FlatMap(_tag).with_outputs(*tags)
        return tuple(tagged[tag] for tag in tags)


def _tag(paths: list[str]) -> Iterator[beam.pvalue.TaggedOutput]:
    for index, path in enumerate(paths):
        yield beam.pvalue.TaggedOutput(str(index), path)


class _Count(beam.DoFn):
    def __init__(self, weighted: Sequence[bool]) -> None:
        self._weighted = weighted

    def start_bundle(self) -> None:
        self._counter = TokenCounter(self._weighted)

    def process(self, inputs: Sequence[Any]) -> Iterator[tuple[int, pa.RecordBatch]]:
        return self._counter.add(inputs)

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._counter.flush())


class TokenCounter:
    """Counts batches of analyzer inputs, and gives `(partition, counts)` pairs."""

    def __init__(self, weighted: Sequence[bool]) -> None:
        self._weighted = weighted
        self._tables: list[list[pa.Table]] = [[] for _ in weighted]
        self._pending_bytes = 0

    def add(self, inputs: Sequence[Any]) -> Iterator[tuple[int, pa.RecordBatch]]:
        arrays = iter(inputs)
        for tables, weighted in zip(self._tables, self._weighted, strict=True):
            tokens = _tokens(next(arrays))
            weights = np.asarray(next(arrays), np.float64) if weighted else np.ones(len(tokens))
            table = pa.table({"token": tokens, "count": weights})
            tables.append(table.filter(np.isfinite(weights)) if weighted else table)
            # A table has some weight of its own, which matters when batches are tiny.
            self._pending_bytes += tokens.nbytes + weights.nbytes + 4096
        if self._pending_bytes > _PENDING_BYTES:
            self._count_pending()
            if sum(tables[0].nbytes for tables in self._tables) > _HELD_BYTES:
                yield from self._take_partitions()

    def flush(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        if any(self._tables):
            self._count_pending()
            yield from self._take_partitions()

    def _count_pending(self) -> None:
        for tables in self._tables:
            tables[:] = [_sum_counts(tables, ["token"])]
        self._pending_bytes = 0

    def _take_partitions(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        numbered = [
            table.add_column(0, "vocabulary", pa.repeat(np.int32(index), len(table)))
            for index, (table,) in enumerate(self._tables)
        ]
        self._tables = [[] for _ in self._weighted]
        counts = _one_batch(pa.concat_tables(map(_with_text_tokens, numbered)))
        hashes = arrow_tensors.fingerprints(arrow_tensors.to_vector(counts["token"]))
        partitions = (hashes % _PARTITIONS).astype(np.uint8)
        for partition in np.flatnonzero(np.bincount(partitions)):
            yield int(partition), counts.take(np.flatnonzero(partitions == partition))


def _tokens(values: np.ndarray | pa.Array) -> pa.Array:
    if isinstance(values, np.ndarray):
        values = pa.array(values, pa.large_binary() if values.dtype == object else pa.int64())
    return values


def _sum_counts(tables: Iterable[pa.Table], keys: list[str]) -> pa.Table:
    table = pa.concat_tables(_with_short_offsets(table) for table in tables)
    summed = table.group_by(keys, use_threads=False).aggregate([("count", "sum")])
    return summed.select([*keys, "count_sum"]).rename_columns([*keys, "count"])


def _with_short_offsets(table: pa.Table) -> pa.Table:
    """Arrow groups by `binary` several times faster than by `large_binary`."""
    tokens = table["token"]
    if not pa.types.is_large_binary(tokens.type):
        return table
    return table.set_column(table.column_names.index("token"), "token", tokens.cast(pa.binary()))


def _with_text_tokens(table: pa.Table) -> pa.Table:
    if pa.types.is_integer(table["token"].type):
        table = table.set_column(1, "token", table["token"].cast(pa.large_string()))
    return table.cast(_COUNTS)


def _one_batch(table: pa.Table) -> pa.RecordBatch:
    """Pickling a chunked or sliced table would copy its whole buffer for every chunk."""
    return pa.concat_batches(table.to_batches() or [pa.RecordBatch.from_pylist([], _COUNTS)])


def merge_partition(
    batches: Iterable[pa.RecordBatch], specs: Sequence[VocabularySpec]
) -> pa.RecordBatch:
    """The counts of one partition's tokens that may still make their vocabulary."""
    keys = ["vocabulary", "token"]
    tables: list[pa.Table] = []
    for batch in batches:
        tables.append(pa.table(batch))
        if sum(table.nbytes for table in tables[1:]) > _PENDING_BYTES:
            tables = [_sum_counts(tables, keys)]
    counts = _one_batch(_sum_counts(tables, keys).cast(_COUNTS))
    thresholds = [
        -np.inf if s.frequency_threshold is None else s.frequency_threshold for s in specs
    ]
    counts = counts.filter(
        pc.greater_equal(counts["count"], pa.array(thresholds, pa.float64()).take(counts[0]))
    )
    # Ranking here spreads most of the sorting over workers, and leaves the writer a merge.
    return pa.concat_batches(_ranked(counts, specs))


def _ranked(counts: pa.RecordBatch, specs: Sequence[VocabularySpec]) -> list[pa.RecordBatch]:
    """Each vocabulary's `top_k` counts, most frequent first."""
    counts = counts.sort_by(_RANKING)
    starts = np.searchsorted(counts["vocabulary"].to_numpy(), np.arange(len(specs) + 1))
    return [counts[starts[i] : starts[i + 1]][: spec.top_k] for i, spec in enumerate(specs)]


def write_vocabularies(
    kept: Iterable[pa.RecordBatch], specs: Sequence[VocabularySpec], folder: str
) -> list[str]:
    counts = _one_batch(pa.Table.from_batches(list(kept), _COUNTS))
    # A folder per attempt, so that neither a retry nor another analysis overwrites a file.
    attempt = uuid.uuid4().hex
    paths = [files.join(folder, attempt, spec.filename) for spec in specs]
    for path, ranked in zip(paths, _ranked(counts, specs), strict=True):
        files.write(path, format_tokens(ranked["token"]))
    return paths

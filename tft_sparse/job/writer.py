"""Transforms batches, writes them to shards and reads each shard back."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, Self

import pyarrow as pa
from apache_beam.metrics import Metrics

from tft_sparse.job.options import WriteOptions
from tft_sparse.output.manifest import File, Shard
from tft_sparse.output.report.tally import Tally
from tft_sparse.records import batch_check, columns, round_trip, shards
from tft_sparse.storage import files
from tft_sparse.tables.batches import FeatureRows
from tft_sparse.tables.steps.step import Counts
from tft_sparse.transform.transformer import Transformer


@dataclasses.dataclass
class Written:
    """What one part of the input, or several, came to. Paths are in the staging folder."""

    shards: list[tuple[int, str, Shard]] = dataclasses.field(default_factory=list)
    """Each with the place of its part, and its split."""
    tallies: dict[str, Tally] = dataclasses.field(default_factory=dict)
    rejected_files: list[tuple[int, File]] = dataclasses.field(default_factory=list)
    rows_read: int = 0
    rows_rejected: int = 0
    rows_checked_alone: int = 0
    counts: Counts = dataclasses.field(default_factory=Counts)
    """The rows at each step before the writer."""

    @classmethod
    def merged(cls, parts: Iterable["Written"]) -> "Written":
        total = cls()
        for part in parts:
            total.shards += part.shards
            total.rejected_files += part.rejected_files
            total.counts.update(part.counts)
            total.rows_read += part.rows_read
            total.rows_rejected += part.rows_rejected
            total.rows_checked_alone += part.rows_checked_alone
            for split, tally in part.tallies.items():
                if total.tallies.setdefault(split, tally) is not tally:
                    total.tallies[split].merge(tally)
        return total


@dataclasses.dataclass(frozen=True)
class _Prepared:
    split: str
    encoded: shards.Encoded
    values: dict[str, pa.LargeListArray]
    rows_checked_alone: int


class Writer:
    """Writes one part of the input, and its rejected rows. `written` is whole once it is closed."""

    def __init__(
        self,
        transformer: Transformer,
        by_split: Callable[[pa.RecordBatch], Iterable[tuple[str, pa.RecordBatch]]],
        staging: str,
        options: WriteOptions,
        place: int,
    ) -> None:
        self.written = Written()
        self._transformer, self._by_split = transformer, by_split
        self._staging, self._options, self._place = staging, options, place
        self._writers: dict[str, shards.ShardWriter] = {}
        self._numbers = itertools.count()
        self._rejected_path = files.join(staging, "rejected", uuid.uuid4().hex)
        self._rejected: BinaryIO | None = None

    def write(self, rows: Iterable[FeatureRows], spare_threads: int = 0) -> None:
        for prepared in _in_order(self._prepare, self._batches(rows), spare_threads):
            self._append(prepared)

    def _batches(self, rows: Iterable[FeatureRows]) -> Iterator[tuple[int, str, pa.RecordBatch]]:
        for some in rows:
            self.written.rows_read += len(some.batch) + len(some.rejected)
            self.written.rows_rejected += len(some.rejected)
            for row in some.rejected:
                self._rejected = self._rejected or files.open_write(self._rejected_path)
                self._rejected.write(json.dumps(dataclasses.asdict(row)).encode() + b"\n")
            for split, batch in self._by_split(some.batch) if len(some.batch) else ():
                for piece in self._transformer.pieces(batch):
                    yield next(self._numbers), split, piece

    def _prepare(self, number: int, split: str, batch: pa.RecordBatch) -> _Prepared:
        """Transforms and encodes the part's batch of that number. Any thread may call this."""
        transform, checked = self._transformer.suited_to(batch), 0
        outputs = transform(batch)
        if self._options.batch_check:
            if number < 2:
                most = 12 if (self._place, number) == (0, 0) else 2
                checked = batch_check.check_alone(transform, batch, outputs, most)
            if checked < len(batch):
                whole_graph, names = self._transformer.as_served, self._transformer.columns
                batch_check.check_every_column(whole_graph, batch, outputs, names)
        return _Prepared(split, shards.encode(outputs), columns.by_stored_key(outputs), checked)

    def _append(self, prepared: _Prepared) -> None:
        split, fitted, options = prepared.split, self._transformer.fitted, self._options
        if split not in self._writers:
            folder = files.join(self._staging, "shards")
            on_close = functools.partial(self._read_back, split)
            self._writers[split] = shards.ShardWriter(
                folder, options.compression, options.shard_bytes, on_close
            )
            self.written.tallies[split] = Tally(fitted.features, fitted.vocabularies)
        self._writers[split].write(prepared.encoded)
        self.written.tallies[split].add(prepared.values)
        self.written.rows_checked_alone += prepared.rows_checked_alone

    def _read_back(self, split: str, shard: Shard) -> None:
        # The commit would otherwise wait for the disk with every core idle.
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            flushing = pool.submit(files.flush, [shard.path])
            round_trip.check_shard(shard, self._transformer.specs)
            flushing.result()
        self.written.shards.append((self._place, split, shard))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with contextlib.ExitStack() as cleanup:
            if self._rejected:
                cleanup.enter_context(self._rejected)
            for writer in self._writers.values():
                cleanup.callback(writer.abandon)
            if kind is None:
                self.close()

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
        if self._rejected:
            path, size = self._rejected_path, self._rejected.tell()
            self._rejected.close()
            self.written.rejected_files.append((self._place, File(path, size, files.sha256(path))))
        for name, rows in (
            ("rows_read", self.written.rows_read),
            ("rows_written", sum(shard.rows for *_, shard in self.written.shards)),
            ("rows_rejected", self.written.rows_rejected),
        ):
            Metrics.counter("tft_sparse", name).inc(rows)


def _in_order(function: Callable[..., Any], calls: Iterable[Any], spare: int) -> Iterator[Any]:
    """`itertools.starmap`, a few calls at a time if there are spare threads."""
    if spare < 1:
        yield from itertools.starmap(function, calls)
        return
    with concurrent.futures.ThreadPoolExecutor(spare + 1) as pool:
        running: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
        for arguments in calls:
            running.append(pool.submit(function, *arguments))
            if len(running) > spare:
                yield running.popleft().result()
        yield from (call.result() for call in running)

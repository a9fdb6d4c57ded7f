"""The job's last pass: every part of the input is transformed, written and read back."""

import collections
import concurrent.futures
import dataclasses
import json
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.utils.shared import Shared

from tft_sparse.job import progress
from tft_sparse.job.options import WriteOptions
from tft_sparse.job.source import METRICS, Part, Source, Spread
from tft_sparse.job.writer import Writer, Written
from tft_sparse.output.manifest import File
from tft_sparse.storage import files
from tft_sparse.transform.saving import Fitted
from tft_sparse.transform.transformer import Transformer

_OUTCOME = "outcome.pickle"


class Write(beam.PTransform):
    """One `Fitted` in. Leaves its outcome in the staging folder, for the launcher to publish."""

    def __init__(self, source: Source, staging: str, options: WriteOptions) -> None:
        super().__init__()
        self._parts = _PartWriter(source, staging, options, Shared())

    def expand(self, fitted: beam.PCollection) -> beam.PCollection:
        side = beam.pvalue.AsSingleton(fitted)
        return (
            fitted
            | "Plan" >> beam.FlatMap(self._parts.plan)
            | "Spread" >> Spread()
            | "Write" >> beam.Map(self._parts.write, side)
            | "Deduplicate" >> Spread()
            | "Merge" >> beam.CombineGlobally(_merged).without_defaults()
            | "Report" >> beam.Map(_write_outcome, side, self._parts.staging)
        )


def _merged(parts: Any) -> Any:
    return Written.merged(parts)


def _write_outcome(written: Any, fitted: Any, staging: str) -> None:
    files.write(files.join(staging, _OUTCOME), pickle.dumps((fitted, written)))


def read_outcome(staging: str) -> tuple[Fitted, Written] | None:
    path = files.join(staging, _OUTCOME)
    return pickle.loads(files.read(path)) if files.exists(path) else None


@dataclasses.dataclass
class _PartWriter:
    source: Source
    staging: str
    options: WriteOptions
    shared: Shared

    def _transformer(self, fitted: Fitted) -> Transformer:
        return self.shared.acquire(lambda: Transformer(fitted, self.source.table.features))

    def plan(self, fitted: Any) -> Iterator[tuple[int, Any]]:
        with progress.working(self.source.run):
            yield from self.source.parts(self._transformer(fitted).columns)

    def write(self, part: Any, fitted: Any) -> tuple[int, Any]:
        with (
            progress.working(self.source.run),
            Writer(self._transformer(fitted), self.staging, self.options, part.place) as writer,
        ):
            batches = enumerate(self._batches(part, writer))
            work = ((number, split, batch) for number, (split, batch) in batches)
            for prepared in _in_order(writer.prepare, work, self.source.spare_threads(part)):
                writer.append(prepared)
        count_rows(writer.written)
        return part.place, writer.written

    def _batches(self, part: Part, writer: Writer) -> Iterator[tuple[str, Any]]:
        written = writer.written
        path = files.join(self.staging, "rejected", uuid.uuid4().hex)
        rejected: BinaryIO | None = None
        for chunk in self.source.chunks(part, "writing"):
            written.rows_read += len(chunk.batch) + len(chunk.rejected)
            written.rows_rejected += len(chunk.rejected)
            for row in chunk.rejected:
                rejected = rejected or files.open_write(path)
                rejected.write(json.dumps(dataclasses.asdict(row)).encode() + b"\n")
            for split, batch in self.source.by_split(chunk.batch):
                yield from ((split, piece) for piece in writer.pieces(batch))
        if rejected:
            size = rejected.tell()
            rejected.close()
            written.rejected_files.append((part.place, File(path, size, files.sha256(path))))


def count_rows(written: Written) -> None:
    Metrics.counter(METRICS, "rows_read").inc(written.rows_read)
    Metrics.counter(METRICS, "rows_written").inc(sum(shard.rows for *_, shard in written.shards))
    Metrics.counter(METRICS, "rows_rejected").inc(written.rows_rejected)


def _in_order(function: Callable[..., Any], calls: Iterable[Any], spare: int) -> Iterator[Any]:
    """`itertools.starmap`, a few calls at a time if there are spare threads."""
    if spare < 1:
        yield from (function(*arguments) for arguments in calls)
        return
    with concurrent.futures.ThreadPoolExecutor(spare + 1) as pool:
        running: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
        for arguments in calls:
            running.append(pool.submit(function, *arguments))
            if len(running) > spare:
                yield running.popleft().result()
        yield from (call.result() for call in running)

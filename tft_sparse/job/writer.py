"""Transforms batches, writes them to shards and reads each shard back."""

import concurrent.futures
import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Self

import pyarrow as pa

from tft_sparse.job.options import WriteOptions
from tft_sparse.output.manifest import File, Shard
from tft_sparse.output.report.tally import Tally
from tft_sparse.records import columns, round_trip, shards
from tft_sparse.storage import files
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

    @classmethod
    def merged(cls, parts: Iterable["Written"]) -> "Written":
        total = cls()
        for part in parts:
            total.shards += part.shards
            total.rejected_files += part.rejected_files
            total.rows_read += part.rows_read
            total.rows_rejected += part.rows_rejected
            total.rows_checked_alone += part.rows_checked_alone
            for split, tally in part.tallies.items():
                if total.tallies.setdefault(split, tally) is not tally:
                    total.tallies[split].merge(tally)
        return total


@dataclasses.dataclass(frozen=True)
class Prepared:
    split: str
    encoded: shards.Encoded
    values: dict[str, pa.LargeListArray]
    rows_checked_alone: int


class Writer:
    """Writes one part of the input. `prepare` may run in several threads, `append` in one."""

    def __init__(
        self, transformer: Transformer, staging: str, options: WriteOptions, place: int
    ) -> None:
        self.written = Written()
        self._transformer = transformer
        self._folder = files.join(staging, "shards")
        self._options = options
        self._place = place
        self._writers: dict[str, shards.ShardWriter] = {}

    def pieces(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Slices that stay small even when the transform pads every row."""
        step = self._transformer.batch_rows
        return (batch[start : start + step] for start in range(0, len(batch), step))

    def prepare(self, number: int, split: str, batch: pa.RecordBatch) -> Prepared:
        """Transforms and encodes the part's batch of that number."""
        outputs = self._transformer(batch)
        checked = 0
        if self._options.batch_check and number < 2:
            most = 12 if (self._place, number) == (0, 0) else 2
            checked = round_trip.check_rows_alone(
                outputs, lambda row: self._transformer(batch[row : row + 1]), most
            )
        return Prepared(split, shards.encode(outputs), columns.values_of(outputs), checked)

    def append(self, prepared: Prepared) -> None:
        split, fitted, options = prepared.split, self._transformer.fitted, self._options
        if split not in self._writers:
            on_close = functools.partial(self._read_back, split)
            self._writers[split] = shards.ShardWriter(
                self._folder, options.compression, options.shard_bytes, on_close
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

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with contextlib.ExitStack() as cleanup:
            for writer in self._writers.values():
                cleanup.callback(writer.abandon)
            if kind is None:
                self.close()

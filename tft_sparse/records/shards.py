"""Encoding batches as TFRecords of tf.Example, and writing them to shards."""

import contextlib
import dataclasses
import gzip
import hashlib
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.output.manifest import Shard
from tft_sparse.records import digests, wire
from tft_sparse.records.columns import Columns, by_stored_key
from tft_sparse.storage import files


@dataclasses.dataclass(frozen=True)
class Encoded:
    """A batch that is ready for any shard."""

    records: np.ndarray
    ends: np.ndarray
    """Where each record ends in `records`."""
    features: list[str]
    hashes: np.ndarray
    """Taken from the columns, so that they do not depend on the encoder."""


def encode(columns: Columns) -> Encoded:
    stored = by_stored_key(columns)
    if len(stored) < sum(map(len, columns.values())):
        raise Error("two outputs would be stored under one key. Rename the one with `$` in it.")
    records, ends = to_records(stored)
    hashes = digests.feature_hashes(columns)
    # One end per hashed row, so that a record too many or too few is left for the round trip.
    ends = np.resize(ends, hashes.shape[1])
    ends[-1] = len(records)
    return Encoded(records, ends, list(columns), hashes)


def to_records(stored: Mapping[str, pa.LargeListArray]) -> tuple[np.ndarray, np.ndarray]:
    """One framed tf.Example for each row, with its keys in order; and where each frame ends."""
    totals = np.zeros(len(next(iter(stored.values()))), np.int64)
    measured = []
    for name in sorted(stored):
        key = np.frombuffer(name.encode(), np.uint8)
        kind, splits, numbers, content = wire.buffers(stored[name])
        payloads = wire.measure(kind, len(key), splits, numbers, totals)
        measured.append((kind, key, splits, numbers, content, payloads))
    records, cursors, ends = wire.lay_out(totals)
    for arguments in measured:
        wire.fill(*arguments, records, cursors)
    wire.seal(records, ends)
    return records, ends


class ShardWriter:
    """Writes shards under unique names, so that a retried bundle overwrites nothing."""

    def __init__(
        self,
        folder: str,
        compression: str | None,
        shard_bytes: int,
        on_close: Callable[[Shard], None],
    ) -> None:
        self._folder = folder
        self._compression = compression
        self._shard_bytes = shard_bytes
        self._on_close = on_close
        self._shard: _OpenShard | None = None

    def write(self, batch: Encoded) -> None:
        row = start = 0
        while row < len(batch.ends):
            shard = self.open(batch.features)
            room = self._shard_bytes - shard.uncompressed_bytes
            stop = int(np.searchsorted(batch.ends, start + room, side="right"))
            if stop <= row and shard.uncompressed_bytes:
                self.close()
                continue
            stop = max(stop, row + 1)
            end = int(batch.ends[stop - 1])
            shard.add(batch.records[start:end].data)
            shard.digest.add(batch.hashes[:, row:stop])
            row, start = stop, end

    def open(self, features: Sequence[str] = ()) -> "_OpenShard":
        if self._shard is None:
            name = uuid.uuid4().hex + extension(self._compression)
            self._shard = _OpenShard(files.join(self._folder, name), self._compression, features)
        return self._shard

    def close(self) -> None:
        shard, self._shard = self._shard, None
        if shard is not None:
            self._on_close(shard.close())

    def abandon(self) -> None:
        """Releases the open file after a failure, without reporting it as a shard."""
        shard, self._shard = self._shard, None
        if shard is not None:
            with contextlib.suppress(OSError):
                shard.close()


def extension(compression: str | None) -> str:
    return ".tfrecord.gz" if compression else ".tfrecord"


class _OpenShard:
    def __init__(self, path: str, compression: str | None, features: Sequence[str]) -> None:
        self.digest = digests.Digest(features)
        self.uncompressed_bytes = 0
        self._path = path
        self._file: BinaryIO = files.open_write(path)
        self._sha256 = hashlib.sha256()
        self._bytes = 0
        # Higher levels take several times as long and save a few percent.
        self._gzip = gzip.GzipFile("", "wb", 2, self, mtime=0) if compression else None

    def add(self, records: memoryview) -> None:
        self.uncompressed_bytes += len(records)
        (self._gzip or self).write(records)

    def write(self, content: bytes | memoryview) -> None:
        self._sha256.update(content)
        self._bytes += len(content)
        self._file.write(content)

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> Shard:
        with self._file:
            if self._gzip:
                self._gzip.close()
        return self.digest.shard(self._path, self._bytes, self._sha256.hexdigest())

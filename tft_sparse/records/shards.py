"""Encoding batches as TFRecords of tf.Example, and writing them to shards."""

import contextlib
import dataclasses
import gzip
import hashlib
import uuid
from collections.abc import Callable
from typing import BinaryIO

import google_crc32c
import numpy as np
import pyarrow as pa
from tfx_bsl.coders import example_coder

from tft_sparse.errors import Error
from tft_sparse.output.manifest import Shard
from tft_sparse.records import digests
from tft_sparse.records.columns import Columns
from tft_sparse.storage import files

_FRAME = np.dtype([("previous_crc", "<u4"), ("length", "<u8"), ("length_crc", "<u4")])


@dataclasses.dataclass(frozen=True)
class Encoded:
    """A batch that is ready for any shard."""

    records: bytes
    ends: np.ndarray
    """Where each record ends in `records`."""
    hashes: dict[str, np.ndarray]
    """Taken from the columns, so that they do not depend on the encoder."""


def encode(columns: Columns) -> Encoded:
    records = to_examples(columns)
    lengths = np.fromiter(map(len, records), np.int64, len(records))
    hashes = digests.feature_hashes(columns)
    # One end per hashed row, so that a record too many or too few is left for the round trip.
    ends = np.resize(np.cumsum(lengths + _FRAME.itemsize), len(next(iter(hashes.values()))))
    framed = _framed(records, lengths)
    ends[-1] = len(framed)
    return Encoded(framed, ends, hashes)


def to_examples(columns: Columns) -> list[bytes]:
    stored = {key: lists for feature in columns.values() for key, lists in feature.items()}
    if len(stored) < sum(map(len, columns.values())):
        raise Error("two outputs would be stored under one key. Rename the one with `$` in it.")
    return example_coder.RecordBatchToExamplesEncoder().encode(pa.record_batch(stored))


def _framed(records: list[bytes], lengths: np.ndarray) -> bytes:
    """Frames a whole batch at once: TensorFlow's writer takes one record a call, and few URLs."""
    frames = np.zeros(len(records) + 1, _FRAME)
    frames["previous_crc"][1:] = _masked_crcs(records)
    frames["length"][:-1] = lengths
    distinct, places = np.unique(lengths, return_inverse=True)
    frames["length_crc"][:-1] = _masked_crcs(distinct.astype("<u8").view("V8").tolist())[places]
    pieces = [b""] * (2 * len(records) + 1)
    pieces[::2] = frames.view(f"V{_FRAME.itemsize}").tolist()
    pieces[1::2] = records
    pieces[-1] = pieces[-1][:4]
    pieces[0] = pieces[0][4:]
    return b"".join(pieces)


def _masked_crcs(contents: list[bytes]) -> np.ndarray:
    crcs = np.fromiter(map(google_crc32c.value, contents), np.uint32, len(contents))
    return ((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)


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
            shard = self.open()
            room = self._shard_bytes - shard.uncompressed_bytes
            stop = int(np.searchsorted(batch.ends, start + room, side="right"))
            if stop <= row and shard.uncompressed_bytes:
                self.close()
                continue
            stop = max(stop, row + 1)
            end = int(batch.ends[stop - 1])
            shard.add(memoryview(batch.records)[start:end])
            shard.digest.add({name: hashes[row:stop] for name, hashes in batch.hashes.items()})
            row, start = stop, end

    def open(self) -> "_OpenShard":
        if self._shard is None:
            name = uuid.uuid4().hex + extension(self._compression)
            self._shard = _OpenShard(files.join(self._folder, name), self._compression)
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
    def __init__(self, path: str, compression: str | None) -> None:
        self.digest = digests.Digest()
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

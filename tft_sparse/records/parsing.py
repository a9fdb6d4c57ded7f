"""Reading shards: every frame's checksums are checked, and TensorFlow parses the records."""

import gzip
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.records import wire
from tft_sparse.records.specs import Spec
from tft_sparse.storage import files
from tft_sparse.tables.formats import framing


def read_shard(
    path: str, specs: Mapping[str, Spec], batch_bytes: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The number of rows and the parsed features of each batch."""
    try:
        for records in _records(path, batch_bytes):
            yield len(records), tf.io.parse_example(records, specs)
    except (tf.errors.OpError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        reason = getattr(error, "message", error)
        raise Error(f"round trip failed: cannot read {path}: {reason}") from None


def _records(path: str, batch_bytes: int) -> Iterator[tf.Tensor]:
    with files.open_read(path) as stored:
        stream: Any = gzip.GzipFile(fileobj=stored) if path.endswith(".gz") else stored
        rest = b""
        # Asking for at least as much as is held keeps one huge record from being copied often.
        while more := stream.read(max(batch_bytes, len(rest))):
            content = np.frombuffer(text := rest + more, np.uint8)
            ends, is_damaged = wire.frame_ends(content)
            if is_damaged or (len(ends) and not _has_standard_checksum(content[: ends[0]])):
                raise EOFError("a record's checksum is wrong")
            starts = np.concatenate([[0], ends])
            rest = text[starts[-1] :]
            if len(ends):
                lengths = np.diff(starts) - wire.FRAME_BYTES
                firsts = starts[:-1] + wire.HEADER_BYTES
                yield tf.raw_ops.Substr(input=tf.constant(text), pos=firsts, len=lengths)
        if rest:
            raise EOFError("its last record is cut short")


def _has_standard_checksum(frame: np.ndarray) -> bool:
    """The writer and `wire.frame_ends` share their arithmetic, so a library vouches for it."""
    stored = int.from_bytes(frame[-4:].tobytes(), "little")
    return framing.checksum(frame[wire.HEADER_BYTES : -4].tobytes()) == stored

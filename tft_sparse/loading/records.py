"""Reads the serialized records of a split, and stops if the output is replaced meanwhile.

A nightly job may overwrite an output during training, and its ids would mean other tokens.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.output import manifest as manifests
from tft_sparse.output.manifest import Manifest, Shard
from tft_sparse.output.verify import check_whole
from tft_sparse.storage import files

# Fixed, so that a seed gives the same order on every machine.
_OPEN_SHARDS = 8
# Passing single records between threads costs more than reading them.
_BLOCK_ROWS = 128
_READ_BUFFER_BYTES = 1 << 20
_BYTES_BETWEEN_CHECKS = 1 << 22
_SHUFFLE_BYTES = 1 << 28
_BYTES_AROUND_A_RECORD = 256
"""About what the shuffle buffer spends on a record besides its content."""

as_written = tf.autograph.experimental.do_not_convert


@dataclasses.dataclass(frozen=True)
class Output:
    path: str
    manifest: Manifest
    fingerprint: tf.Tensor
    """Of the manifest's bytes."""

    @classmethod
    def open(cls, path: str) -> Self:
        scheme = path.partition("://")[0]
        if not files.is_local(path) and scheme not in tf.io.gfile.get_registered_schemes():
            raise Error(
                f"TensorFlow cannot read {scheme}:// paths. Copy {path} to a disk or mount it, "
                "and load it from there."
            )
        # In this order, a manifest that arrives in between fails the first epoch's check.
        stored = files.join(path, manifests.NAME)
        content = files.read(stored) if files.exists(stored) else b""
        return cls(path, check_whole(path), _fingerprint(content))


@dataclasses.dataclass(frozen=True)
class Span:
    """Consecutive rows of one shard."""

    output: Output
    shard: Shard
    start: int
    rows: int


def spans_of(output: Output, split: str) -> list[Span]:
    splits = output.manifest.splits
    if split not in splits:
        raise Error(f"{output.path} has no split {split!r}. Pass one of: {', '.join(splits)}.")
    return [Span(output, shard, 0, shard.rows) for shard in splits[split] if shard.rows]


def part(spans: Sequence[Span], index: int, count: int) -> list[Span]:
    """One of `count` runs of consecutive rows, so that a worker opens only its own shards."""
    total = sum(span.rows for span in spans)
    first, last = total * index // count, total * (index + 1) // count
    chosen, before = [], 0
    for span in spans:
        start, stop = max(first - before, 0), min(last - before, span.rows)
        if start < stop:
            chosen.append(dataclasses.replace(span, start=start, rows=stop - start))
        before += span.rows
    return chosen


def in_order(spans: Sequence[Span]) -> tf.data.Dataset:
    return _listed(spans).flat_map(_reader(spans))


def shuffled(spans: Sequence[Span], buffer_rows: int | None, seed: int | None) -> tf.data.Dataset:
    read = _reader(spans)
    blocks = (
        _listed(spans)
        .shuffle(max(len(spans), 1), seed)
        .interleave(
            as_written(lambda span: read(span).batch(_BLOCK_ROWS)),
            cycle_length=_OPEN_SHARDS,
            num_parallel_calls=tf.data.AUTOTUNE,
        )
    )
    return blocks.unbatch().shuffle(buffer_rows or _rows_that_fit(spans), seed)


def _rows_that_fit(spans: Sequence[Span]) -> int:
    """How many records fill the shuffle buffer, going by a few shards from all over the split."""
    sample = spans[:: len(spans) // _OPEN_SHARDS + 1]
    rows = sum(span.shard.rows for span in sample)
    size = sum(files.in_parallel(_uncompressed_bytes, sample)) + rows * _BYTES_AROUND_A_RECORD
    return max(1, _SHUFFLE_BYTES * rows // max(size, 1))


def _uncompressed_bytes(span: Span) -> int:
    size = span.shard.bytes
    if not span.output.manifest.compression:
        return size
    with files.open_read(files.join(span.output.path, span.shard.path), start=size - 4) as stream:
        # A gzip file ends with its content's size, modulo 4 GB.
        return max(size, int.from_bytes(stream.read(4), "little"))


def _listed(spans: Sequence[Span]) -> tf.data.Dataset:
    """The spans as dicts of tensors. Each epoch first checks that the outputs are unchanged."""

    def column(values: Any, dtype: tf.DType) -> tf.Tensor:
        return tf.convert_to_tensor(list(values), dtype)

    listed = {
        "path": column((files.join(s.output.path, s.shard.path) for s in spans), tf.string),
        "compression": column(
            ((s.output.manifest.compression or "").upper() for s in spans), tf.string
        ),
        "start": column((span.start for span in spans), tf.int64),
        "rows": column((span.rows for span in spans), tf.int64),
        "output": column((span.output.path for span in spans), tf.string),
        "fingerprint": column((span.output.fingerprint for span in spans), tf.int64),
        "rows_between_checks": column(
            (max(1, _BYTES_BETWEEN_CHECKS * s.shard.rows // s.shard.bytes) for s in spans), tf.int64
        ),
    }
    fingerprints = {span.output.path: span.output.fingerprint for span in spans}

    def checked(_: tf.Tensor) -> tf.data.Dataset:
        with tf.control_dependencies([_unchanged(*each) for each in fingerprints.items()]):
            return tf.data.Dataset.from_tensor_slices(listed)

    return tf.data.Dataset.range(1).flat_map(as_written(checked))


def _reader(spans: Sequence[Span]) -> Any:
    # A name that holds the shard's checksum never means other rows. Format 1's names are reused.
    names_are_safe = all(span.shard.sha256[:8] in span.shard.path for span in spans)
    are_whole = all(span.rows == span.shard.rows for span in spans)

    def read(span: dict[str, tf.Tensor]) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(span["path"], span["compression"], _READ_BUFFER_BYTES)
        if not are_whole:
            records = records.skip(span["start"]).take(span["rows"])
        if names_are_safe:
            return records

        def checked(block: tf.Tensor) -> tf.Tensor:
            # A commit removes the manifest before any shard, so this vouches for all read so far.
            with tf.control_dependencies([_unchanged(span["output"], span["fingerprint"])]):
                return tf.identity(block)

        return records.batch(span["rows_between_checks"]).map(as_written(checked)).unbatch()

    return as_written(read)


def _unchanged(output: Any, fingerprint: Any) -> tf.Operation:
    content = tf.io.read_file(tf.strings.join([output, manifests.NAME], "/"))
    message = " was written again after it was loaded. Call tfs.load_dataset again."
    same = tf.equal(_fingerprint(content), fingerprint)
    return tf.raw_ops.Assert(condition=same, data=[tf.strings.join([output, message])])


def _fingerprint(content: Any) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(content, tf.int64.max)

"""statistics.parquet: the figures behind the report, one row for each split and feature."""

import gzip
import itertools
import math
import struct
from collections.abc import Iterator, Mapping
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from tft_sparse.output.manifest import Manifest
from tft_sparse.output.report.tally import TOTALS, FeatureTally, Tally
from tft_sparse.output.verify import read_listed, verify
from tft_sparse.schema.features import DType, Feature, value_type
from tft_sparse.storage import files

NAME = "statistics.parquet"

_DTYPES: tuple[DType, ...] = ("int64", "float32", "string")
_SCHEMA = pa.schema(
    {
        "split": pa.string(),
        "feature": pa.string(),
        **{name: pa.float64() if name == "total" else pa.int64() for name in TOTALS},
        "low": pa.float64(),
        "high": pa.float64(),
        "longest": pa.int64(),
        "length_bins": pa.large_list(pa.int64()),
        "counts": pa.large_list(pa.int64()),
        "sample_of": pa.int64(),
        "sample_stride": pa.int64(),
        **{f"sample_{dtype}": pa.large_list(value_type(dtype)) for dtype in _DTYPES},
    }
)


def to_parquet(tallies: Mapping[str, Tally]) -> bytes:
    rows = [
        {
            "split": split,
            "feature": name,
            **{key: getattr(tally, key) for key in (*TOTALS, "longest", "length_bins", "counts")},
            "low": float(tally.low),
            "high": float(tally.high),
            "sample_of": tally.sample.seen,
            "sample_stride": tally.sample.stride,
            f"sample_{tally.feature.dtype}": tally.sample.values.to_numpy(zero_copy_only=False),
        }
        for split, own in tallies.items()
        for name, tally in own.features.items()
    ]
    stream = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), stream, compression="zstd")
    return stream.getvalue().to_pybytes()


def load(output: str, manifest: Manifest) -> dict[str, Tally]:
    """An output's statistics by split: as saved, or for format 1 counted from its shards."""
    tallies = {split: Tally(manifest.features, manifest.vocabularies) for split in manifest.splits}
    if all(file.path != NAME for file in manifest.files):
        verify(output)
        for split, shards in manifest.splits.items():
            for shard in shards:
                _recount(files.join(output, shard.path), manifest, tallies[split])
        return tallies
    for batch in pq.ParquetFile(pa.py_buffer(read_listed(output, manifest, NAME))).iter_batches():
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for row in range(len(batch)):
            saved = {key: column[row] for key, column in columns.items()}
            _restore(tallies[saved["split"].as_py()].features[saved["feature"].as_py()], saved)
    return tallies


def _restore(tally: FeatureTally, saved: Mapping[str, pa.Scalar]) -> None:
    for key in (*TOTALS, "longest", "low", "high"):
        setattr(tally, key, saved[key].as_py())
    if tally.feature.dtype == "int64" and math.isfinite(tally.low):
        tally.low, tally.high = int(tally.low), int(tally.high)
    tally.length_bins = saved["length_bins"].values.to_numpy()
    tally.counts = saved["counts"].values.to_numpy()
    tally.sample.seen, tally.sample.stride = (
        saved["sample_of"].as_py(),
        saved["sample_stride"].as_py(),
    )
    tally.sample.values = saved[f"sample_{tally.feature.dtype}"].values


def _recount(path: str, manifest: Manifest, tally: Tally) -> None:
    from tfx_bsl.coders import example_coder

    decoder = example_coder.ExamplesToRecordBatchDecoder()
    with files.open_read(path) as stream:
        records = read_records(gzip.GzipFile(fileobj=stream) if manifest.compression else stream)
        while some := list(itertools.islice(records, 1000)):
            batch = decoder.DecodeBatch(some)
            decoded = dict(zip(batch.schema.names, batch.columns, strict=True))
            tally.add(
                {
                    key: _lists(decoded.get(key), feature, place, len(some))
                    for name, feature in manifest.features.items()
                    for place, key in enumerate(feature.stored_keys(name))
                }
            )


def _lists(decoded: pa.Array | None, feature: Feature, place: int, rows: int) -> pa.Array:
    """The decoder knows no type for a key that is empty in every row."""
    if decoded is not None and not pa.types.is_null(decoded.type):
        return decoded
    return pa.array([[]] * rows, pa.large_list(value_type("int64" if place else feature.dtype)))


def read_records(stream: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    """The records of a TFRecord file whose checksum has been verified."""
    while header := stream.read(12):
        yield stream.read(struct.unpack_from("<Q", header)[0] + 4)[:-4]

"""Reading, writing and checking as PTransforms that mix with `tft_beam`'s."""

import dataclasses
import os
import uuid
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.shared import Shared
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.public.tfxio import TensorAdapterConfig

from tft_sparse import tables
from tft_sparse.errors import Error
from tft_sparse.job import publishing
from tft_sparse.job.options import WriteOptions
from tft_sparse.job.source import Source, Spread
from tft_sparse.job.splits import DEFAULT, Splits
from tft_sparse.job.write import count_rows
from tft_sparse.job.writer import Writer, Written
from tft_sparse.output import verify
from tft_sparse.output.folder import OutputFolder
from tft_sparse.output.manifest import Manifest, Shard
from tft_sparse.records import round_trip
from tft_sparse.records.python_rows import shard_rows
from tft_sparse.records.specs import parsing_spec, tensor_representation
from tft_sparse.schema.features import Feature
from tft_sparse.storage import files
from tft_sparse.transform import saving
from tft_sparse.transform.transformer import Transformer
from tft_sparse.upstream.beam_sdk import MixedInputTransform

__all__ = ["CheckRoundTrip", "ReadTFRecords", "ReadTable", "WriteTFRecords"]

_PARTS = 16
"""A pipeline's own workers are not known here, so plan for this many."""


class ReadTable(beam.PTransform):
    """Reads any input of `tfs.run` as the dataset that `tft_beam.AnalyzeDataset` takes."""

    def __init__(self, input: str | os.PathLike[str], **read_options: Any) -> None:
        super().__init__()
        options = tables.ReadOptions(**read_options)
        if options.max_bad_rows:
            raise Error("ReadTable has nowhere to save rejected rows. Use tfs.run for that.")
        self._input = os.fspath(input)
        self._table = tables.open_table(self._input, options)

    def expand(self, start: Any) -> Any:
        source = Source(self._table, Splits.parse(None, None), _PARTS)
        batches = (
            start
            | beam.Impulse()
            | "Plan" >> beam.FlatMap(lambda _: source.parts(list(source.table.features)))
            | Spread()
            | "Read" >> beam.FlatMap(_batches, source)
        )
        return batches, _TableConfig(self._input, self._table)


def _batches(part: Any, source: Source) -> Iterator[pa.RecordBatch]:
    return (chunk.batch for chunk in source.chunks(part, "reading") if len(chunk.batch))


class _TableConfig(TensorAdapterConfig):
    """Also tells `WriteTFRecords` where the batches came from. Pickling leaves that out."""

    def __init__(self, input: str, table: tables.Table) -> None:
        self.input, self.table = input, table
        super().__init__(
            pa.schema({name: feature.arrow_type for name, feature in table.features.items()}),
            {
                name: schema_pb2.TensorRepresentation(**tensor_representation(name, feature))
                for name, feature in table.features.items()
            },
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (TensorAdapterConfig,), self.__getstate__()


class WriteTFRecords(MixedInputTransform):
    """`(dataset, transform_fn)` in, as for `tft_beam.TransformDataset`; the output's path out.

    Writes a whole output folder, with the round trip. It applies the transform itself, because
    `TransformDataset` closes gaps before any later step could see them.
    """

    def __init__(
        self, output: str | os.PathLike[str], *, overwrite: bool = False, **write_options: Any
    ) -> None:
        super().__init__()
        self._options = WriteOptions(**write_options)
        self._overwrite = overwrite
        with OutputFolder(output, overwrite, [DEFAULT]) as folder:
            self._output, self._staging = folder.path, folder.staging

    def collections(self, inputs: Any) -> list[beam.PCollection]:
        if not (isinstance(inputs[0], tuple) and isinstance(inputs[0][1], _TableConfig)):
            raise Error(
                "WriteTFRecords takes (dataset, transform_fn): the dataset as ReadTable gives it, "
                "not yet transformed, and the result of AnalyzeDataset or ReadTransformFn."
            )
        (batches, _), (model, metadata) = inputs
        deferred = [metadata.deferred_metadata] if hasattr(metadata, "deferred_metadata") else []
        return [batches, model, *deferred]

    def expand(self, inputs: Any) -> beam.PCollection:
        (batches, config), (model, metadata) = inputs
        staging = self._staging
        asset_map = getattr(metadata, "asset_map", None) or {}
        if hasattr(metadata, "deferred_metadata"):
            metadata = beam.pvalue.AsSingleton(metadata.deferred_metadata)
        fitted = beam.pvalue.AsSingleton(model | beam.Map(_copy, metadata, asset_map, staging))
        write = _WriteBundle(config.table.features, staging, self._options)
        contents = publishing.Contents(
            config.input, config.table.describe(), [DEFAULT], self._options
        )
        folder = (self._output, self._overwrite, [DEFAULT], staging)
        return (
            batches
            | beam.ParDo(write, fitted)
            | beam.CombineGlobally(lambda parts: Written.merged(parts))
            | beam.Map(_publish, fitted, contents, folder, config.table)
        )


def _copy(model: str, metadata: Any, asset_map: Any, staging: str) -> saving.Fitted:
    folder = files.join(staging, f"transform-{uuid.uuid4().hex}")
    return saving.copy_stock(model, metadata.schema, asset_map, folder)


def _publish(written: Any, fitted: Any, contents: Any, folder: Any, table: Any) -> str:
    with OutputFolder(*folder) as claimed:
        table.check_unchanged()
        publishing.publish(claimed, contents, fitted, written)
    return claimed.path


class _WriteBundle(beam.DoFn):
    def __init__(self, features: dict[str, Feature], staging: str, options: WriteOptions) -> None:
        self._features, self._staging, self._options = features, staging, options
        self._shared = Shared()

    def start_bundle(self) -> None:
        self._writer: Writer | None = None
        self._batches = 0

    def process(self, batch: pa.RecordBatch, fitted: Any) -> None:
        if self._writer is None:
            transformer = self._shared.acquire(lambda: Transformer(fitted, self._features))
            self._writer = Writer(transformer, self._staging, self._options, place=0)
        self._writer.written.rows_read += len(batch)
        for piece in self._writer.pieces(batch):
            self._writer.append(self._writer.prepare(self._batches, DEFAULT, piece))
            self._batches += 1

    def finish_bundle(self) -> Iterator[Any]:
        if self._writer is not None:
            self._writer.close()
            count_rows(self._writer.written)
            yield GlobalWindows.windowed_value(self._writer.written)


class _OverShards(beam.PTransform):
    """Starts from a pipeline and `output`, or from the result of `WriteTFRecords`."""

    def __init__(
        self, output: str | os.PathLike[str] | None = None, split: str | None = None
    ) -> None:
        super().__init__()
        self._output, self._split = output, split

    def shards(self, start: Any) -> beam.PCollection:
        if isinstance(start, beam.PCollection) == (self._output is not None):
            raise Error(
                f"{type(self).__name__} needs either an output folder or the result of "
                "WriteTFRecords."
            )
        if self._output is not None:
            start = start | beam.Create([files.absolute(self._output)])
        return start | beam.FlatMap(_list_shards, self._split) | Spread()


def _list_shards(output: str, split: Any) -> Iterator[tuple[int, Any]]:
    manifest: Manifest = verify.check_whole(output)
    if split is not None and split not in manifest.splits:
        raise Error(f"{output} has no split {split!r}. It has: {', '.join(manifest.splits)}.")
    shards: list[Shard] = manifest.shards if split is None else manifest.splits[split]
    for place, shard in enumerate(shards):
        located = dataclasses.replace(shard, path=files.join(output, shard.path))
        yield place, (located, manifest.features)


class ReadTFRecords(_OverShards):
    """The rows of a finished output, or of one split, as dicts of plain Python values."""

    def expand(self, start: Any) -> beam.PCollection:
        return self.shards(start) | beam.FlatMapTuple(
            lambda shard, features: shard_rows(shard.path, features)
        )


class CheckRoundTrip(_OverShards):
    """Parses every shard again and compares it with the manifest. Gives the number of rows."""

    def expand(self, start: Any) -> beam.PCollection:
        return self.shards(start) | beam.MapTuple(_checked_rows) | beam.CombineGlobally(sum)


def _checked_rows(shard: Any, features: Any) -> int:
    round_trip.check_shard(shard, parsing_spec(features))
    return shard.rows

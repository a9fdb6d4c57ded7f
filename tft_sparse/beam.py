"""The job's steps as PTransforms, for pipelines of your own. They mix with `tft_beam`'s."""

import dataclasses
import os
from typing import Any

import apache_beam as beam

from tft_sparse import tables
from tft_sparse.engines.beam.spreading import Spread
from tft_sparse.errors import Error
from tft_sparse.job import own_pipeline
from tft_sparse.job.options import checked_path
from tft_sparse.options import keywords_in_errors
from tft_sparse.output.folder import OutputFolder
from tft_sparse.records import round_trip
from tft_sparse.records.python_rows import shard_rows
from tft_sparse.upstream import beam_sdk

__all__ = ["CheckRoundTrip", "ReadTFRecords", "ReadTable", "WriteTFRecords"]

Path = str | os.PathLike[str]


class ReadTable(beam.PTransform):
    """Reads a table as `(batches, config)`, the dataset that `tft_beam.AnalyzeDataset` takes.

    Args:
        input: Any input of `tfs.run`.
        **options: Its options for reading, such as `schema` and `columns`; on files, not `where` or
            `query`. Rows that
            `max_bad_rows` sets aside are saved by the `WriteTFRecords` that is given `config`.
    """

    @keywords_in_errors()
    def __init__(self, input: Any, **options: Any) -> None:
        super().__init__()
        self._reading = own_pipeline.Reading(input, tables.ReadOptions.from_keywords(**options))

    def expand(self, start: Any) -> Any:
        parts = start | beam.Impulse() | "Plan" >> beam.FlatMap(self._reading.plan) | Spread()
        read = parts | "Read" >> beam.FlatMap(self._reading.read).with_outputs(
            "rejected", main="ok"
        )
        return read.ok, own_pipeline.TableConfig(self._reading, read.rejected)


class WriteTFRecords(beam_sdk.MixedInputTransform):
    """`(dataset, transform_fn)` in, as for `tft_beam.TransformDataset`; the output's path out.

    Writes a whole output folder, with the round trip. It applies the transform itself, because
    `TransformDataset` closes gaps before any later step could see them.

    Args:
        output: The folder to write. It is claimed for as long as the pipeline runs.
        **options: The options of `tfs.run` for writing, and `split` and `split_key`.
    """

    @keywords_in_errors()
    def __init__(self, output: Path, **options: Any) -> None:
        super().__init__()
        self._options = given = own_pipeline.WritingOptions.from_keywords(**options)
        self._output = checked_path(output, "`output`")
        with OutputFolder(self._output, given.overwrite, given.splits.names) as folder:
            # Entering refuses a folder that is in the way, and finishes a commit that was cut.
            if folder.recovered:
                self._options = dataclasses.replace(given, overwrite=True)

    def collections(self, inputs: Any) -> list[beam.PCollection]:
        if not (
            isinstance(inputs[0], tuple) and isinstance(inputs[0][1], own_pipeline.TableConfig)
        ):
            raise Error(
                "WriteTFRecords takes (dataset, transform_fn): the dataset as ReadTable gives it, "
                "not yet transformed, and the result of AnalyzeDataset or ReadTransformFn."
            )
        (batches, config), (model, metadata) = inputs
        return [batches, config.rejected, model, *beam_sdk.deferred(metadata)]

    @keywords_in_errors()
    def expand(self, inputs: Any) -> beam.PCollection:
        (batches, config), (model, metadata) = inputs
        folder = OutputFolder(self._output, self._options.overwrite, self._options.splits.names)
        beam_sdk.hold_while_running(batches.pipeline, own_pipeline.claim(folder))
        writing = own_pipeline.Writing(config.reading, folder, self._options)
        asset_map = getattr(metadata, "asset_map", None) or {}
        metadata = next(map(beam.pvalue.AsSingleton, beam_sdk.deferred(metadata)), metadata)
        copied = model | beam.Map(writing.copy_transform, metadata, asset_map)
        fitted = beam.pvalue.AsSingleton(copied)
        rows = (batches, config.rejected) | beam.Flatten()
        written = rows | beam.ParDo(own_pipeline.WriteBundle(writing), fitted)
        return copied | beam.Map(writing.publish, beam.pvalue.AsIter(written))


class _OverShards(beam.PTransform):
    def __init__(self, output: Path | None = None, split: str | None = None) -> None:
        super().__init__()
        self._output, self._split = output, split

    def shards(self, start: Any) -> beam.PCollection:
        if isinstance(start, beam.PCollection) == (self._output is not None):
            raise Error(
                f"{type(self).__name__} needs either an output folder or the result of "
                "WriteTFRecords."
            )
        if self._output is not None:
            start = start | beam.Create([checked_path(self._output, "`output`")])
        return start | beam.FlatMap(own_pipeline.list_shards, self._split) | Spread()


class ReadTFRecords(_OverShards):
    """The rows of a finished output, as dicts of plain Python values.

    Args:
        output: The folder; or leave it out, and apply this to the result of `WriteTFRecords`.
        split: One split to read; all by default.
    """

    def expand(self, start: Any) -> beam.PCollection:
        return self.shards(start) | beam.FlatMapTuple(
            lambda shard, features, _: shard_rows(shard.path, features)
        )


class CheckRoundTrip(_OverShards):
    """Parses every shard again and compares it with the manifest. Gives the number of rows.

    Args:
        output: As for `ReadTFRecords`.
        split: As for `ReadTFRecords`.
    """

    def expand(self, start: Any) -> beam.PCollection:
        checked = self.shards(start) | beam.MapTuple(round_trip.check_shard_of)
        return checked | beam.CombineGlobally(sum)

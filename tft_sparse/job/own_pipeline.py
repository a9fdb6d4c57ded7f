"""What the steps of `tfs.beam` do: the job's reading and writing, around a user's own steps."""

import contextlib
import dataclasses
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from tfx_bsl.public.tfxio import TensorAdapterConfig

from tft_sparse import tables
from tft_sparse.errors import Error
from tft_sparse.job import publishing
from tft_sparse.job.options import WriteOptions, input_name
from tft_sparse.job.source import Source
from tft_sparse.job.splits import SplitOptions
from tft_sparse.job.write import WritePass
from tft_sparse.job.writer import Writer
from tft_sparse.options import keywords_in_errors
from tft_sparse.output import verify
from tft_sparse.output.folder import OutputFolder
from tft_sparse.storage import files
from tft_sparse.transform import raw_metadata, saving
from tft_sparse.transform.folders import Fitted

_PARTS = 16
"""A pipeline's own workers are not known here, so plan for this many."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WritingOptions(WriteOptions, SplitOptions):
    pass


class Reading:
    def __init__(self, input: Any, options: tables.ReadOptions) -> None:
        self.name = input_name(input)
        self.max_bad_rows = options.max_bad_rows
        self.source = Source(tables.open_table(input, options), SplitOptions().splits, _PARTS)

    def plan(self, _: bytes) -> Iterator[tuple[int, Any]]:
        return enumerate(self.source.parts(list(self.source.table.features)))

    def read(self, part: Any) -> Any:
        with keywords_in_errors():
            for rows in self.source.chunks(part, "reading"):
                if len(rows.batch):
                    yield rows.batch
                if rows.rejected:
                    rejected = dataclasses.replace(
                        rows, batch=rows.batch.filter([False] * len(rows.batch))
                    )
                    yield beam.pvalue.TaggedOutput("rejected", rejected)


class TableConfig(TensorAdapterConfig):
    """Also tells `WriteTFRecords` where the batches came from. Pickling leaves that out."""

    def __init__(self, reading: Reading, rejected: beam.PCollection) -> None:
        self.reading, self.rejected = reading, rejected
        features = reading.source.table.features.items()
        super().__init__(
            pa.schema({name: feature.arrow_type for name, feature in features}),
            raw_metadata.arrow_representations(reading.source.table.columns),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (TensorAdapterConfig,), self.__getstate__()


class Writing:
    """The job's last pass, but for its plan: the batches come from the pipeline."""

    def __init__(self, reading: Reading, folder: OutputFolder, options: WritingOptions) -> None:
        self._folder = folder.path, options.overwrite, options.splits.names, folder.staging
        source = dataclasses.replace(reading.source, splits=options.splits)
        source.splits.columns(source.table.features)
        contents = publishing.Contents(
            reading.name, source.table.describe(), source.splits.names, options
        )
        self.last = WritePass(source, folder.staging, contents, reading.max_bad_rows)

    def copy_transform(self, model: str, metadata: Any, asset_map: Any) -> Fitted:
        folder = files.join(self.last.staging, f"transform-{uuid.uuid4().hex}")
        return saving.copy_stock(
            model, metadata.schema, asset_map, folder, self.last.source.table.columns
        )

    def publish(self, fitted: Any, written: Iterable[Any]) -> str:
        with keywords_in_errors(), OutputFolder(*self._folder) as folder:
            if folder.recovered:  # This is a retry, and entering has finished the first attempt.
                return folder.path
            prepared = self.last.finish(enumerate(written), [fitted])
            self.last.source.table.check_unchanged()
            publishing.commit(folder, prepared)
        return folder.path


@contextlib.contextmanager
def claim(folder: OutputFolder) -> Iterator[None]:
    with keywords_in_errors(), folder:
        yield


class WriteBundle(beam.DoFn):
    """Batches, and the rejected rows that `Reading` gave, in; one `Written` for a bundle out."""

    def __init__(self, writing: Writing) -> None:
        self._last = writing.last

    def start_bundle(self) -> None:
        self._writer: Writer | None = None

    def process(self, rows: Any, fitted: Any) -> None:
        with keywords_in_errors():
            self._writer = self._writer or self._last.writer(fitted, place=0)
            self._writer.write(
                [rows if isinstance(rows, tables.FeatureRows) else tables.FeatureRows(rows)]
            )

    def finish_bundle(self) -> Any:
        if self._writer is not None:
            self._writer.close()
            yield GlobalWindows.windowed_value(self._writer.written)


def list_shards(output: str, split: Any) -> Iterator[tuple[int, Any]]:
    manifest = verify.check_whole(output)
    if split is not None and split not in manifest.splits:
        raise Error(f"{output} has no split {split!r}. It has: {', '.join(manifest.splits)}.")
    for place, shard in enumerate(manifest.shards if split is None else manifest.splits[split]):
        located = dataclasses.replace(shard, path=files.join(output, shard.path))
        yield place, (located, manifest.features, manifest.format_version)

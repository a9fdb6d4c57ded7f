"""The steps of `counting` as an analyzer: thin PTransforms, which stock `tft_beam` runs.

Our job calls the plain functions itself, and takes only `WriteFiles.specs` from here.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from apache_beam.transforms.window import GlobalWindows

from tft_sparse.analyzers.combining import require_preprocessing_fn
from tft_sparse.analyzers.vocabularies import counting
from tft_sparse.upstream import tft_analyzers


def analyze(specs: Sequence[counting.Spec], inputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, ...]:
    """Adds an analyzer of each spec's input vectors in turn. Gives the paths of their files."""
    require_preprocessing_fn()
    file_count = sum(spec.file_count for spec in specs)
    steps = CountTokens(specs), _CountsCoder(), WriteFiles(specs)
    return tft_analyzers.file_analyzer(inputs, *steps, file_count)


class CountTokens(beam.PTransform):
    """Tuples of analyzer inputs in, `(partition, counts)` pairs out."""

    def __init__(self, specs: Sequence[counting.Spec]) -> None:
        super().__init__()
        self._specs = specs

    def __repr__(self) -> str:
        # TFT builds its cache keys from this.
        return f"CountTokens({[spec.columns for spec in self._specs]})"

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.ParDo(_Count(self._specs)).with_output_types(tuple[int, Any])


class WriteFiles(tft_beam.experimental.PTransformAnalyzer):
    """`(partition, counts)` pairs in, one collection for each path out."""

    def __init__(self, specs: Sequence[counting.Spec]) -> None:
        super().__init__()
        self.specs = list(specs)

    def expand(self, counts: beam.PCollection) -> Any:
        partitions = counts | beam.GroupByKey() | beam.Values()
        kept = beam.pvalue.AsIter(partitions | beam.Map(counting.merge_partition, self.specs))
        tags = [str(index) for index in range(sum(spec.file_count for spec in self.specs))]
        write = beam.FlatMap(_write, kept, self.specs, self.base_temp_dir).with_outputs(*tags)
        paths = counts.pipeline | beam.Impulse() | write
        return tuple(paths[tag] for tag in tags)


def _write(_: bytes, kept: Any, specs: Any, folder: str) -> Iterator[beam.pvalue.TaggedOutput]:
    for index, path in enumerate(counting.write_files(kept, specs, folder)):
        yield beam.pvalue.TaggedOutput(str(index), path)


class _Count(beam.DoFn):
    def __init__(self, specs: Sequence[counting.Spec]) -> None:
        self._specs = specs

    def start_bundle(self) -> None:
        self._counter = counting.TokenCounter(self._specs)

    def process(self, inputs: Sequence[Any]) -> Iterator[tuple[int, pa.RecordBatch]]:
        return self._counter.add(inputs)

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._counter.flush())


class _CountsCoder(tft_analyzers.CacheCoder):
    def encode_cache(self, counts: tuple[int, pa.RecordBatch]) -> bytes:
        partition, batch = counts
        return bytes([partition]) + b"".join([batch.schema.serialize(), batch.serialize()])

    def decode_cache(self, encoded: bytes) -> tuple[int, pa.RecordBatch]:
        return encoded[0], pa.ipc.open_stream(encoded[1:]).read_next_batch()

"""Writes the final trace as the folders that `tft.TFTransformOutput` opens."""

import dataclasses
import json
import os
import tempfile
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tft_sparse.analyzers.vocabularies import vocabulary_file
from tft_sparse.analyzers.vocabularies.vocabulary_lookup import APPLIED
from tft_sparse.errors import Error
from tft_sparse.output import manifest
from tft_sparse.records.specs import describe
from tft_sparse.rows import ids, marks, rows
from tft_sparse.schema.features import Feature
from tft_sparse.storage import files
from tft_sparse.transform import graphs
from tft_sparse.transform.tracing import Trace
from tft_sparse.upstream import tft_analyzers, tft_graphs
from tft_sparse.upstream.tf_functions import Subgraph

MODEL = tft.TFTransformOutput.TRANSFORM_FN_DIR
METADATA = tft.TFTransformOutput.TRANSFORMED_METADATA_DIR
_ASSET_MAP = files.join(METADATA, tft.TFTransformOutput.ASSET_MAP)


@dataclasses.dataclass(frozen=True)
class Fitted:
    folder: str
    """Holds the two folders of a saved transform."""
    features: dict[str, Feature]
    vocabularies: dict[str, manifest.VocabularyEntry]


def save(trace: Trace, folder: str) -> Fitted:
    schema = _schema(trace)
    # TensorFlow opens few of Beam's file systems, and takes a path with brackets for a glob.
    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as local:
        tft_graphs.save(trace.module, trace.function, files.join(local, MODEL))
        applied: dict[str, int | None] = {}
        for name, buckets in trace.graph.get_collection(APPLIED):
            applied[name] = buckets if applied.get(name, buckets) == buckets else None
        fitted = _complete(local, schema, dict(tft_analyzers.named_assets(trace.graph)), applied)
        copy_tree(local, folder)
    features = {}
    for name, output in trace.outputs.items():
        id_range = ids.id_range_of(rows.values_of(output))
        if id_range is None and isinstance(output, tf.SparseTensor):
            id_range = marks.of(output.indices).id_range  # Its last axis counts ids.
        vocabulary = id_range.vocabulary if id_range else None
        features[name] = dataclasses.replace(fitted.features[name], vocabulary=vocabulary)
    return Fitted(folder, features, fitted.vocabularies)


def copy_stock(model: str, schema: Any, asset_map: Mapping[str, str], folder: str) -> Fitted:
    """Saves what `tft_beam.AnalyzeDataset` or `ReadTransformFn` gave."""
    output = model.rsplit("/", 1)[0]
    if files.exists(files.join(output, manifest.NAME)):
        return copy_earlier(output, manifest.read_manifest(output), folder)
    if files.exists(path := files.join(output, _ASSET_MAP)):
        asset_map = json.loads(files.read(path))
    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as scratch:
        copy_tree(model, files.join(scratch, MODEL))
        fitted = _complete(scratch, schema, asset_map, {})
        copy_tree(scratch, folder)
    return dataclasses.replace(fitted, folder=folder)


def copy_earlier(output: str, earlier: manifest.Manifest, folder: str) -> Fitted:
    """Takes the transform of an earlier output, and refuses one that has been altered."""
    for file in earlier.files:
        if file.path.split("/")[0] in (MODEL, METADATA):
            source, copy = files.join(output, file.path), files.join(folder, file.path)
            if not files.exists(source) or files.sha256(source) != file.sha256:
                raise Error(f"{source} is missing, or has changed since it was written.")
            files.copy(source, copy)
    return Fitted(folder, earlier.features, earlier.vocabularies)


def copy_tree(source: str, destination: str) -> None:
    for entry in files.walk(source):
        if "/." not in (path := entry.path.removeprefix(source)):
            files.copy(entry.path, destination + path)


def _complete(
    folder: str, schema: Any, filenames: Mapping[str, str], applied: Mapping[str, int | None]
) -> Fitted:
    """Writes the metadata beside a local SavedModel."""
    tft_graphs.write_metadata(tft.DatasetMetadata(schema), files.join(folder, METADATA))
    vocabularies = _vocabularies(folder, filenames, applied)
    asset_map = {name: os.path.basename(known.path) for name, known in vocabularies.items()}
    files.write(files.join(folder, _ASSET_MAP), json.dumps(asset_map).encode())
    features = describe(tft_graphs.feature_spec(schema), tft_graphs.id_ranges(schema))
    return Fitted(folder, features, vocabularies)


def _schema(trace: Trace) -> Any:
    for name, output in trace.outputs.items():
        if isinstance(output, tf.Tensor) and not output.shape[1:].is_fully_defined():
            raise Error(
                f"output {name!r} is dense with shape {output.shape}, so its width could change "
                "with the batch. Use tfs.to_dense(x, length) for a fixed width."
            )
    return tft_graphs.infer_schema(trace.outputs, trace.graph, _Session(trace))


class _Session:
    """Evaluates schema annotations in the trace at hand, where TFT would trace once more."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def run(self, fetches: Any) -> Any:
        if isinstance(fetches, dict):
            return dict(zip(fetches, self.run(list(fetches.values())), strict=True))
        leaves = tf.nest.flatten(fetches)
        values = [tf.get_static_value(leaf) for leaf in leaves]
        if unknown := [place for place, value in enumerate(values) if value is None]:
            trace, wanted = self._trace, [leaves[place] for place in unknown]
            blanks = graphs.arguments(trace.specs, {}, nrows=1)
            function = Subgraph(trace.graph, trace.graph.inputs, wanted)
            computed = function(blanks + trace.function.captured_inputs)
            for place, value in zip(unknown, computed, strict=True):
                values[place] = value.numpy()
        return tf.nest.pack_sequence_as(fetches, values)


def _vocabularies(
    folder: str, filenames: Mapping[str, str], num_oov_buckets: Mapping[str, int | None]
) -> dict[str, manifest.VocabularyEntry]:
    assets = files.join(folder, MODEL, tf.saved_model.ASSETS_DIRECTORY)
    paths = {name: files.join(assets, os.path.basename(file)) for name, file in filenames.items()}
    sizes = {name: _size(path) for name, path in paths.items() if files.exists(path)}
    return {
        name: manifest.VocabularyEntry(
            os.path.relpath(paths[name], folder), size, num_oov_buckets.get(name)
        )
        for name, size in sizes.items()
    }


def _size(path: str) -> int:
    if path.endswith(".tfrecord.gz"):
        return sum(len(batch) for batch in tf.data.TFRecordDataset(path, "GZIP").batch(1 << 16))
    return vocabulary_file.count_tokens(path)

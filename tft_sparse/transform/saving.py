"""Writes a transform as the folders that `tft.TFTransformOutput` opens."""

import dataclasses
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from tft_sparse.analyzers import learned
from tft_sparse.analyzers.vocabularies.vocabulary_lookup import APPLIED
from tft_sparse.errors import Error
from tft_sparse.output import layout, manifest
from tft_sparse.rows import ids, marks, rows, stock_ids
from tft_sparse.schema import tfmd
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.transform import folders, graphs, raw_metadata
from tft_sparse.transform.folders import Fitted
from tft_sparse.transform.representations import Columns
from tft_sparse.transform.tracing import Trace
from tft_sparse.upstream import tft_analyzers, tft_graphs
from tft_sparse.upstream.tf_functions import Subgraph


def save(trace: Trace, folder: str) -> Fitted:
    schema = _schema(trace)
    # TensorFlow opens few of Beam's file systems, and takes a path with brackets for a glob.
    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as local:
        tft_graphs.save(trace.module, trace.function, files.join(local, folders.MODEL))
        filenames = dict(tft_analyzers.named_assets(trace.graph))
        vocabularies = folders.vocabularies(local, filenames, trace.graph.get_collection(APPLIED))
        asset_map = {name: os.path.basename(known.path) for name, known in vocabularies.items()}
        _write_output_metadata(local, schema, asset_map)
        _write_input_metadata(local, trace.columns)
        folders.copy_tree(local, folder)
    learned.save(folder, _learned(trace))
    described = tfmd.features_of(schema)
    features = {name: described[name] for name in trace.outputs}  # The schema sorts them.
    for name, output in trace.outputs.items():
        id_range = ids.id_range_of(rows.values_of(output))
        if id_range is None and isinstance(output, tf.SparseTensor):
            id_range = marks.of(output.indices).id_range  # Its last axis counts ids.
        if id_range is not None:
            features[name] = dataclasses.replace(
                features[name],
                vocabulary=id_range.vocabulary,
                zero_is_padding=id_range.zero_is_padding,
            )
        elif stock_ids.are_among(rows.values_of(output)):
            features[name] = dataclasses.replace(features[name], zero_is_padding=False)
    return Fitted(folder, trace.columns, features, vocabularies)


def _learned(trace: Trace) -> Iterator[learned.Learned]:
    inputs = graphs.Dependencies(trace.inputs, follow_control=False)
    for analyzer in {tuple(each.keys): each for each in trace.analyzers}.values():
        label, step = analyzer.stand_ins[0].name, analyzer.combiner or analyzer.last_step
        values = [trace.results[key] for key in analyzer.keys]
        yield learned.Learned(label, step, inputs.of(analyzer.inputs), values)


def copy_stock(
    model: str,
    schema: Any,
    asset_map: Mapping[str, str],
    folder: str,
    columns: Columns,
) -> Fitted:
    """Saves what `tft_beam.AnalyzeDataset` or `ReadTransformFn` gave."""
    output = model.rsplit("/", 1)[0]
    if files.exists(files.join(output, manifest.NAME)):
        return copy_earlier(output, manifest.read_manifest(output), folder)
    if files.exists(path := files.join(output, folders.ASSET_MAP)):
        asset_map = json.loads(files.read(path))
    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as local:
        folders.copy_tree(model, files.join(local, folders.MODEL))
        _write_output_metadata(local, schema, asset_map)
        fitted = folders.describe_stock(local, output, columns)
        _write_input_metadata(local, fitted.columns)
        folders.copy_tree(local, folder)
    return dataclasses.replace(fitted, folder=folder)


def copy_earlier(output: str, earlier: manifest.Manifest, folder: str) -> Fitted:
    """Takes the transform of an earlier output, and refuses one that has been altered."""

    def copy(file: manifest.File) -> None:
        source, destination = files.join(output, file.path), files.join(folder, file.path)
        if files.exists(source):
            files.copy(source, destination)
        if not files.exists(destination) or files.sha256(destination) != file.sha256:
            raise Error(f"{source} is missing, or has changed since it was written.")

    wanted = [file for file in earlier.files if file.path.split("/")[0] in folders.ALL]
    layout.require_inside(output, [file.path for file in wanted])
    files.in_parallel(copy, wanted)
    described = earlier.input_schema["features"]
    columns = {name: Column.from_description(entry) for name, entry in described.items()}
    if folders.INPUT_SCHEMA not in (file.path for file in wanted):
        _write_input_metadata(folder, columns)
    return Fitted(folder, columns, earlier.features, earlier.vocabularies)


def _write_input_metadata(folder: str, columns: Columns) -> None:
    schema = raw_metadata.example_schema(columns)
    files.write(files.join(folder, folders.INPUT_SCHEMA), _as_text(schema))


def _write_output_metadata(folder: str, schema: Any, asset_map: Mapping[str, str]) -> None:
    files.write(files.join(folder, folders.OUTPUT_SCHEMA), _as_text(schema))
    files.write(files.join(folder, folders.ASSET_MAP), json.dumps(asset_map).encode())


def _as_text(schema: Any) -> bytes:
    return text_format.MessageToString(schema).encode()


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
            blanks = [part for name in trace.inputs for part in graphs.blank_row(trace.specs[name])]
            function = Subgraph(trace.graph, trace.graph.inputs, wanted)
            computed = function(blanks + trace.function.captured_inputs)
            for place, value in zip(unknown, computed, strict=True):
                values[place] = value.numpy()
        return tf.nest.pack_sequence_as(fetches, values)

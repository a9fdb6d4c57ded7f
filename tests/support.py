"""Helpers that turn Python lists into each kind of tensor and back, and run functions on them."""

import pathlib

import apache_beam as beam
import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

NAN, INF = float("nan"), float("inf")


def ragged(rows, dtype=None):
    if dtype is None:
        flat = np.array([value for row in rows for value in row])
        dtype = {"i": tf.int64, "b": tf.bool, "f": tf.float32}.get(flat.dtype.kind, tf.string)
    values = tf.constant([value for row in rows for value in row], dtype)
    lengths = tf.constant([len(row) for row in rows], tf.int64)
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)


def sparse(rows, dtype=None):
    return ragged(rows, dtype).to_sparse()


def dense(rows, dtype=None):
    """`[batch, k]` from lists, or `[batch]` from values."""
    if rows and isinstance(rows[0], list):
        return ragged(rows, dtype).to_tensor()
    return ragged([rows], dtype).values


def lists(tensor):
    """Plain Python rows, with text as `str`. A sparse tensor must be left-aligned and tight."""
    if isinstance(tensor, tf.SparseTensor | tf.compat.v1.SparseTensorValue):
        nrows, width = np.array(tensor.dense_shape)
        indices, rows = np.array(tensor.indices).tolist(), [[] for _ in range(nrows)]
        for (row, _), value in zip(indices, np.array(tensor.values).tolist(), strict=True):
            rows[row].append(value)
        assert indices == [[at, place] for at, row in enumerate(rows) for place in range(len(row))]
        assert width == max(map(len, rows), default=0)
        return _plain(rows)
    return _plain(tensor.to_list() if hasattr(tensor, "to_list") else np.array(tensor).tolist())


def entries(tensor):
    """A positional tensor's rows, as `{position: value}`. It must be in row-major order."""
    indices = np.array(tensor.indices).tolist()
    assert indices == sorted(indices)
    rows = [{} for _ in range(np.array(tensor.dense_shape)[0])]
    for (row, *position), value in zip(indices, np.array(tensor.values).tolist(), strict=True):
        assert tuple(position) not in rows[row]
        rows[row][tuple(position)] = _plain(value)
    return rows


def _plain(value):
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def assert_same(actual, expected):
    """Equal, with NaN equal to itself and floats compared as float32."""
    assert _comparable(actual) == _comparable(expected)


def _comparable(value):
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    if isinstance(value, float):
        return "NaN" if np.isnan(value) else float(np.float32(value))
    return value


def open_spec(tensor):
    """The spec that TFT would trace with: no batch size, and no width unless dense."""
    if isinstance(tensor, tf.SparseTensor):
        return tf.SparseTensorSpec([None] * tensor.shape.rank, tensor.dtype)
    if isinstance(tensor, tf.RaggedTensor):
        shape = [None] * tensor.shape.rank
        return tf.RaggedTensorSpec(shape, tensor.dtype, None, tensor.row_splits.dtype)
    return tf.TensorSpec([None, *tensor.shape[1:]][: tensor.shape.rank], tensor.dtype)


def trace(function, *tensors):
    specs = tf.nest.map_structure(open_spec, tensors)
    return tf.function(lambda *given: function(*given), autograph=False).get_concrete_function(
        *specs
    )


def eager(function):
    return function


def traced(function):
    """`function` as a graph, traced once for each kind and type of argument."""
    graphs = {}

    def call(*tensors):
        key = tuple(map(open_spec, tensors))
        if key not in graphs:
            graphs[key] = trace(function, *tensors)
        return graphs[key](*tensors)

    return call


def run_stock(preprocessing_fn, rows, feature_spec, folder, variants=((False, 100),)):
    """Analyzes and writes `rows` with stock tft_beam, and parses them with stock TensorFlow.

    Gives the `TFTransformOutput`, and the parsed features for each variant, which is a pair of
    `output_record_batches` and a batch size. Features must include the row number, "row".
    """
    folder = pathlib.Path(folder)
    metadata = tft.DatasetMetadata.from_feature_spec(feature_spec)
    with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(str(folder / "temp")):
        data = pipeline | beam.Create(rows, reshuffle=False), metadata
        transform = data | tft_beam.AnalyzeDataset(preprocessing_fn)
        _ = transform | tft_beam.WriteTransformFn(str(folder))
        for number, (record_batches, batch_size) in enumerate(variants):
            with tft_beam.Context(desired_batch_size=batch_size):
                _ = (
                    (data, transform)
                    | f"Apply{number}"
                    >> tft_beam.TransformDataset(output_record_batches=record_batches)
                    | f"Encode{number}" >> tft_beam.EncodeTransformedDataset()
                    | f"Write{number}" >> beam.io.WriteToTFRecord(str(folder / f"data{number}"))
                )
    output = tft.TFTransformOutput(str(folder))
    spec = output.transformed_feature_spec()
    parsed = {}
    for number, variant in enumerate(variants):
        shards = [str(path) for path in folder.glob(f"data{number}-*")]
        records = tf.stack(list(tf.data.TFRecordDataset(shards)))
        order = tf.argsort(tf.io.parse_example(records, {"row": spec["row"]})["row"])
        parsed[variant] = tf.io.parse_example(tf.gather(records, order), spec)
    return output, parsed

"""Runs a preprocessing_fn under stock tft_beam, on columns given as Python lists."""

import dataclasses
import tempfile

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

INT, FLOAT, TEXT = pa.int64(), pa.float32(), pa.large_binary()


def table_of(columns):
    """`columns` maps names to `(type, rows)`. Shorter columns end in empty rows."""
    nrows = max(len(rows) for _, rows in columns.values())
    return {
        name: (item, [*rows, *[[]] * (nrows - len(rows))]) for name, (item, rows) in columns.items()
    }


def batches_of(columns, batch_size):
    columns = table_of(columns)
    nrows = len(next(iter(columns.values()))[1])
    return [
        pa.record_batch(
            {
                name: pa.array(rows[start : start + batch_size], pa.large_list(item))
                for name, (item, rows) in columns.items()
            }
        )
        for start in range(0, nrows, batch_size)
    ]


def adapter_config(schema):
    representations = {name: schema_pb2.TensorRepresentation() for name in schema.names}
    for name, representation in representations.items():
        representation.varlen_sparse_tensor.column_name = name
    return TensorAdapterConfig(schema, representations)


@dataclasses.dataclass
class Fitted:
    """The saved transform of one analysis."""

    output: tft.TFTransformOutput
    columns: dict

    def __post_init__(self):
        self.layer = self.output.transform_features_layer()
        self.spec = self.output.transformed_feature_spec()
        self.results = self.apply(self.columns)

    def apply(self, columns):
        """Every output for these columns; the other inputs get empty rows."""
        absent = {name: (item, []) for name, (item, _) in self.columns.items()}
        dtypes = {INT: tf.int64, FLOAT: tf.float32, TEXT: tf.string}
        inputs = {
            name: tf.ragged.constant(rows, dtypes[item], ragged_rank=1).to_sparse()
            for name, (item, rows) in table_of(absent | columns).items()
        }
        return self.layer(inputs)

    def __getitem__(self, name):
        return as_lists(self.results[name])

    def scalar(self, name):
        return self[name][0]


def as_lists(tensor):
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.RaggedTensor.from_sparse(tensor)
    return tensor.to_list() if isinstance(tensor, tf.RaggedTensor) else tensor.numpy().tolist()


def per_row(inputs, scalar):
    """An analyzer's result as an output, with no cast."""
    return tf.fill(next(iter(inputs.values())).dense_shape[:1], scalar)


def fit(preprocessing_fn, columns, folder, batch_size=2):
    batches = batches_of(columns, batch_size)
    with (
        beam.Pipeline(FnApiRunner()) as pipeline,
        tft_beam.Context(tempfile.mkdtemp(dir=folder)),
    ):
        data = pipeline | beam.Create(batches), adapter_config(batches[0].schema)
        _ = (
            data
            | tft_beam.AnalyzeDataset(preprocessing_fn)
            | tft_beam.WriteTransformFn(str(folder / "fitted"))
        )
    return Fitted(tft.TFTransformOutput(str(folder / "fitted")), columns)

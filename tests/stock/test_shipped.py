"""TFT's own tests, from its installed package, with `tfs.run` in place of its Beam pipeline.

They all go through one helper of TFT's, which is replaced here. A test that builds a pipeline of
its own does not exercise this package, and is skipped.
"""

import copy
import pathlib
import re
import tempfile
import unittest
from unittest import mock

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.beam import (
    annotators_test,
    bucketize_integration_test,
    impl_test,
    tukey_hh_params_integration_test,
    vocabulary_integration_test,
    vocabulary_tfrecord_gzip_integration_test,
)
from tfx_bsl.coders import example_coder

import tft_sparse as tfs

pytestmark = pytest.mark.stock

REAL_PIPELINE = {"apply": beam.Pipeline.apply, "run": beam.Pipeline.run}
DIFFERENCES = {
    "testEmptySchema": "it is refused in our own words",
    "test_preprocessing_fn_returns_wrong_type": "it is refused in our own words",
    "test_non_deterministic_preprocessing_fn_without_name": "TFT refuses it, and we get it right",
    "testPyFuncs": "a saved transform cannot call Python, outside TFT's TensorFlow 1 mode",
    **dict.fromkeys(
        ("testScaleToZScoreSparse6", "testScaleToZScoreSparse8"),
        "TFT miscounts a NaN that shares its batch, and fails this itself with larger batches",
    ),
    "testRawFeedDictInput": "it needs batches of one row, and makes several rows of each",
}
FLOAT32_TUKEY = re.compile(r"testTukeyHHAnalyzersWith(NDDenseInputs|\w+_(int\d+|float32)in)")
"""They expect more digits than float32 keeps, so they may pass on another processor."""


@pytest.fixture(autouse=True)
def known_differences(request):
    if reason := DIFFERENCES.get(request.node.name):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    elif FLOAT32_TUKEY.fullmatch(request.node.name):
        request.applymarker(pytest.mark.xfail(reason="TFT's own float32 result misses it as well"))


def write_examples(path, rows, schema):
    coder = tft.coders.ExampleProtoCoder(schema)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in rows:
            writer.write(coder.encode(row))
    return path


def schema_of(config):
    """The schema.pbtxt that says what a TensorAdapterConfig does."""
    schema = schema_pb2.Schema()
    for field in config.arrow_schema:
        feature, values = schema.feature.add(name=field.name), field.type
        while pa.types.is_large_list(values):
            feature.value_counts.value_count.add()
            values = values.value_type
        feature.type = schema_pb2.INT if pa.types.is_integer(values) else schema_pb2.FLOAT
    for name, tensor in config.tensor_representations.items():
        schema.tensor_representation_group[""].tensor_representation[name].CopyFrom(tensor)
    return schema


def read_examples(output, manifest):
    """As TFT's helper gives them: an array under each stored key, in the schema's shape."""
    schema = tft.TFTransformOutput(str(output)).transformed_metadata.schema
    shapes = {
        each.name: [axis.size for axis in each.shape.dim] if each.HasField("shape") else [-1]
        for each in schema.feature
    }
    records = tf.data.TFRecordDataset([str(output / shard.path) for shard in manifest.shards])
    rows = map(example_coder.ExampleToNumpyDict, records.as_numpy_iterator())
    return [{key: values.reshape(shapes[key]) for key, values in row.items()} for row in rows]


class ThroughOurJob:
    def __reduce__(self):
        """Many of the functions hold their test case, and so pytest's open files."""
        return type(self).__bases__[1], (self._testMethodName,)

    def setUp(self):
        super().setUp()
        # Some tests change parameters that they share with others.
        method = getattr(self, self._testMethodName)
        for name, cell in zip(method.__code__.co_freevars, method.__closure__ or (), strict=True):
            if name == "testcase_params":
                cell.cell_contents = copy.deepcopy(cell.cell_contents)
        skip = mock.Mock(side_effect=unittest.SkipTest("it builds its own Beam pipeline"))
        self.enter_context(mock.patch.multiple(beam.Pipeline, apply=skip, run=skip))

    def assertAnalyzeAndTransformResults(
        self,
        input_data,
        input_metadata,
        preprocessing_fn,
        expected_data=None,
        expected_metadata=None,
        expected_vocab_file_contents=None,
        test_data=None,
        temp_dir=None,
        **_,
    ):
        if isinstance(input_data, beam.PTransform):
            self.skipTest("its input is a step of its own Beam pipeline")
        folder = pathlib.Path(tempfile.mkdtemp(dir=self.get_temp_dir()))
        output = pathlib.Path(temp_dir or folder / "output")
        if isinstance(input_metadata, tft.DatasetMetadata):
            schema = input_metadata.schema
            source = write_examples(folder / "fit.tfrecord", input_data, schema)
        else:
            schema, source = schema_of(input_metadata), folder / "fit.parquet"
            pq.write_table(pa.Table.from_batches(input_data), source)
        (folder / "schema.pbtxt").write_text(str(schema))
        with mock.patch.multiple(beam.Pipeline, **REAL_PIPELINE):
            options = {"schema": folder / "schema.pbtxt", "allow_empty": True}
            manifest = tfs.run(source, output, preprocessing_fn, **options)
            if test_data is not None:
                source = write_examples(folder / "test.tfrecord", test_data, schema)
                manifest = tfs.run(source, output, transform=output, overwrite=True)
        if expected_data is not None:
            self.assertDataCloseOrEqual(expected_data, read_examples(output, manifest))
        written = tft.TFTransformOutput(str(output))
        if expected_metadata:
            found = written.transformed_metadata.schema
            for part in (found, *found.feature):
                part.ClearField("annotation")
            self.assertProtoEquals(expected_metadata.schema, found)
        for name, contents in (expected_vocab_file_contents or {}).items():
            self.AssertVocabularyContents(written.vocabulary_file_by_name(name), contents)


for shipped in (
    annotators_test.AnnotatorsTest,
    bucketize_integration_test.BucketizeIntegrationTest,
    impl_test.BeamImplTest,
    tukey_hh_params_integration_test.TukeyHHParamsIntegrationTest,
    vocabulary_integration_test.VocabularyIntegrationTest,
    vocabulary_tfrecord_gzip_integration_test.TFRecordVocabularyIntegrationTest,
):
    shipped.pytestmark = []  # TFT marks its own classes as expected to fail.
    globals()[shipped.__name__] = type(shipped.__name__, (ThroughOurJob, shipped), {})
del shipped

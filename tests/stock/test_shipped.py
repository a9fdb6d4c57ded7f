"""TFT's own tests, from its installed package, with `tfs.run` in place of its Beam pipeline.

They all go through one helper of TFT's, which is replaced here. A test that builds a pipeline of
its own does not exercise this package, and is skipped.
"""

import pathlib
import tempfile
import unittest
from unittest import mock

import apache_beam as beam
import pytest
import tensorflow as tf
import tensorflow_transform as tft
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

REAL_PIPELINE = beam.Pipeline.__init__


def write_examples(path, rows, schema):
    coder = tft.coders.ExampleProtoCoder(schema)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in rows:
            writer.write(coder.encode(row))
    return path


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
    def setUp(self):
        super().setUp()
        skip = unittest.SkipTest("it builds its own Beam pipeline")
        self.enter_context(mock.patch.object(beam.Pipeline, "__init__", side_effect=skip))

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
        force_tf_compat_v1=False,
        **_,
    ):
        if force_tf_compat_v1:
            self.skipTest("it needs TFT's TensorFlow 1 mode")
        if isinstance(input_data, beam.PTransform):
            self.skipTest("its input is a step of its own Beam pipeline")
        folder = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory()))
        output, schema = pathlib.Path(temp_dir or folder / "output"), input_metadata.schema
        (folder / "schema.pbtxt").write_text(str(schema))
        source = write_examples(folder / "fit.tfrecord", input_data, schema)
        with mock.patch.object(beam.Pipeline, "__init__", REAL_PIPELINE):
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

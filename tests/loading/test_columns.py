"""Serving columns whose names and types are out of the ordinary."""

import datetime

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.loading.shop import to_rows

ROWS = [
    {
        "Prix {} é/$": [1.5, 2.0],
        "a.b": [1],
        "a_b": [2, 3],
        "scores": {"x": 1, "y": 2},
        "seen": datetime.datetime(2024, 1, 2, 3, 4, 5),
        "flag": False,
        "blob": b"\xff\x00",
    },
    {},
]


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("columns")
    schema = pa.Table.from_pylist(ROWS).schema
    schema = schema.set(3, pa.field("scores", pa.map_(pa.string(), pa.int64())))
    pq.write_table(pa.Table.from_pylist(ROWS, schema), folder / "rows.parquet")
    tfs.run(folder / "rows.parquet", folder / "out")
    return folder / "out"


def test_rows_tensors_and_examples_give_what_was_written(output):
    transform, written = (
        tfs.load_transform(output),
        next(iter(tfs.load_dataset(output, batch_size=2))),
    )
    assert written["scores.key"].to_list() == [[b"x", b"y"], []]
    # With no preprocessing_fn, the written features are the inputs.
    records = tf.data.TFRecordDataset([str(path) for path in output.glob("data/*")])
    for request in (ROWS, written, records.batch(2).get_single_element()):
        assert to_rows(transform(request)) == to_rows(written)


def test_the_raw_signature_keeps_similar_names_apart(output, tmp_path):
    names = ["Prix {} é/$", "a.b", "a_b"]

    class Sums(keras.Model):
        def call(self, features):
            return [tf.reduce_sum(features[name], axis=1) for name in names]

    tfs.load_transform(output, features=names).export(Sums(), tmp_path)
    one = np.array([1])
    served = tf.saved_model.load(tmp_path).signatures["raw"](
        prix_______=tf.constant([0.5]),
        prix________lengths=one,
        a_b=one * 2,
        a_b_lengths=one,
        a_b_=one * 3,
        a_b_lengths_=one,
    )
    assert to_rows(served) == [{"output_0": 0.5, "output_1": 2, "output_2": 3}]

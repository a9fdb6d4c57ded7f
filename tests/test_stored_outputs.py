"""Outputs that earlier releases wrote. Every later release must open them, unchanged."""

import pathlib

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import rows_of
from tft_sparse.output import manifest
from tft_sparse.output.verify import verify
from tft_sparse.records import round_trip
from tft_sparse.records.specs import parsing_spec

STORED = pathlib.Path(__file__).with_name("stored")
INPUT = STORED / "shop.jsonl"
"""The rows that each output was written from, split by user, with one bad row set aside."""

NEW_ROW = {"user": "new", "events": [{"item": "tea", "n": 1}, {"item": "?", "n": 0}], "price": 4.0}


@pytest.fixture(params=sorted(STORED.glob("format-*")), ids=lambda path: path.name)
def output(request):
    return request.param


def test_the_current_format_has_a_stored_output():
    assert (STORED / f"format-{manifest.FORMAT_VERSION}").is_dir()


def test_it_is_whole_and_its_digests_still_match(output, monkeypatch):
    written = verify(output)
    assert (written.rows_read, written.rows_written, written.rows_rejected) == (7, 6, 1)
    specs = tft.TFTransformOutput(str(output)).transformed_feature_spec()
    assert specs == parsing_spec(written.features)
    monkeypatch.chdir(output)
    for shard in written.shards:
        assert round_trip.check_shard_of(shard, written.features, written.format_version)


def test_it_trains(output):
    (batch,) = tfs.load_dataset(output, "train", batch_size=10)
    assert batch["user"].numpy().tolist() == [b"u1", b"u2", b"u3", b"u4"]
    assert batch["items"].numpy().tolist() == [[2, 4, 0], [0, 0, 0], [2, 0, 0], [3, 2, 0]]
    assert tfs.load_vocabulary(output, "items").tokens == [None, None, "tea", "two\nlines", "jam"]


def test_it_serves(output):
    served = tfs.load_transform(output)([NEW_ROW])
    assert served["items"].numpy().tolist() == [[2, 1, 0]]
    assert served["rate"].to_list() == [[4.0, 0.0]]
    assert tf.sparse.to_dense(served["hot"]).numpy().tolist() == [[0, 1, 1, 0, 0]]
    np.testing.assert_allclose(served["price"], [(4 - 1) / (6 - 1)], rtol=1e-6)


def test_its_transform_and_its_splits_give_the_same_records_again(output, tmp_path):
    options = {"split": "train=70,eval=30", "split_key": "user", "max_bad_rows": 1}
    again = tfs.run(INPUT, tmp_path / "again", transform=output, **options)
    for split in again.splits:
        assert rows_of(tmp_path / "again", split) == rows_of(output, split)
    if (stored := verify(output)).format_version == again.format_version:
        assert [shard.digest for shard in again.shards] == [s.digest for s in stored.shards]

"""Each fault that the round trip promises to catch, injected and named."""

import numpy as np
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.job.jobs import rows_of, run
from tests.records.frames import framed, unframed
from tft_sparse.records import shards
from tft_sparse.transform.transformer import Transformer

TABLE = {
    "items": [[1, 2, 3], [4, 5], [], [6]],
    "words": [["a", "b"], ["c"], ["d"], []],
    "price": [1.5, 2.5, 3.5, 4.5],
}


def values(example, name):
    feature = example.features.feature[name]
    return getattr(feature, feature.WhichOneof("kind")).value


def change_a_value(examples):
    values(examples[0], "price")[0] = 1.5000001


def swap_within_a_row(examples):
    values(examples[0], "words").reverse()


def move_to_the_next_row(examples):
    values(examples[1], "items").insert(0, values(examples[0], "items").pop())


def swap_whole_cells(examples):
    first, second = values(examples[0], "price"), values(examples[1], "price")
    first[0], second[0] = second[0], first[0]


def move_a_letter(examples):
    values(examples[0], "words")[:] = [b"ab", b""]


def inject(monkeypatch, fault):
    encode = shards.to_records

    def faulty(stored):
        examples = list(map(tf.train.Example.FromString, unframed(encode(stored)[0])))
        fault(examples)
        frames = [framed([example.SerializeToString()]) for example in examples]
        return np.frombuffer(b"".join(frames), np.uint8), np.cumsum(list(map(len, frames)))

    monkeypatch.setattr(shards, "to_records", faulty)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (change_a_value, "values of 'price' in"),
        (swap_within_a_row, "values of 'words' in"),
        (move_to_the_next_row, "values of 'items' in"),
        (swap_whole_cells, "values of 'price' in"),
        (move_a_letter, "values of 'words' in"),
        (list.pop, "4 rows were written .* 3 read back. Records were lost.*'items'"),
        (lambda examples: examples.append(examples[0]), "5 read back.* doubled.*'items'"),
    ],
)
def test_a_fault_in_the_records_stops_the_job(tmp_path, monkeypatch, fault, message):
    inject(monkeypatch, fault)
    with pytest.raises(tfs.Error, match=message):
        run(tmp_path, TABLE)
    assert not (tmp_path / "out").exists()


def test_the_order_of_records_is_no_fault(tmp_path, monkeypatch):
    inject(monkeypatch, list.reverse)
    assert [row["items"] for row in rows_of(run(tmp_path, TABLE))] == TABLE["items"][::-1]


def test_a_batch_lost_before_encoding_stops_the_job(tmp_path, monkeypatch):
    monkeypatch.setattr(Transformer, "pieces", lambda self, batch: [batch[1:]])
    with pytest.raises(tfs.Error, match="4 read, 0 rejected, 3 written"):
        run(tmp_path, TABLE)


def gapped(x):
    return tf.sparse.retain(x, x.values != 2)


def centred_on_the_batch(x):
    return x.with_values(x.values - tf.reduce_min(x.values))


def last_two_of_the_widest_row(x):
    start = tf.stack([0, tf.maximum(x.dense_shape[1] - 2, 0)])
    return tf.sparse.slice(x, start, tf.stack([x.dense_shape[0], 2]))


def without_trailing_rows(x):
    kept = tf.sparse.retain(x, x.values < 6)
    return tf.RaggedTensor.from_value_rowids(kept.values, kept.indices[:, 0])


def upside_down(x):
    return tf.SparseTensor(x.indices[::-1], x.values[::-1], x.dense_shape)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (gapped, "'y' is not left-aligned.*tfs.left_align"),
        (upside_down, "'y' is not left-aligned"),
        (centred_on_the_batch, "'y' depends on the rest of its batch"),
        (last_two_of_the_widest_row, "'y' depends on the rest of its batch"),
        (without_trailing_rows, "'y' has 2 rows for 4 input rows"),
        (tf.sparse.to_dense, "'y' is dense with shape .*tfs.to_dense"),
    ],
)
def test_a_fault_in_the_function_stops_the_job(tmp_path, function, message):
    with pytest.raises(tfs.Error, match=message):
        run(tmp_path, TABLE, lambda x: {"fine": x["price"], "y": function(x["items"])})


def test_a_random_function_needs_the_batch_check_off(tmp_path):
    def noisy(x):
        return {"y": tf.random.uniform(tf.shape(tfs.lengths(x["items"])))}

    with pytest.raises(tfs.Error, match="pass batch_check=False"):
        run(tmp_path, TABLE, noisy)
    assert len(rows_of(run(tmp_path, TABLE, noisy, batch_check=False))) == 4


def centred(x):
    return x.with_values(x.values - tf.reduce_mean(x.values))


@pytest.mark.parametrize("early", [[], [5.0]], ids=["empty", "constant"])
@pytest.mark.parametrize(
    "function", [centred, centred_on_the_batch, lambda x: tfs.to_dense(centred(x), 2)]
)
def test_the_batch_check_reaches_past_dull_early_rows(monkeypatch, early, function):
    monkeypatch.setattr("tft_sparse.schema.limits.BATCH_ROWS", 50)
    late = [[float(row)] if row % 10 == 3 else [] for row in range(50)]
    rows = [{"v": v, "other": [1, 2, 3]} for v in [early] * 200 + late]
    with pytest.raises(tfs.Error, match="'y' depends on the rest of its batch"):
        tfs.testing.transform(lambda x: {"y": function(x["v"]), "other": x["other"]}, rows)

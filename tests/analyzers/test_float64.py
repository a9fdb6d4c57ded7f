"""Doubles too large for float32 go through every analyzer unrounded."""

import pytest
import tensorflow as tf

import tft_sparse as tfs

EPOCH = 1_700_000_000.0
ROWS = [{"t": [EPOCH, EPOCH + 10]}, {"t": [EPOCH + 20]}]


def test_epoch_times_keep_their_seconds():
    def function(x):
        t, stats = x["t"], tfs.statistics(x["t"])
        scalars = {"mean": stats.mean, "max": stats.max, "quantile": tfs.quantile(t, 0.25)}
        assert {scalar.dtype for scalar in scalars.values()} == {tf.float64}
        halves = tfs.bucketize(t, 2)
        hot = tfs.multi_hot(halves, weights=t)
        return {name: tfs.map_values(tf.subtract, t, at) for name, at in scalars.items()} | {
            "unit": tfs.scale_to_0_1(t),
            "z": tfs.scale_to_z_score(t),
            "bucket": tfs.bucketize(t, 3),
            "weights": tfs.subtract(tfs.coo.to_lists(hot)[1], EPOCH),
        }

    first, _ = tfs.testing.transform(function, ROWS)
    assert first == {
        "mean": [-10, 0],
        "max": [-20, -10],
        "quantile": [-5, 5],
        "unit": [0, 0.5],
        "z": [pytest.approx(-(1.5**0.5)), 0],
        "bucket": [1, 2],
        "weights": [0, 10],
    }


def test_whole_doubles_are_tokens_once_they_are_read_as_ints():
    def function(x):
        return {"id": tfs.compute_and_apply_vocabulary(x["id"], name="ids")}

    rows = [{"id": 20000003.0}, {"id": 20000005.0}]
    with pytest.raises(tfs.Error, match=r'float64 values.*types=\{"COLUMN": "int64"\}'):
        tfs.testing.transform(function, rows)
    assert tfs.testing.transform(function, rows, types={"id": "int64"}) == [
        {"id": [3]},
        {"id": [2]},
    ]

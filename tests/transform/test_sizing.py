"""Batches are cut by the bytes that the graph makes of them."""

import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import run
from tft_sparse.transform.batch_function import BatchFunction

LONG = 10_000
SKEWED = {"x": [[1]] * 700 + [[1] * LONG] + [[1]] * 1300, "n": [0] * 2001}


@pytest.fixture
def widths(monkeypatch):
    """The rows times the longest row, for each batch that a graph is run on."""
    found, call = [], BatchFunction.__call__

    def spy(self, batch):
        if "x" in self.columns:
            found.append(len(batch) * max(batch["x"].value_lengths().to_pylist()))
        return call(self, batch)

    monkeypatch.setattr(BatchFunction, "__call__", spy)
    return found


def dense_on_the_way(x):
    return {"y": tf.reduce_sum(tf.sparse.to_dense(x["x"]), axis=1)}


def dense_for_an_analyzer(x):
    return {"y": tfs.add(x["n"], tft.max(dense_on_the_way(x)["y"]))}


@pytest.mark.parametrize("function", [dense_on_the_way, dense_for_an_analyzer])
def test_one_long_row_does_not_make_every_row_long(function, tmp_path, widths):
    run(tmp_path, SKEWED, function)
    assert LONG < max(widths) <= 500 * LONG


def test_a_long_text_counts_as_a_long_row(tmp_path, monkeypatch):
    sizes, call = [], BatchFunction.__call__

    def spy(self, batch):
        sizes.append(len(batch))
        return call(self, batch)

    def function(x):
        words = tf.sparse.to_dense(tfs.split(x["text"], " "))
        return {"y": tf.reduce_sum(tf.strings.length(words), axis=1)}

    monkeypatch.setattr(BatchFunction, "__call__", spy)
    run(tmp_path, {"text": ["a"] * 300 + ["a " * LONG] + ["a"] * 300}, function)
    assert 1 < max(sizes) <= 200


def test_a_graph_that_pads_nothing_takes_the_batch_whole(tmp_path, widths):
    run(tmp_path, SKEWED, lambda x: {"y": tfs.unique(tfs.concat([x["x"], x["x"]]))})
    assert max(widths) == len(SKEWED["x"]) * LONG


def test_rows_padded_to_a_learned_length_are_cut_even_where_all_are_short(tmp_path, monkeypatch):
    lengths, call = [], BatchFunction.__call__

    def spy(self, batch):
        outputs = call(self, batch)
        lengths.extend(output.shape.num_elements() for output in outputs)
        return outputs

    monkeypatch.setattr(BatchFunction, "__call__", spy)
    table = {"x": [[1]] * 600 + [[1] * LONG]}
    run(tmp_path, table, lambda x: {"y": tfs.pad(x["x"], tfs.max_length(x["x"]))})
    assert LONG < max(lengths) <= 500 * LONG

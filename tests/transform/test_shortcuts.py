"""What the job takes straight from Arrow is what the whole saved graph gives."""

import random

import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import rows_of, run
from tft_sparse.transform import shortcuts
from tft_sparse.transform.transformer import Transformer
from tft_sparse.upstream import tf_functions

TOKENS = ["", "a", "b", "1:a", "two\nlines", "x" * 15, "x" * 16, "x" * 40, "x" * 39 + "y", "é"]


def table(seed=0, rows=60):
    chance = random.Random(seed)
    lengths = [chance.choice([0, 0, 1, 2, 9]) for _ in range(rows - 1)] + [0]
    return {
        "a": [chance.choices(TOKENS, k=n) for n in lengths],
        "b": [chance.choices(TOKENS, k=chance.randrange(3)) for _ in lengths],
        "n": [[chance.randrange(4) for _ in range(n)] for n in lengths],
    }


def tracked(make):
    return tft.make_and_track_object(make)


def filled(table):
    table.insert(["a", "b"], tf.constant([5, 6], tf.int64))
    return table


def everything(x):
    a, b, n = x["a"], x["b"], x["n"]
    ids = tfs.compute_and_apply_vocabulary(a, name="own", top_k=6, num_oov_buckets=3)
    shared = tfs.compute_and_apply_vocabulary({"a": a, "b": b}, top_k=7)
    hashed = tracked(lambda: filled(tf.lookup.experimental.DenseHashTable(*DENSE_TABLE)))
    taller = tf.SparseTensor(n.indices, n.values, n.dense_shape + [0, 1])  # noqa: RUF005
    return {
        **x,
        "ids": ids,
        "padded": tfs.to_dense(ids, 3),
        "shared_a": shared["a"],
        "shared_b": shared["b"],
        "stock": tft.compute_and_apply_vocabulary(b, top_k=4, default_value=-7),
        "after": tfs.apply_vocabulary(tfs.truncate(a, 1), tfs.vocabulary([a, b], name="both")),
        "buckets": a.with_values(hashed.lookup(a.values)),
        "others_values": a.with_values(n.values),
        "lengths": tfs.lengths(n),
        "other_shape": tfs.lengths(taller),
        "ratio": tfs.divide(n, ids),
    }


DENSE_TABLE = (tf.string, tf.int64, -1, "empty", "deleted")


def test_the_rows_are_those_of_the_whole_graph(tmp_path, monkeypatch):
    quick = rows_of(run(tmp_path / "quick", table(), everything))
    monkeypatch.setattr(Transformer, "suited_to", lambda self, _: self.as_served)
    assert quick == rows_of(run(tmp_path / "whole", table(), everything))
    assert [row["a"] for row in quick] == table()["a"]


@pytest.mark.parametrize("most_tokens", [100, 3])
def test_no_op_runs_for_what_arrow_has(most_tokens, tmp_path, monkeypatch):
    def function(x):
        ids = tfs.compute_and_apply_vocabulary({"a": x["a"], "b": x["b"]})
        return {"a": tfs.to_dense(ids["a"], 3), "b": ids["b"], "n": tfs.lengths(x["n"])}

    output, types, define = run(tmp_path, table(), function), set(), tf_functions._define

    def spy(name, graph, feeds, fetches, effects=()):
        given = {feed.op for feed in feeds}
        if len(fetches) == len(graph.outputs) - 2:  # All but the indices and shape of `b`.
            types.update(op.type for op in tf_functions.upstream(fetches, given) - given)
        define(name, graph, feeds, fetches, effects)

    monkeypatch.setattr(tf_functions, "_define", spy)
    monkeypatch.setattr(shortcuts, "_MOST_TOKENS", most_tokens)
    assert rows_of(run(tmp_path / "later", table(), transform=output)) == rows_of(output)
    assert "RaggedTensorToTensor" in types and not types & {"MapDefun", "DenseBincount"}
    assert ("LookupTableFindV2" in types) == (most_tokens == 3)


def test_the_batch_check_catches_a_wrong_shortcut(tmp_path, monkeypatch):
    find = shortcuts._Table.find
    monkeypatch.setattr(shortcuts._Table, "find", lambda *given: find(*given) + 1)
    with pytest.raises(tfs.Error, match="round trip failed: output 'a'"):
        run(tmp_path, table(), lambda x: tfs.compute_and_apply_vocabulary({"a": x["a"]}))


def test_an_assertion_runs_though_no_output_needs_the_graph(tmp_path):
    def function(x):
        tf.debugging.assert_less(tf.reduce_max(x["n"].values), tf.constant(3, tf.int64), "over")
        return {"a": x["a"]}

    with pytest.raises(tfs.Error, match="failed on the data"):
        run(tmp_path, table(), function, batch_check=False)


def test_values_that_do_not_fill_their_indices_are_refused(tmp_path):
    with pytest.raises(tfs.Error, match=r"'y' has \d+ values for \d+ indices"):
        run(tmp_path, table(), lambda x: {"y": x["a"].with_values(x["b"].values)})

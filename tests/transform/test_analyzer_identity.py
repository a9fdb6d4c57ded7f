"""A result goes to the analyzer that computes it, whatever differs between traces."""

import functools
import itertools
import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import rows_of, run
from tft_sparse.transform.fingerprints import Fingerprints

WINDOWS = {7, 14, 30}
"""A pickled copy of this set iterates in another order."""


@pytest.fixture
def turns(monkeypatch):
    """`sys.turn(items)` gives the items in another order in each trace; `sys` is not pickled."""
    count = itertools.count()

    def turn(items):
        first = next(count) % len(items)
        return items[first:] + items[:first]

    monkeypatch.setattr(sys, "turn", turn, raising=False)


def test_a_loop_over_a_set(tmp_path):
    def function(x):
        sums = {w: tfs.reduce_sum(tfs.truncate(x["v"], w)) for w in WINDOWS}
        return {f"last{w}": tfs.scale_to_0_1(total) for w, total in sums.items()}

    output = run(tmp_path, {"v": [[0.0] * 30, [1.0] * 30]}, function)
    assert rows_of(output)[1] == {"last7": 1, "last14": 1, "last30": 1}


def test_analyzers_that_differ_in_one_thing_each_and_come_in_another_order(turns):
    def table(value):
        initializer = tf.lookup.KeyValueTensorInitializer(["a"], [value])
        return tf.lookup.StaticHashTable(initializer, 0.0)

    def function(x):
        v, word, other = (tfs.to_dense(x[n], 1)[:, 0] for n in ("v", "word", "other"))
        large = [np.arange(200, dtype=np.float32) * k for k in (1, 2)]
        cases = {
            "min": lambda: tft.min(v),
            "max": lambda: tft.max(v),
            "q1": lambda: tfs.quantile(v, 0.0),
            "q2": lambda: tfs.quantile(v, 1.0),
            "later1": lambda: tft.sum(v - tft.min(v * 2)),
            "later2": lambda: tft.sum(v - tft.max(v * 2)),
        }
        for k in (1, 2):
            with tf.init_scope():
                captured = tf.constant(large[k - 1])
            tokens = (word, other)[k - 1]
            inputs = {
                "constant": lambda k=k: v * k,
                "captured": lambda captured=captured: v * captured[1],
                "branch": lambda k=k: tf.cond(tf.size(v) > 0, lambda: v * k, lambda: v),
                "inner": lambda k=k: tf.function(lambda y: y * k, autograph=False)(v),
                "table": lambda k=k: tft.make_and_track_object(lambda: table(k * 3.0)).lookup(word),
                "graph_table": lambda k=k: table(k * 3.0).lookup(word),
                "stock_ids": lambda t=tokens: tft.apply_vocabulary(word, tft.vocabulary(t)),
                "our_ids": lambda k=k, tokens=tokens: tfs.apply_vocabulary(
                    word, tfs.vocabulary(tokens, name=f"ours{k}")
                ),
            }
            cases |= {f"{n}{k}": lambda made=made: tft.max(made()) for n, made in inputs.items()}
        names = sys.turn([sorted(cases), sorted(cases, reverse=True)])[0]
        return {name: tf.fill(tf.shape(v), tf.cast(cases[name](), tf.int64)) for name in names}

    rows = [{"v": 1.0, "word": "a", "other": "z"}, {"v": 3.0, "word": "b", "other": "z"}]
    by_k = dict.fromkeys(
        ["constant", "captured", "branch", "inner", "table", "graph_table"], (3, 6)
    )
    by_k |= {"stock_ids": (1, -1), "our_ids": (3, 1), "q": (1, 3), "later": (0, -8)}
    expected = {f"{name}{k}": pair[k - 1] for name, pair in by_k.items() for k in (1, 2)}
    assert tfs.testing.transform(function, rows)[0] == {"min": 1, "max": 3, **expected}


def test_stock_beam_steps_in_a_later_pass_and_in_another_order(turns):
    def function(x):
        v, key = (tfs.to_dense(x[n], 1)[:, 0] for n in ("v", "key"))
        centred = v - tft.mean(v)
        return {f"y{k}": tft.scale_to_0_1_per_key(centred * k, key) for k in sys.turn([1, 2, -1])}

    rows = [{"v": v, "key": "a"} for v in (0.0, 1.0, 4.0)]
    assert tfs.testing.transform(function, rows)[1] == {"y1": 0.25, "y2": 0.25, "y-1": 0.75}


def test_a_function_that_changes_with_each_trace_is_refused(turns):
    def function(x):
        return {"y": tfs.scale_to_0_1(tfs.multiply(x["v"], sys.turn([1, 2, 3])[0]))}

    with pytest.raises(tfs.Error, match="something else each time"):
        tfs.testing.transform(function, [{"v": 1.0}, {"v": 2.0}])


def test_an_analyzer_inside_a_branch_is_refused_rather_than_left_at_zero():
    def function(x):
        v = tfs.fill_missing(x["v"], 0.0)
        return {"y": tf.cond(tf.size(v) > 0, lambda: v - tft.mean(v), lambda: v)}

    with pytest.raises(tfs.Error, match=r"inside tf\.cond"):
        tfs.testing.transform(function, [{"v": 1.0}])


def parameters():
    def made(k):
        class Local:
            def apply(self):
                return k

        return Local()

    cycle = []
    cycle.append(cycle)
    closures = [made(k).apply.__func__ for k in (1, 2)]
    return [
        *(0, 0.0, "0", b"0", None, [0], (0,), {"a", "b", "c"}, {"a", "b"}, {"a": 1}, {"a": 2}),
        *(np.zeros(2), np.zeros(2, np.int64), np.zeros([1, 2]), np.float32, np.float64, np.sum),
        *(np.max, np.array(["a"], object), functools.partial(max, 1), functools.partial(max, 2)),
        *(lambda: 1, lambda: 2, lambda k=1: k, lambda k=2: k, *closures, made(1), made(2), cycle),
    ]


def test_different_parameters_have_different_hashes():
    hashes = [Fingerprints("/scratch").of(value) for value in parameters()]
    assert len(set(hashes)) == len(hashes)
    assert hashes == [Fingerprints("/other").of(value) for value in parameters()]

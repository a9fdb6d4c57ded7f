"""Float64 features stay float64, and a chain of functions rounds once, at its end."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.support import dense, eager, lists, ragged, run_stock, sparse, traced
from tft_sparse import coo

EPOCH = 1_700_000_000
TIMES = [[EPOCH + 20, EPOCH, EPOCH + 10], [], [EPOCH + 1]]

# Each passes on epoch times that float32 cannot tell apart; beside it, its result less the epoch.
LINKS = {
    "left_align": (tfs.left_align, [[20, 0, 10], [], [1]]),
    "to_sparse": (tfs.to_sparse, [[20, 0, 10], [], [1]]),
    "pad": (lambda x: tfs.pad(x, 1, value=float(EPOCH)), [[20, 0, 10], [0], [1]]),
    "truncate": (lambda x: tfs.truncate(x, 1), [[20], [], [1]]),
    "to_dense": (lambda x: tfs.to_dense(x, 2, value=float(EPOCH)), [[20, 0], [0, 0], [1, 0]]),
    "from_dense": (lambda x: tfs.from_dense(tfs.to_dense(x, 2), padding=0), [[20, 0], [], [1]]),
    "add": (lambda x: tfs.add(x, 0.5), [[20.5, 0.5, 10.5], [], [1.5]]),
    "divide": (lambda x: tfs.divide(x, 1, on_zero="error"), [[20, 0, 10], [], [1]]),
    "map_values": (lambda x: tfs.map_values(tf.abs, x), [[20, 0, 10], [], [1]]),
    "boolean_mask": (lambda x: tfs.boolean_mask(x, dense([1, 0, 0])), [[20, 0, 10], [], []]),
    "concat": (lambda x: tfs.concat([x, x]), [[20, 0, 10] * 2, [], [1, 1]]),
    "unique": (tfs.unique, [[20, 0, 10], [], [1]]),
    "sort": (tfs.sort, [[0, 10, 20], [], [1]]),
    "slice": (lambda x: tfs.slice(x, 1), [[0, 10], [], []]),
    "reverse": (tfs.reverse, [[10, 0, 20], [], [1]]),
    "shift": (lambda x: tfs.shift(x, 1, value=float(EPOCH)), [[0, 20, 0], [], [0]]),
    "cumsum": (lambda x: tfs.cumsum(tfs.diff(x, first=float(EPOCH))), [[0, -20, -10], [], [0]]),
    "value_for_key": (lambda x: tfs.value_for_key(x, x, EPOCH + 10), [[10], [], []]),
    "isin": (lambda x: tfs.boolean_mask(x, tfs.isin(x, {EPOCH + 1})), [[], [], [1]]),
    "flatten": (tfs.flatten, [[20, 0, 10], [], [1]]),
    "get": (lambda x: tfs.get(x, 0, EPOCH), [20, 0, 1]),
    "fill_missing": (lambda x: tfs.fill_missing(tfs.truncate(x, 1), EPOCH), [20, 0, 1]),
    "reduce_mean": (lambda x: tfs.reduce_mean(x, default=EPOCH), [10, 0, 1]),
    "reduce_max": (lambda x: tfs.reduce_max(x, default=EPOCH), [20, 0, 1]),
    "reduce_sum": (lambda x: tfs.reduce_sum(tfs.truncate(x, 1), default=EPOCH), [20, 0, 1]),
    "coo": (
        lambda x: coo.to_lists(coo.add(coo.annotate(tfs.to_sparse(x), [3]), sparse([[1], [], []])))[
            1
        ],
        [[21, 0, 10], [], [1]],
    ),
}


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize("name", LINKS)
def test_a_chain_rounds_once(name, mode):
    link, expected = LINKS[name]
    result = mode(lambda x: tfs.subtract(link(tfs.multiply(x, 1.0)), EPOCH))(sparse(TIMES))
    assert (lists(result), result.dtype) == (expected, tf.float32)


@pytest.mark.parametrize("name", LINKS)
def test_float64_stays_float64(name):
    link, expected = LINKS[name]
    result = link(ragged(TIMES, tf.float64))
    assert (lists(tfs.subtract(result, EPOCH)), result.dtype) == (expected, tf.float64)


def test_times_less_their_mean():
    times = [[EPOCH, EPOCH + 10, EPOCH + 20]]
    assert lists(tfs.subtract(times, tfs.reduce_mean(times))) == [[-10, 0, 10]]
    assert lists(tfs.map_values(tf.subtract, times, tfs.reduce_mean(times))) == [[-10, 0, 10]]


def test_large_floats_in_python_lists_are_not_rounded():
    assert lists(tfs.subtract([[EPOCH + 30.0]], [[float(EPOCH)]])) == [[30]]
    assert tfs.to_ragged([[0.5, np.inf]]).dtype == tf.float32


@pytest.mark.parametrize("kind", [ragged, dense])
def test_a_chain_that_starts_in_float32_rounds_once(kind):
    seconds = tfs.multiply(kind([[19_675.5]]), 86_400)
    assert seconds.dtype == tf.float32
    assert lists(tfs.subtract([[1_699_963_207]], seconds)) == [[7]]


def test_large_floats_are_told_apart_and_small_ones_compare_as_shown():
    ids = [[20_000_003.0, 20_000_005.0]]
    assert lists(tfs.contains(ids, 20_000_004)) == lists(tfs.contains(ids, 20_000_004.0)) == [0]
    assert lists(tfs.contains(tfs.multiply([[20_000_003]], 1.0), 20_000_004.0)) == [0]
    for tenth in (tfs.divide([[1]], 10), tfs.multiply([[0.1]], 1)):
        assert lists(tfs.contains(tenth, 0.1)) == lists(tfs.contains([[0.1]], tenth)) == [1]
        assert lists(tfs.lengths(tfs.unique(tfs.concat([tenth, [[0.1]]])))) == [1]


def test_ints_that_float64_cannot_hold_are_refused_among_its_values():
    assert lists(tfs.concat([[[EPOCH + 1]], [[EPOCH + 0.5]]])) == [[EPOCH + 1, EPOCH + 0.5]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="float64, which cannot hold"):
        tfs.concat([[[2**53 + 1]], [[EPOCH + 0.5]]])


@pytest.mark.parametrize("mode", [eager, traced])
def test_map_values_still_serves_a_function_that_needs_float32(mode):
    def weighted(x):
        return tfs.map_values(lambda v, n: v * n * tf.constant(0.5), tfs.divide(x, 2), 3)

    assert lists(mode(weighted)(ragged([[4]]))) == [[3]]


def test_map_values_calls_a_function_once_if_it_takes_the_values_as_they_are():
    seen = []
    for x in ([[1]], [[0.5]], [[float(EPOCH)]]):
        tfs.map_values(lambda v, n: seen.append(v.dtype) or v + n, x, 1)
    assert seen == [tf.int64, tf.float32, tf.float64]


def test_under_stock_tft_results_are_float32_and_chains_are_exact(tmp_path):
    def preprocessing_fn(inputs):
        times, mean = inputs["times"], tfs.statistics(inputs["times"]).mean
        wide = tf.cast(times, tf.float64)
        filled = tfs.fill_missing(tfs.truncate(tfs.multiply(times, 1.0), 1), mean)
        return {
            "row": inputs["row"],
            "mapped": tfs.map_values(tf.subtract, times, mean),
            "filled": tfs.subtract(filled, mean),
            "wide": tfs.subtract(tfs.sort(wide), tfs.reduce_min(wide)),
            "shifted": tfs.map_values(
                lambda v: v - tft.min(tfs.divide(inputs["row"], 1)), tfs.divide(inputs["row"], 2)
            ),
        }

    spec = {"row": tf.io.FixedLenFeature([], tf.int64), "times": tf.io.VarLenFeature(tf.int64)}
    examples = [{"row": number, "times": times} for number, times in enumerate(TIMES)]
    (written,) = run_stock(preprocessing_fn, examples, spec, tmp_path)[1].values()
    assert lists(written["mapped"]) == [[12.25, -7.75, 2.25], [], [-6.75]]
    assert lists(written["filled"]) == [12.25, 0, -6.75]
    assert lists(written["wide"]) == [[0, 10, 20], [], [0]]
    assert lists(written["shifted"]) == [0, 0.5, 1]

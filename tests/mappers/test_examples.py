"""Worked examples and edge values, for each kind of list, eagerly and in a graph."""

import numpy as np
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.support import INF, NAN, assert_same, dense, lists, ragged, sparse, trace, traced

T, F = True, False
a, b, c, d, e = "abcde"
BIG = 2**60

# A function, the lists that it is given, and its result.
EXAMPLES = {
    "to_ragged": (tfs.to_ragged, [[[0, 1], []]], [[0, 1], []]),
    "to_sparse": (tfs.to_sparse, [[[0, 1], []]], [[0, 1], []]),
    "pad": (
        lambda x: tfs.pad(x, 2, value=-1),
        [[[0, 1, 0], [], [7]]],
        [[0, 1, 0], [-1, -1], [7, -1]],
    ),
    "pad text": (lambda x: tfs.pad(x, 2, side="left"), [[[a], []]], [["", a], ["", ""]]),
    "pad with a whole float": (lambda x: tfs.pad(x, 2, value=-1.0), [[[BIG + 1]]], [[BIG + 1, -1]]),
    "pad with a large int": (lambda x: tfs.pad(x, 1, value=BIG + 1), [[[1], []]], [[1], [BIG + 1]]),
    "truncate": (lambda x: tfs.truncate(x, 2, keep="last"), [[[a, b, c, d], [e]]], [[c, d], [e]]),
    "to_dense": (
        lambda x: tfs.to_dense(x, 2, side="left", keep="last"),
        [[[1, 2, 3], [], [4]]],
        [[2, 3], [0, 0], [0, 4]],
    ),
    "lengths": (tfs.lengths, [[[7, 7, 7], []]], [3, 0]),
    "mask": (lambda x: tfs.mask(x, 2), [[[7, 7, 7], []]], [[1, 1], [0, 0]]),
    "divide by another row": (tfs.divide, [[[6], [], [9]], [[], [2], [3]]], [[], [], [3]]),
    "divide by dense": (
        lambda x: tfs.divide(x, dense([10, 2])),
        [[[10, 20], [30, 40]]],
        [[1, 2], [15, 20]],
    ),
    "divide by optional": (tfs.divide, [[[10, 20], [30]], [[2], []]], [[5, 10], []]),
    "divide by zero": (tfs.divide, [[[0, 8], [1]], [[2, 4], [0]]], [[0, 2], [0]]),
    "divide and drop": (
        lambda x, y: tfs.divide(x, y, on_zero="drop"),
        [[[0, 8], [1]], [[2, 4], [0]]],
        [[0, 2], []],
    ),
    "divide by scalar zero": (lambda x: tfs.divide(x, 0, on_zero="drop"), [[[1, 2], []]], [[], []]),
    "divide a scalar": (lambda y: tfs.divide(1, y), [[[2, 4], []]], [[0.5, 0.25], []]),
    "divide NaN": (
        lambda x, y: tfs.divide(x, y, on_zero=-1),
        [[[NAN, 1, 1]], [[0, NAN, -0.0]]],
        [[NAN, NAN, -1]],
    ),
    "divide large ints": (tfs.divide, [[[3 * (2**24 + 1)]], [[2**24 + 1]]], [[3]]),
    "add large ints": (lambda x: tfs.add(x, 1), [[[BIG]]], [[BIG + 1]]),
    "subtract a float from large ints": (
        lambda x: tfs.subtract(x, float(BIG)),
        [[[BIG + 3]]],
        [[3]],
    ),
    "subtract a float64": (
        lambda x: tfs.subtract(x, tf.constant(1700000000.5, tf.float64)),
        [[[1700000001]]],
        [[0.5]],
    ),
    "subtract from a scalar": (lambda y: tfs.subtract(2**24 + 1, y), [[[2.0**24]]], [[1]]),
    "subtract the same decimal": (lambda x: tfs.subtract(x, 0.1), [[[0.1]]], [[0]]),
    "multiply by a tiny scalar": (
        lambda x: tfs.multiply(x, 2.0**-200),
        [[[2.0**100]]],
        [[2.0**-100]],
    ),
    "multiply mixed": (tfs.multiply, [[[1, 2], [3]], [[0.5], []]], [[0.5, 1], []]),
    "map_values": (
        lambda x: tfs.map_values(tf.math.log1p, x),
        [[[0.0, 1.0], []]],
        [[0, np.log(2)], []],
    ),
    "map_values on ints": (lambda x: tfs.map_values(tf.sqrt, x), [[[4, 9], []]], [[2, 3], []]),
    "map_values mixed": (
        lambda x, y: tfs.map_values(tf.add, x, y),
        [[[1, 2]], [[0.5]]],
        [[1.5, 2.5]],
    ),
    "map_values keeps ints": (
        lambda x, y: tfs.map_values(lambda i, w: tf.where(w > 0, i, 0), x, y),
        [[[BIG + 1, 2]], [[1.0, 0.0]]],
        [[BIG + 1, 0]],
    ),
    "map_values on three": (
        lambda x, y, z: tfs.map_values(tf.clip_by_value, x, y, z),
        [[[1, 5, 9], [1]], [[2], [0]], [[8, 4, 8], []]],
        [[2, 4, 8], []],
    ),
    "boolean_mask": (tfs.boolean_mask, [[[a, b, c], [d]], [[T, F, T], [F]]], [[a, c], []]),
    "boolean_mask by a test": (
        lambda x: tfs.boolean_mask(x, tfs.map_values(lambda v: v > 0, x)),
        [[[1, -1], [0]]],
        [[1], []],
    ),
    "boolean_mask on whole rows": (
        lambda x: tfs.boolean_mask(x, tfs.contains(x, b)),
        [[[a, b], [c], []]],
        [[a, b], [], []],
    ),
    "concat": (lambda x, y: tfs.concat([x, y]), [[[1], []], [[2, 3], [4]]], [[1, 2, 3], [4]]),
    "concat mixed": (lambda x, y: tfs.concat([x, y]), [[[1], []], [[0.5], []]], [[1, 0.5], []]),
    "unique": (tfs.unique, [[[b, a, b], []]], [[b, a], []]),
    "unique floats": (tfs.unique, [[[0.0, NAN, -0.0, -NAN, -1], [-1]]], [[0, NAN, -1], [-1]]),
    "sort": (lambda x, y: tfs.sort(x, by=y), [[[a, b, c]], [[3, 1, 2]]], [[b, c, a]]),
    "sort extremes": (
        tfs.sort,
        [[[2**63 - 1, BIG + 1, -(2**63), BIG], [2**63 - 1]]],
        [[-(2**63), BIG, BIG + 1, 2**63 - 1], [2**63 - 1]],
    ),
    "sort signed zeros": (
        lambda x, y: tfs.sort(x, by=y),
        [[[a, b, c]], [[0.0, -0.0, 0.0]]],
        [[a, b, c]],
    ),
    "get": (lambda x: tfs.get(x, -1, 9), [[[1, 2], []]], [2, 9]),
    "contains": (lambda x: tfs.contains(x, dense([b, b])), [[[a, b], [c]]], [1, 0]),
    "contains optional": (tfs.contains, [[[1, 2], [3], []], [[2], [], [1]]], [1, 0, 0]),
    "contains a fraction": (lambda x: tfs.contains(x, 1.5), [[[1], [2]]], [0, 0]),
    "contains a decimal": (lambda x: tfs.contains(x, 0.1), [[[0.1], [0.2]]], [1, 0]),
    "contains a large float": (lambda x: tfs.contains(x, float(BIG)), [[[BIG], [BIG + 1]]], [1, 0]),
    "reduce_mean": (tfs.reduce_mean, [[[-3, -1], [], [2]]], [-2, 0, 2]),
    "reduce_max": (tfs.reduce_max, [[[-3.0, NAN], [], [NAN], [-INF]]], [-3, 0, 0, -INF]),
    "reduce_min": (lambda x: tfs.reduce_min(x, default=0.5), [[[3, 1], []]], [1, 0.5]),
    "reduce_sum": (tfs.reduce_sum, [[[2.0**24, 1, 1], []]], [2**24 + 2, 0]),
    "reduce_sum of large ints": (tfs.reduce_sum, [[[BIG, 1]]], [BIG + 1]),
    "fill_missing": (lambda x: tfs.fill_missing(x, 2), [[[1.0], [NAN], []]], [1, 2, 2]),
    "fill_missing with a mean": (
        lambda x: tfs.fill_missing(x, tf.constant(1.5, tf.float64)),
        [[[1], []]],
        [1, 1.5],
    ),
    "fill_missing text": (lambda x: tfs.fill_missing(x, "?"), [[[""], []]], ["", "?"]),
    "split": (tfs.split, [[["a b"], []]], [[a, b], []]),
    "ngrams": (lambda x: tfs.ngrams(x, 2, "_"), [[[a, b, c], [d], []]], [["a_b", "b_c"], [], []]),
    "slice": (lambda x: tfs.slice(x, stop=-1), [[[1, 2, 3], [4], []]], [[1, 2], [], []]),
    "slice whole": (tfs.slice, [[[1, 2], []]], [[1, 2], []]),
    "slice far out": (lambda x: tfs.slice(x, -(2**63), 2**63 - 1), [[[1], [2]]], [[1], [2]]),
    "slice by a missing start": (tfs.slice, [[[a, b], [c, d], [e]], [[], [-1], []]], [[], [d], []]),
    "slice by a missing stop": (
        lambda x, n: tfs.slice(x, stop=n),
        [[[a, b], [c, d]], [[], [1]]],
        [[], [c]],
    ),
    "reverse": (tfs.reverse, [[[1, 2, 3], []]], [[3, 2, 1], []]),
    "shift": (lambda x: tfs.shift(x, 1, value=0), [[[1, 2, 3], []]], [[0, 1, 2], []]),
    "shift text": (lambda x: tfs.shift(x, -1, value=e), [[[a, b], [c]]], [[b, e], [e]]),
    "diff": (tfs.diff, [[[10, 15, 35], []]], [[0, 5, 20], []]),
    "diff of far rows": (tfs.diff, [[[2**63 - 1], [-(2**63)]]], [[0], [0]]),
    "cumsum": (tfs.cumsum, [[[10, 15, 35], []]], [[10, 25, 60], []]),
    "cumsum of large rows": (tfs.cumsum, [[[2**62, 1]] * 3], [[2**62, 2**62 + 1]] * 3),
    "cumsum after a huge row": (tfs.cumsum, [[[2.0**100], [0.5, 1]]], [[2.0**100], [0.5, 1.5]]),
    "cumsum of odd floats": (
        tfs.cumsum,
        [[[1, NAN, 1, INF, 1, -INF, 1], [1.0]]],
        [[1, NAN, 2, INF, INF, NAN, NAN], [1]],
    ),
    "positions": (tfs.positions, [[[a, b, c], []]], [[0, 1, 2], []]),
    "is_first": (tfs.is_first, [[[a, a, b, a]]], [[1, 0, 1, 0]]),
    "isin": (tfs.isin, [[[a, b], [c]], [[b], []]], [[0, 1], [0]]),
    "isin no set": (lambda x: tfs.isin(x, set()), [[[a], []]], [[0], []]),
    "isin a decimal": (lambda x: tfs.isin(x, {0.1}), [[[0.1, 0.2]]], [[1, 0]]),
    "isin large floats": (tfs.isin, [[[BIG, BIG + 1]], [[float(BIG)]]], [[1, 0]]),
    "value_for_key": (
        lambda keys, values: tfs.value_for_key(keys, values, b),
        [[[a, b], [c]], [[1, 2], [3]]],
        [[2], []],
    ),
    "time_part": (lambda x: tfs.time_part(x, "hour", unit="s"), [[[1700000000, -1]]], [[22, 23]]),
    "time_part of floats": (lambda x: tfs.time_part(x, "day", unit="ms"), [[[-0.5]]], [[31]]),
    "cross": (
        lambda x, y: tfs.lengths(tfs.cross([x, y], 9)),
        [[[a, b], [a]], [[c, d], []]],
        [4, 0],
    ),
    "cross pairwise": (
        lambda x, y: tfs.lengths(tfs.cross([x, y], 9, pairwise=True)),
        [[[a, b], [a]], [[c, d], []]],
        [2, 0],
    ),
}


@pytest.mark.parametrize("kind", [sparse, ragged])
@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, kind):
    function, given, expected = EXAMPLES[name]
    tensors = [kind(rows) for rows in given]
    assert_same(lists(function(*tensors)), expected)
    assert_same(lists(traced(function)(*tensors)), expected)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_on_python_lists(name):
    function, given, expected = EXAMPLES[name]
    assert_same(lists(function(*given)), expected)


def test_python_lists_without_values_fit_any_type():
    assert lists(tfs.concat([[[a], []], [[], []]])) == [[a], []]
    assert lists(tfs.split([[], []])) == lists(tfs.boolean_mask([[], []], [[], []])) == [[], []]


def test_left_align_orders_and_closes_gaps():
    x = tf.SparseTensor([[0, 2], [0, 0], [2, 1]], [5, 4, 6], [4, 10**12])
    assert lists(traced(tfs.left_align)(x)) == [[4, 5], [], [6], []]


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ([[0, 1, 0], [5, 0, 0]], {"lengths": [3, 1]}, [[0, 1, 0], [5]]),
        ([[0, 1, 0], [0, 0, 5]], {"lengths": [2, 1], "side": "left"}, [[1, 0], [5]]),
        ([[0, 1, 0]], {"lengths": 2}, [[0, 1]]),
        ([[0, 1, 0]], {"padding": 0}, [[0, 1]]),
        ([[0, 1, 0], [0, 0, 0]], {"padding": 0, "side": "left"}, [[1, 0], []]),
        ([[NAN, 1, NAN]], {"padding": NAN}, [[NAN, 1]]),
        ([a, ""], {"padding": ""}, [[a], []]),
    ],
)
def test_from_dense(rows, options, expected):
    result = traced(lambda x: tfs.from_dense(x, **options))(dense(rows))
    assert isinstance(result, tf.SparseTensor)
    assert_same(lists(result), expected)


def test_lists_of_lists_go_through_value_wise_functions_and_flatten():
    x = tf.ragged.constant([[[1, 0], []], [], [[4]]], row_splits_dtype=tf.int32)
    assert lists(traced(lambda x: tfs.add(x, 1))(x)) == [[[2, 1], []], [], [[5]]]
    assert lists(tfs.map_values(tf.negative, x)) == [[[-1, 0], []], [], [[-4]]]
    assert lists(tfs.divide(4, x, on_zero="drop")) == [[[4], []], [], [[1]]]
    assert lists(traced(tfs.flatten)(x)) == [[1, 0], [], [4]]


def test_dense_features_pair_up_and_keep_their_shape():
    matrix, column = dense([[2, 4], [6, 8]]), dense([2, 1])
    for function, expected in [
        (tfs.divide, [[1, 2], [6, 8]]),
        (lambda x, y: tfs.add(y, x), [[4, 6], [7, 9]]),
        (lambda x, y: tfs.add(x, y[:, None]), [[4, 6], [7, 9]]),
        (lambda x, y: tfs.add(x[:, :0], x), [[], []]),
        (lambda x, y: tfs.add(y, y + 1), [5, 3]),
        (lambda x, y: tfs.concat([x, y]), [[2, 4, 2], [6, 8, 1]]),
        (lambda x, y: tfs.cross([x, y, x], 1), [[1] * 4] * 2),
        (lambda x, y: tfs.cross([y, y], 1), [1, 1]),
        (lambda x, y: tfs.sort(x, descending=True), [[4, 2], [8, 6]]),
    ]:
        graph = trace(function, matrix, column)
        assert graph.structured_outputs.shape.as_list() == [None, *np.shape(expected)[1:]]
        assert lists(graph(matrix, column)) == expected


def test_a_float64_sum_that_overflows_stays_in_its_row():
    assert lists(tfs.cumsum([[1e308, 1e308], [1.0]])) == [[1e308, INF], [1.0]]


def test_vectors_may_have_a_fixed_width():
    x = tf.ragged.constant([[[1, 2], [3, 4]], []], ragged_rank=1)
    assert lists(tfs.reduce_mean(x)) == [[2, 3], []]
    assert trace(lambda x: tfs.to_dense(x, [5, 2]), x).structured_outputs.shape[1:] == [5, 2]


def test_map_values_keeps_narrow_ints_whole():
    x = ragged([[2**24 + 1, 1]], tf.int32)
    assert lists(tfs.map_values(tf.maximum, x, 3)) == [[2**24 + 1, 3]]


def test_negative_zero_keeps_its_sign():
    x = ragged([[-0.0]])
    for result in (tfs.pad(x, 1), tfs.unique(x), tfs.sort(x), tfs.multiply(x, 1)):
        assert np.signbit(result.values.numpy()).all()

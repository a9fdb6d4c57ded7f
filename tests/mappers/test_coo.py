"""Positional sparse tensors, against dicts from position to value."""

import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

import tft_sparse as tfs
from tests.support import eager, entries, lists, ragged, sparse, trace, traced
from tft_sparse import coo

POSITIONS = st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(0, 2))
TENSORS = st.dictionaries(POSITIONS, st.sampled_from([0, 1, -1, 2, 4]), max_size=10)


def tensor(values, shape=(4, 2, 3), dtype=tf.int64):
    indices = tf.reshape(tf.constant(list(values), tf.int64), [-1, len(shape)])
    return tf.SparseTensor(indices, tf.constant(list(values.values()), dtype), shape)


def as_dict(x):
    return {(at, *key): v for at, row in enumerate(entries(x)) for key, v in row.items()}


MODELS = {
    "add": (coo.add, lambda x, y: {key: x.get(key, 0) + y.get(key, 0) for key in x | y}),
    "multiply": (coo.multiply, lambda x, y: {key: x[key] * y[key] for key in x if key in y}),
    "divide": (
        lambda x, y: coo.divide(x, y, on_zero=9),
        lambda x, y: {key: x[key] / y[key] if y.get(key) else 9 for key in x},
    ),
    "divide and drop": (
        lambda x, y: coo.divide(x, y, on_zero="drop"),
        lambda x, y: {key: x[key] / y[key] for key in x if y.get(key)},
    ),
    "there and back": (lambda x, y: coo.from_lists(*coo.to_lists(x), [2, 3]), lambda x, y: x),
}


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize("name", MODELS)
def test_entries_match_by_position_in_any_order(name, mode):
    function, model = MODELS[name]
    function = mode(function)

    @given(TENSORS, TENSORS, st.sampled_from([tf.int64, tf.float32]))
    def check(x, y, dtype):
        result = function(tensor(x), tensor(y, dtype=dtype))
        assert as_dict(result) == model(x, y)
        assert lists(result.dense_shape) == [4, 2, 3]

    check()


def test_a_very_wide_tensor_is_never_densified():
    shape, far = (3, 10**12), 10**12 - 1
    x, y = tensor({(0, far): 6, (2, 5): 1}, shape), tensor({(0, far): 3}, shape)
    assert as_dict(traced(coo.divide)(x, y)) == {(0, far): 2, (2, 5): 0}


def test_lists_hold_one_axis_each():
    indices, values = coo.to_lists(tensor({(2, 1, 0): 7, (0, 1, 2): 5, (0, 0, 1): 0}))
    assert [lists(axis) for axis in indices] == [[[0, 1], [], [1], []], [[1, 2], [], [0], []]]
    assert lists(values) == [[0, 5], [], [7], []]


def test_widths_that_follow_the_batch_may_differ():
    assert entries(coo.add(sparse([[1], []]), sparse([[1, 2], []]))) == [{(0,): 2, (1,): 2}, {}]


def test_an_annotation_follows_and_keeps_list_functions_away():
    x = tensor({(0, 0): 1}, (2, 5))

    def doubled(x):
        return coo.add(x, coo.annotate(x, [5]))

    assert trace(doubled, x).structured_outputs.shape.as_list() == [None, 5]
    with pytest.raises(tfs.Error, match=r"tfs\.pad: `x` is annotated as positional.*tfs\.coo"):
        trace(lambda x: tfs.pad(doubled(x), 2), x)
    assert lists(tfs.pad(tfs.left_align(doubled(x)), 2)) == [[2, 0], [0, 0]]


X = tensor({(1, 1, 2): 1})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: coo.add(X, ragged([[1]])), "tfs.coo.add: `y` must be a SparseTensor"),
        (lambda: coo.add(X, sparse([[1]])), "Pass tensors of one rank"),
        (lambda: coo.add(*[sparse([["a"]])] * 2), "`x` holds strings"),
        (lambda: coo.annotate(X, [4, 2, 3]), "Pass a list of 2.*without the batch"),
        (lambda: coo.add(coo.annotate(X, [2, 3]), coo.annotate(X, [2, 4])), "Annotate them alike"),
        (lambda: coo.annotate(X, [2, -3]), "`shape` is -3"),
        (lambda: coo.from_lists(sparse([[0]]), [[1]], [2]), "one feature per axis"),
        (lambda: coo.from_lists([[[0.5]]], [[1]], [2]), r"`indices\[0\]` holds float32"),
    ],
)
def test_refused_while_tracing(call, message):
    with pytest.raises(tfs.Error, match=message):
        trace(call)


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: coo.annotate(x, [2, 2]), r"index 2 on axis 2, outside the shape \[4, 2, 2\]"),
        (lambda x: coo.divide(x, tensor({}), on_zero="error"), r"zero or absent at \[1, 1, 2\]"),
        (lambda x: coo.add(x, tensor({}, (5, 2, 3))), "`x` has 4 rows but `y` has 5"),
        (lambda x: coo.from_lists([[[1, 1]]], [[5, 6]], [2]), r"two entries at \[0, 1\]"),
        (lambda x: coo.from_lists([[[1]]], [[5, 6]], [2]), "2 values in `values` and 1 values"),
    ],
)
def test_refused_while_running(function, message, mode):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        mode(function)(X)

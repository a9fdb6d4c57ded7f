"""bucketize with given edges and multi_hot with a given size, which need no pass over the data."""

import bisect
import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

import tft_sparse as tfs
from tests.support import NAN, eager, entries, lists, ragged, sparse, traced

INTS = st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3)
EDGES = st.lists(INTS | st.floats(-4, 4) | st.sampled_from([-1e30, 1e30]), unique=True).map(sorted)


@given(st.lists(st.lists(INTS)), EDGES)
def test_ints_meet_any_edges_exactly(rows, edges):
    ids = tfs.bucketize(sparse(rows, tf.int64), edges)
    assert lists(ids) == [[bisect.bisect_right(edges, x) + 1 for x in row] for row in rows]
    assert tfs.vocabulary_size(ids) == len(edges) + 2


def test_a_float_on_an_edge_goes_up():
    x = ragged([[0.7, 0.6999, NAN, math.inf, -math.inf]])
    assert lists(tfs.bucketize(x, np.array([0.7]))) == [[2, 1, 0, 2, 1]]
    assert lists(tfs.bucketize(tfs.divide([[1, 7]], 10), edges=[0.1, 0.7])) == [[2, 3]]
    assert lists(tfs.bucketize(ragged([[2.0**24, 2.0**24 + 2]]), [2**24 + 1, 1e300])) == [[1, 2]]
    times = ragged([[1.7e9, 1.7e9 + 1]], tf.float64)
    assert lists(tfs.bucketize(times, [1.7e9 + 1])) == [[1, 2]]


@pytest.mark.parametrize("edges", [[2, 1], [1, 1], [NAN], ["a"], "12", [[1, 2]], {1, 2}])
def test_edges_must_rise(edges):
    with pytest.raises(tfs.Error, match="each greater than the one before"):
        tfs.bucketize([[1]], edges)


@given(st.lists(st.lists(st.integers(0, 4))))
def test_every_ready_made_id_is_real(rows):
    x = sparse(rows, tf.int64)
    hot, counts = tfs.multi_hot(x, size=5), tfs.multi_hot(x, size=5, weights=1)
    assert hot.shape == [len(rows), 5]
    assert entries(hot) == [{(id,): 1 for id in row} for row in rows]
    assert entries(counts) == [{(id,): row.count(id) for id in row} for row in rows]


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize("id", [-1, 3])
def test_an_id_outside_the_size_is_refused(mode, id):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"row 1 has the id {id}, but `size`"):
        mode(lambda x: tfs.multi_hot(x, size=3))(ragged([[0], [2, id]]))


def test_padding_stays_padding_whatever_the_size():
    padded = tfs.to_dense(tfs.bucketize([[9], []], [5]), 2)
    assert entries(tfs.multi_hot(padded, size=4)) == [{(2,): 1}, {}]

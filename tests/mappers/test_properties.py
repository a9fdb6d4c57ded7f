"""Every mapper against the same computation on plain Python lists."""

import itertools
import random

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

import tft_sparse as tfs
from tests.mappers.references import (
    FREE,
    NUMBERS,
    PAIRED,
    PARALLEL,
    UNARY,
    VALUES,
    VECTORS,
    in_order,
    random_vectors,
)
from tests.support import assert_same, dense, eager, lists, ragged, sparse, traced

LENGTHS = st.lists(st.sampled_from([0, 0, 0, 1, 1, 2, 3, 5, 40]), max_size=7)


def draw_feature(data, dtype, lengths):
    """Rows of these lengths, and a tensor of any kind that can hold them."""
    values = data.draw(st.lists(st.sampled_from(VALUES[dtype]), min_size=1, max_size=7))
    source = data.draw(st.randoms(use_true_random=True))
    rows = [source.choices(values, k=length) for length in lengths]
    kinds = [sparse, ragged]
    if len(set(lengths)) == 1:
        kinds.append(dense)
    if set(lengths) == {1}:
        kinds.append(lambda rows, dtype: dense(rows, dtype)[:, 0])
    return rows, data.draw(st.sampled_from(kinds[::-1]))(rows, dtype)


def as_rows(tensor):
    return [row if isinstance(row, list) else [row] for row in lists(tensor)]


@pytest.mark.parametrize("name", UNARY)
def test_one_feature(name):
    """Eagerly; test_everywhere.py holds graphs against the same references."""
    dtypes, mapper, model = UNARY[name]

    @given(st.data(), st.sampled_from(dtypes), LENGTHS, st.integers(0, 5))
    def check(data, dtype, lengths, n):
        rows, x = draw_feature(data, dtype, lengths)
        expected = [model(row, n) for row in rows]
        result = mapper(x, tf.constant(n, tf.int64))
        gives_lists = isinstance(model([], 0), list)
        assert_same(as_rows(result) if gives_lists else lists(result), expected)

    check()


def check_two(mapper, model, other_lengths, dtypes=NUMBERS):
    @given(st.data(), st.sampled_from(dtypes), st.sampled_from(dtypes), LENGTHS)
    def check(data, x_dtype, y_dtype, lengths):
        features = [
            draw_feature(data, dtype, data.draw(other_lengths(lengths)))
            for dtype in (x_dtype, y_dtype)
        ]
        (x_rows, x), (y_rows, y) = features
        assert_same(as_rows(mapper(x, y)), list(map(model, x_rows, y_rows)))

    check()


def pairable(lengths):
    some_short = st.tuples(*(st.sampled_from([length, 1, 0]) for length in lengths))
    return some_short | st.just(lengths) | st.just([1] * len(lengths))


@pytest.mark.parametrize("name", PAIRED)
def test_arithmetic_rule(name):
    check_two(*PAIRED[name], pairable)


def test_arithmetic_rule_in_a_graph():
    mapper, model = PAIRED["subtract"]
    check_two(traced(mapper), model, pairable, [tf.float32])


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize("name", PARALLEL)
def test_parallel_lists(name, mode):
    mapper, model = PARALLEL[name]
    check_two(mode(mapper), model, st.just, NUMBERS if mode is eager else [tf.float32])


@pytest.mark.parametrize("name", FREE)
def test_lists_of_unrelated_lengths(name):
    dtypes, mapper, model = FREE[name]
    check_two(
        mapper,
        model,
        lambda lengths: st.permutations(lengths) | st.just([2] * len(lengths)),
        dtypes,
    )


@pytest.mark.parametrize("name", VECTORS)
def test_lists_of_vectors(name):
    mapper, model = VECTORS[name]
    mapper = traced(mapper)

    @given(st.randoms(use_true_random=True), st.sampled_from(NUMBERS), LENGTHS)
    def check(source, dtype, lengths):
        rows = random_vectors(source, lengths, dtype)
        vectors = ragged([vector for row in rows for vector in row], dtype)
        x = tf.RaggedTensor.from_row_lengths(vectors, dense(lengths, tf.int64), validate=False)
        assert_same(lists(mapper(x)), list(map(model, rows)))

    check()


def test_every_day_of_four_centuries_has_its_date():
    days = np.arange(-50_000, 100_000).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    times = tf.constant(days.astype("datetime64[us]").astype(np.int64))
    assert np.array_equal(tfs.time_part(times, "day"), (days - months).astype(int) + 1)
    assert np.array_equal(tfs.time_part(times, "month"), months.astype(int) % 12 + 1)


@pytest.mark.parametrize("mode", [eager, traced])
def test_concat(mode):
    mapper = mode(lambda x, y: tfs.concat([x, y, x]))
    check_two(mapper, lambda x, y: x + y + x, pairable, [tf.string])


def test_sums_and_searches_in_rows_of_very_different_lengths():
    source = random.Random(0)
    lengths = [40_000, 2, *[0, 1] * 9_000, 3_000, 300, 20, 0]
    x = [[source.uniform(-1e8, 1e8) for _ in range(length)] for length in lengths]
    assert lists(tfs.cumsum(ragged(x, tf.float64))) == [[*itertools.accumulate(r)] for r in x]
    x, y = ([source.choices(range(2 * n + 1), k=n) for n in lengths] for _ in range(2))
    expected = [[int(v in known) for v in row] for row, known in zip(x, map(set, y), strict=True)]
    assert lists(tfs.isin(ragged(x), ragged(y))) == expected


def test_sort_is_stable_in_rows_of_very_different_lengths():
    keys = [[(at * 7) % 5 for at in range(length)] for length in [300, 2, *[0, 3] * 40, 200, 0]]
    places = [list(range(len(row))) for row in keys]
    for sign in (1, -1):
        result = tfs.sort(sparse(places), by=sparse(keys), descending=sign < 0)
        assert lists(result) == [in_order(*row, sign) for row in zip(places, keys, strict=True)]

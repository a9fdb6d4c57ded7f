"""Every mapper against the same computation on plain Python lists."""

import functools
import math
import operator

import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

import tft_sparse as tfs
from tests.support import INF, NAN, assert_same, dense, eager, lists, ragged, sparse, traced

VALUES = {
    tf.int64: st.integers(-3, 3) | st.sampled_from([2**24 + 1, -(2**30) - 1]),
    tf.float32: st.sampled_from([0.0, -0.0, 0.5, -1.5, 2.0, 1024.0, NAN, INF]),
    tf.string: st.sampled_from(["", "a", "b", "a b", " é,b ", ",", "a,,b"]),
}
NUMBERS, ANY = (tf.int64, tf.float32), tuple(VALUES)
LENGTHS = st.lists(st.sampled_from([0, 0, 0, 1, 1, 2, 3, 5, 40]), max_size=7)


def fill(row, n, side):
    padding = [7] * (n - len(row))
    return row + padding if side == "right" else padding + row


def last(row, n):
    return row[max(len(row) - n, 0) :]


def reduced(function):
    return lambda row, n: function(real) if (real := [v for v in row if v == v]) else n


def first_occurrences(row, n):
    keys = [v if v == v else "NaN" for v in row]
    return [v for place, v in enumerate(row) if keys.index(keys[place]) == place]


def in_order(row, keys, sign):
    pairs = zip(row, keys, strict=True)
    return [v for v, _ in sorted(pairs, key=lambda p: (1, 0) if p[1] != p[1] else (0, sign * p[1]))]


def grams(row, size):
    return ["_".join(row[start : start + size]) for start in range(len(row) - size + 1)]


def unpadded(row):
    return unpadded(row[:-1]) if row and row[-1] == 0 else row


# The mapper and its model for one row. Both take a small int too.
UNARY = {
    "to_ragged": (ANY, lambda x, n: tfs.to_ragged(x), lambda r, n: r),
    "to_sparse": (ANY, lambda x, n: tfs.to_sparse(x), lambda r, n: r),
    "left_align": (ANY, lambda x, n: tfs.left_align(x), lambda r, n: r),
    "pad right": (NUMBERS, lambda x, n: tfs.pad(x, n, value=7), lambda r, n: fill(r, n, "right")),
    "pad left": (
        NUMBERS,
        lambda x, n: tfs.pad(x, n, value=7, side="left"),
        lambda r, n: fill(r, n, "left"),
    ),
    "truncate first": (ANY, tfs.truncate, lambda r, n: r[:n]),
    "truncate last": (ANY, functools.partial(tfs.truncate, keep="last"), last),
    "to_dense": (
        NUMBERS,
        lambda x, n: tfs.to_dense(x, n, value=7),
        lambda r, n: fill(r[:n], n, "right"),
    ),
    "to_dense left": (
        NUMBERS,
        lambda x, n: tfs.to_dense(x, n, value=7, side="left"),
        lambda r, n: fill(r[:n], n, "left"),
    ),
    "to_dense last": (
        NUMBERS,
        lambda x, n: tfs.to_dense(x, n, value=7, keep="last"),
        lambda r, n: fill(last(r, n), n, "right"),
    ),
    "from_dense lengths": (
        ANY,
        lambda x, n: tfs.from_dense(
            tfs.to_dense(x, 40, side="left"), lengths=tfs.lengths(x), side="left"
        ),
        lambda r, n: r,
    ),
    "from_dense padding": (
        NUMBERS,
        lambda x, n: tfs.from_dense(tfs.to_dense(x, n), padding=0),
        lambda r, n: unpadded(r[:n]),
    ),
    "from_dense padding left": (
        NUMBERS,
        lambda x, n: tfs.from_dense(tfs.to_dense(x, n, side="left"), padding=0, side="left"),
        lambda r, n: unpadded(r[:n][::-1])[::-1],
    ),
    "lengths": (ANY, lambda x, n: tfs.lengths(x), lambda r, n: len(r)),
    "mask": (ANY, tfs.mask, lambda r, n: [int(at < len(r)) for at in range(n)]),
    "unique": (ANY, lambda x, n: tfs.unique(x), first_occurrences),
    "sort": (NUMBERS, lambda x, n: tfs.sort(x), lambda r, n: in_order(r, r, 1)),
    "get": (
        NUMBERS,
        lambda x, n: tfs.get(x, n - 3, 7),
        lambda r, n: r[n - 3] if -len(r) <= n - 3 < len(r) else 7,
    ),
    "contains": (NUMBERS, tfs.contains, lambda r, n: int(n in r)),
    "reduce_sum": (NUMBERS, lambda x, n: tfs.reduce_sum(x, default=n), reduced(sum)),
    "reduce_mean": (
        NUMBERS,
        lambda x, n: tfs.reduce_mean(x, default=n),
        reduced(lambda r: sum(r) / len(r)),
    ),
    "reduce_min": (NUMBERS, lambda x, n: tfs.reduce_min(x, default=n), reduced(min)),
    "reduce_max": (NUMBERS, lambda x, n: tfs.reduce_max(x, default=n), reduced(max)),
    "fill_missing": (
        NUMBERS,
        lambda x, n: tfs.fill_missing(tfs.truncate(x, 1), n),
        lambda r, n: r[0] if r and r[0] == r[0] else n,
    ),
    "split": ([tf.string], lambda x, n: tfs.split(x), lambda r, n: " ".join(r).split()),
    "split on commas": (
        [tf.string],
        lambda x, n: tfs.split(x, ","),
        lambda r, n: [t for v in r for t in v.split(",")],
    ),
    "ngrams": (
        [tf.string],
        lambda x, n: tfs.ngrams(x, [1, 3], "_"),
        lambda r, n: grams(r, 1) + grams(r, 3),
    ),
}


def by_rule(operation):
    def model(x, y):
        count = max(len(x), len(y)) if x and y else 0
        results = (operation(x[at % len(x)], y[at % len(y)]) for at in range(count))
        return [result for result in results if result is not None]

    return model


PAIRED = {
    "add": (tfs.add, by_rule(operator.add)),
    "subtract": (tfs.subtract, by_rule(operator.sub)),
    "multiply": (tfs.multiply, by_rule(operator.mul)),
    "divide": (
        functools.partial(tfs.divide, on_zero=7),
        by_rule(lambda x, y: x / y if y else NAN if math.isnan(x) else 7),
    ),
    "divide and drop": (
        functools.partial(tfs.divide, on_zero="drop"),
        by_rule(lambda x, y: x / y if y else None),
    ),
    "map_values": (functools.partial(tfs.map_values, lambda x, y: y), by_rule(lambda x, y: y)),
}
PARALLEL = {
    "sort": (lambda x, y: tfs.sort(x, by=y), lambda x, y: in_order(x, y, 1)),
    "sort descending": (
        lambda x, y: tfs.sort(x, by=y, descending=True),
        lambda x, y: in_order(x, y, -1),
    ),
    "boolean_mask": (
        lambda x, y: tfs.boolean_mask(x, tfs.map_values(lambda v: v > 0, y)),
        lambda x, y: [v for v, k in zip(x, y, strict=True) if k > 0],
    ),
}


def draw_feature(data, dtype, lengths):
    """Rows of these lengths, and a tensor of any kind that can hold them."""
    values = data.draw(st.lists(VALUES[dtype], min_size=1, max_size=7))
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


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize("name", UNARY)
def test_one_feature(name, mode):
    dtypes, mapper, model = UNARY[name]
    mapper = mode(mapper)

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


@pytest.mark.parametrize("mode", [eager, traced])
def test_concat(mode):
    mapper = mode(lambda x, y: tfs.concat([x, y, x]))
    check_two(mapper, lambda x, y: x + y + x, pairable, [tf.string])


def test_sort_is_stable_in_rows_of_very_different_lengths():
    keys = [[(at * 7) % 5 for at in range(length)] for length in [300, 2, *[0, 3] * 40, 200, 0]]
    places = [list(range(len(row))) for row in keys]
    for sign in (1, -1):
        result = tfs.sort(sparse(places), by=sparse(keys), descending=sign < 0)
        assert lists(result) == [in_order(*row, sign) for row in zip(places, keys, strict=True)]

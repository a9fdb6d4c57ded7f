"""Each mapper beside the same computation on one row of plain Python values."""

import datetime
import functools
import itertools
import math
import operator

import tensorflow as tf

import tft_sparse as tfs
from tests.support import INF, NAN

VALUES = {
    tf.int64: [*range(-3, 4), 2**24 + 1, -(2**30) - 1],
    tf.float32: [0.0, -0.0, 0.5, -1.5, 2.0, 1024.0, NAN, INF, -INF],
    tf.string: ["", "a", "b", "a b", " é,b ", ",", "a,,b"],
}
NUMBERS, TOKENS, ANY = (tf.int64, tf.float32), (tf.int64, tf.string), tuple(VALUES)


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


def same(a, b):
    return a == b or (a != a and b != b)


def shifted(row, n):
    return [row[at - n] if 0 <= at - n < len(row) else 7 for at in range(len(row))]


def running_sums(row, n):
    sums = itertools.accumulate(v if v == v else 0 for v in row)
    return [total if v == v else v for v, total in zip(row, sums, strict=True)]


def calendar(part):
    """The values are scaled to span centuries either side of 1970."""

    def model(row, n):
        epoch = datetime.datetime(1970, 1, 1)
        times = [epoch + datetime.timedelta(seconds=v * 37 + n * 10**7) for v in row]
        return [time.weekday() if part == "weekday" else getattr(time, part) for time in times]

    def mapper(x, n):
        return tfs.time_part(tfs.add(tfs.multiply(x, 37), n * 10**7), part, unit="s")

    return [tf.int64], mapper, model


@functools.cache
def bucket(*values):
    """By stock TensorFlow, one value or combination at a time."""
    if len(values) == 1:
        return 1 + int(tf.strings.to_hash_bucket_fast(str(values[0]), 1000))
    return 1 + int(tf.ragged.cross_hashed([tf.constant([[str(v)]]) for v in values], 1000)[0, 0])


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
    "slice from": (ANY, lambda x, n: tfs.slice(x, n - 3), lambda r, n: r[n - 3 :]),
    "slice between": (ANY, lambda x, n: tfs.slice(x, -4, 3 - n), lambda r, n: r[-4 : 3 - n]),
    "slice by row": (
        ANY,
        lambda x, n: tfs.slice(x, tfs.lengths(x) // 2 - n, -1),
        lambda r, n: r[len(r) // 2 - n : -1],
    ),
    "reverse": (ANY, lambda x, n: tfs.reverse(x), lambda r, n: r[::-1]),
    "shift": (NUMBERS, lambda x, n: tfs.shift(x, n - 3, value=7), lambda r, n: shifted(r, n - 3)),
    "positions": (ANY, lambda x, n: tfs.positions(x), lambda r, n: [*range(len(r))]),
    "positions reversed": (
        ANY,
        lambda x, n: tfs.positions(x, reverse=True),
        lambda r, n: [*range(len(r))][::-1],
    ),
    "diff": (
        NUMBERS,
        lambda x, n: tfs.diff(x, first=n),
        lambda r, n: [n][: len(r)] + [b - a for a, b in itertools.pairwise(r)],
    ),
    "cumsum": (NUMBERS, lambda x, n: tfs.cumsum(x), running_sums),
    "is_first": (
        ANY,
        lambda x, n: tfs.is_first(x),
        lambda r, n: [int(not any(same(v, w) for w in r[:at])) for at, v in enumerate(r)],
    ),
    "is_first consecutive": (
        ANY,
        lambda x, n: tfs.is_first(x, consecutive=True),
        lambda r, n: [int(at == 0 or not same(v, r[at - 1])) for at, v in enumerate(r)],
    ),
    "isin numbers": (
        NUMBERS,
        lambda x, n: tfs.isin(x, {0, -1.5, 2**24, NAN}),
        lambda r, n: [int(v in (0, -1.5)) for v in r],
    ),
    "isin text": (
        [tf.string],
        lambda x, n: tfs.isin(x, {"", "a", "z"}),
        lambda r, n: [int(v in ("", "a")) for v in r],
    ),
    "hash": (TOKENS, lambda x, n: tfs.hash(x, 1000), lambda r, n: [bucket(v) for v in r]),
    **{f"time_part {part}": calendar(part) for part in ("hour", "weekday", "day", "month")},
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
    "value_for_key": (
        lambda x, y: tfs.value_for_key(x, y, tfs.truncate(y, 1)),
        lambda x, y: [v for k, v in zip(x, y, strict=True) if k == y[0]][:1],
    ),
}
# For two features whose lengths are unrelated, or paired.
FREE = {
    "isin": (NUMBERS, tfs.isin, lambda x, y: [int(any(v == w for w in y)) for v in x]),
    "isin text": ([tf.string], tfs.isin, lambda x, y: [int(v in y) for v in x]),
    "cross": (
        TOKENS,
        lambda x, y: tfs.cross([x, y], 1000),
        lambda x, y: [bucket(*both) for both in itertools.product(x, y)],
    ),
    "cross pairwise": (
        TOKENS,
        lambda x, y: tfs.cross([x, tfs.truncate(y, 1)], 1000, pairwise=True),
        lambda x, y: by_rule(bucket)(x, y[:1]),
    ),
}


def by_component(function):
    return lambda row: [reduced(function)(c, 7) for c in zip(*filter(None, row), strict=True)]


def as_matrix(row, side):
    vectors = [fill(vector[:2], 2, "right") for vector in row]
    padding = [[7, 7]] * (3 - len(row))
    return vectors + padding if side == "right" else padding + vectors


def widths(x):
    return x.with_values(x.values.row_lengths())


# For a row of vectors that have one width, or are empty.
VECTORS = {
    "lengths": (tfs.lengths, len),
    "slice": (lambda x: tfs.slice(x, 1, -1), lambda r: r[1:-1]),
    "truncate": (lambda x: tfs.truncate(x, 2, keep="last"), lambda r: r[-2:]),
    "reverse": (tfs.reverse, lambda r: r[::-1]),
    "boolean_mask": (
        lambda x: tfs.boolean_mask(x, tfs.to_sparse(widths(x))),
        lambda r: [vector for vector in r if vector],
    ),
    "boolean_mask on rows": (
        lambda x: tfs.boolean_mask(x, tfs.lengths(x) % 2),
        lambda r: r if len(r) % 2 else [],
    ),
    "sort": (lambda x: tfs.sort(x, by=widths(x)), lambda r: sorted(r, key=len)),
    "reduce_sum": (lambda x: tfs.reduce_sum(x, default=7), by_component(sum)),
    "reduce_mean": (
        lambda x: tfs.reduce_mean(x, default=7),
        by_component(lambda r: sum(r) / len(r)),
    ),
    "reduce_min": (lambda x: tfs.reduce_min(x, default=7), by_component(min)),
    "reduce_max": (lambda x: tfs.reduce_max(x, default=7), by_component(max)),
    "to_dense": (lambda x: tfs.to_dense(x, [3, 2], value=7), lambda r: as_matrix(r[:3], "right")),
    "to_dense left": (
        lambda x: tfs.to_dense(x, [3, 2], value=7, side="left", keep="last"),
        lambda r: as_matrix(r[-3:], "left"),
    ),
}


def random_vectors(source, lengths, dtype):
    rows = []
    for length in lengths:
        width = source.choice([1, 2, 3])
        sizes = source.choices([width, width, 0], k=length)
        rows.append([source.choices(VALUES[dtype], k=size) for size in sizes])
    return rows

"""Each mapper beside the best correct stock spelling, both in `tf.function`, on synthetic lists.

Run `python -m benchmarks.functions [NAME ...] [--shape SHAPE]`. A cell is the stock time over
ours, so more is better; each side's time is its fastest call. Their outputs are compared first.

Stock code reaches a sparse tensor's rows through `RaggedTensor.from_sparse`, which checks for
gaps. Where ours checks anything else, such as an overflow or a repeated position, so does stock.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs

ROWS = 16_384
WIDTH = 32
COLUMNS = 10_000
SECONDS_PER_CELL = 0.1
SHAPES = ["1 row", "short", "long", "skewed"]
BUCKETS = 100_000
TOKENS = {str(number) for number in range(0, 200, 2)}

TABLES: list[tf.lookup.StaticHashTable] = []

Features = dict[str, Any]
Spelling = Callable[..., Any]


@functools.cache
def features(shape: str, kind: str) -> Features:
    random = np.random.default_rng(0)
    lengths = {
        "1 row": np.array([20]),
        "short": random.poisson(2, ROWS),
        "long": random.poisson(20, ROWS),
        "skewed": np.minimum(random.zipf(1.8, ROWS) - 1, 2_000),
        "8,192 rows": random.poisson(20, 8_192),
    }[shape]
    count, optional = lengths.sum(), np.minimum(lengths, 1)

    def lists(values: np.ndarray, row_lengths: np.ndarray = lengths) -> Any:
        tensor = tf.RaggedTensor.from_row_lengths(values, row_lengths)
        return tensor.to_sparse() if kind == "sparse" else tensor

    ints = random.zipf(1.2, count) % 5_000
    x = lists(random.random(count, np.float32))
    gapped = tf.RaggedTensor.from_row_lengths(ints, lengths).to_sparse()
    return {
        "x": x,
        "y": lists(random.integers(5, size=count).astype(np.float32)),
        "ints": lists(ints),
        "tokens": lists(ints.astype("S")),
        "flags": lists(ints % 2 == 0),
        "optional": lists(random.random(optional.sum(), np.float32), optional),
        "per_row": tf.constant(random.random(len(lengths), np.float32) + 1),
        "matrix": tfs.to_dense(x, WIDTH),
        "counts": tf.constant(np.minimum(lengths, WIDTH)),
        "nested": tf.RaggedTensor.from_row_lengths(
            tf.RaggedTensor.from_row_lengths(np.repeat(ints, 2), np.full(count, 2)), lengths
        ),
        "few": lists(
            random.integers(20, size=np.minimum(lengths, 3).sum()).astype("S"),
            np.minimum(lengths, 3),
        ),
        "others": lists(random.permutation(ints)),
        "times": lists(random.integers(1_600 * 10**12, 1_700 * 10**12, count)),
        "vectors": tf.RaggedTensor.from_row_lengths(
            tf.RaggedTensor.from_row_lengths(
                random.random(count * 4, np.float32), np.full(count, 4)
            ),
            lengths,
        ),
        "gapped": tf.SparseTensor(gapped.indices * [1, 2], ints, gapped.dense_shape * [1, 2]),
    }


def ragged(x: Any) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_sparse(x) if isinstance(x, tf.SparseTensor) else x


def sparse(x: Any) -> tf.SparseTensor:
    return x if isinstance(x, tf.SparseTensor) else x.to_sparse()


def by_ragged(function: Spelling) -> Spelling:
    """A function of ragged tensors as one that gives back the kind it was given."""

    def spelling(*given: Any) -> Any:
        result = function(*map(ragged, given))
        return sparse(result) if isinstance(given[0], tf.SparseTensor) else result

    return spelling


def without_gaps(x: Any) -> Any:
    """`x`, with the assertions of `from_sparse` in the graph and none of its work."""
    ragged(x)
    return x


def on_values(function: Spelling) -> Spelling:
    return lambda x: x.with_values(function(without_gaps(x).values))


def on_rows(function: Spelling) -> Spelling:
    """For a function of ragged tensors that gives a vector of new values for the first."""
    return lambda x, *others: x.with_values(function(*map(ragged, (x, *others))))


def row_ids(x: tf.RaggedTensor) -> tf.Tensor:
    """`value_rowids` builds a mask as wide as the longest row."""
    return x.with_values(tf.zeros(tf.shape(x.values)[:1], tf.bool)).to_sparse().indices[:, 0]


def positions(x: tf.RaggedTensor) -> tf.Tensor:
    return tf.ragged.range(x.row_lengths()).values


def stock_pad(x: tf.RaggedTensor) -> tf.RaggedTensor:
    lacking = tf.maximum(WIDTH - x.row_lengths(), 0)
    padding = tf.RaggedTensor.from_row_lengths(
        tf.zeros([tf.reduce_sum(lacking)]), lacking, validate=False
    )
    return tf.concat([x, padding], axis=1)


def stock_sort(x: tf.RaggedTensor) -> tf.RaggedTensor:
    by_value = tf.argsort(x.values, stable=True)
    by_row = tf.argsort(tf.gather(x.value_rowids(), by_value), stable=True)
    return x.with_values(tf.gather(x.values, tf.gather(by_value, by_row)))


def stock_reduce(reduce: Spelling) -> Spelling:
    """With NaN skipped and 0 for an empty row."""

    def spelling(x: Any) -> tf.Tensor:
        x = ragged(x)
        x = tf.ragged.boolean_mask(x, x.with_values(~tf.math.is_nan(x.values)))
        return tf.where(x.row_lengths() > 0, reduce(x, axis=1), 0.0)

    return spelling


def stock_fill_missing(x: Any) -> tf.Tensor:
    tf.debugging.assert_less_equal(ragged(x).row_lengths(), np.int64(1))
    if isinstance(x, tf.SparseTensor):
        column = tf.sparse.to_dense(tf.SparseTensor(x.indices, x.values, [x.dense_shape[0], 1]))
    else:
        column = x.to_tensor(shape=[None, 1])
    return tf.where(tf.math.is_nan(column), 0.0, column)[:, 0]


def stock_divide(x: tf.RaggedTensor, y: tf.RaggedTensor) -> tf.RaggedTensor:
    def divide(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.math.is_nan(x), x, tf.math.divide_no_nan(x, y))

    return tf.ragged.map_flat_values(divide, x, y)


def stock_contains(x: Any) -> tf.Tensor:
    return tf.cast(tf.reduce_any(tf.equal(ragged(x), 3), axis=1), tf.int64)


def stock_shift(x: tf.RaggedTensor) -> tf.Tensor:
    return tf.where(positions(x) > 0, tf.roll(x.values, 1, 0), tf.zeros([], x.dtype))


def stock_diff(x: tf.RaggedTensor) -> tf.Tensor:
    before = tf.where(positions(x) > 0, tf.roll(x.values, 1, 0), x.values)
    gaps = x.values - before
    tf.debugging.assert_non_negative((x.values ^ before) & (x.values ^ gaps))
    return gaps


def stock_cumsum_of_ints(x: tf.RaggedTensor) -> tf.Tensor:
    totals = tf.cumsum(tf.pad(x.values, [[1, 0]]))
    sums = totals[1:] - tf.gather(tf.gather(totals, x.row_starts()), row_ids(x))
    tf.debugging.assert_non_negative((sums ^ x.values) & (sums ^ (sums - x.values)))
    return sums


def stock_cumsum_of_floats(x: tf.RaggedTensor) -> tf.Tensor:
    """In float64, with NaN skipped."""
    nan = tf.math.is_nan(x.values)
    matrix = x.with_values(tf.cast(tf.where(nan, 0.0, x.values), tf.float64)).to_tensor()
    sums = tf.RaggedTensor.from_tensor(tf.cumsum(matrix, axis=1), lengths=x.row_lengths())
    return tf.where(nan, x.values, tf.cast(sums.values, tf.float32))


def stock_is_first(x: tf.RaggedTensor) -> tf.Tensor:
    keys = row_ids(x) * 2**32 + tf.unique(x.values, tf.int64).idx
    distinct, numbers = tf.unique(keys)
    places = tf.range(tf.size(keys))
    firsts = tf.math.unsorted_segment_min(places, numbers, tf.size(distinct))
    return tf.cast(tf.gather(firsts, numbers) == places, tf.int64)


def stock_is_first_in_run(x: tf.RaggedTensor) -> tf.Tensor:
    return tf.cast((x.values != tf.roll(x.values, 1, 0)) | (positions(x) == 0), tf.int64)


def stock_isin(x: tf.RaggedTensor, y: tf.RaggedTensor) -> tf.Tensor:
    """Every value beside every value of the other row."""
    candidates = tf.gather(y, row_ids(x))
    owners = row_ids(candidates)
    hits = tf.boolean_mask(owners, candidates.values == tf.gather(x.values, owners))
    size = tf.size(x.values, tf.int64)
    return tf.math.bincount(hits, minlength=size, dtype=tf.int64, binary_output=True)


def stock_in_set(values: tf.Tensor) -> tf.Tensor:
    with tf.init_scope():
        entries = tf.lookup.KeyValueTensorInitializer(
            sorted(TOKENS), np.ones(len(TOKENS), np.int64)
        )
        TABLES.append(tf.lookup.StaticHashTable(entries, 0))
    return TABLES[-1].lookup(values)


def stock_value_for_key(keys: tf.RaggedTensor, values: tf.RaggedTensor) -> tf.RaggedTensor:
    return tf.ragged.boolean_mask(values, keys.with_values(keys.values == "1"))[:, :1]


def stock_month(times: tf.Tensor) -> tf.Tensor:
    day = (times // (86_400 * 10**6) + 719_468) % 146_097
    year = (day - day // 1_460 + day // 36_524 - day // 146_096) // 365
    return ((5 * (day - 365 * year - year // 4 + year // 100) + 2) // 153 + 2) % 12 + 1


def stock_hash(values: tf.Tensor) -> tf.Tensor:
    text = values if values.dtype == tf.string else tf.as_string(values)
    return tf.strings.to_hash_bucket_fast(text, BUCKETS) + 1


def stock_cross(x: tf.RaggedTensor, y: tf.RaggedTensor) -> tf.RaggedTensor:
    tf.debugging.assert_less_equal(x.row_lengths() * y.row_lengths(), np.int64(10**7))
    crossed = tf.ragged.cross_hashed([x, y], BUCKETS)
    return crossed.with_values(crossed.values + 1)


def stock_pairs(x: tf.RaggedTensor, y: tf.RaggedTensor) -> tf.Tensor:
    tf.debugging.assert_equal(x.row_splits, y.row_splits)
    columns = [x.values[:, None], tf.as_string(y.values)[:, None]]
    return tf.ragged.cross_hashed(columns, BUCKETS).values + 1


def stock_mean_vector(x: tf.RaggedTensor) -> tf.RaggedTensor:
    """With NaN skipped, and vectors of one width in each row."""
    widths = x.values.row_lengths()
    tf.debugging.assert_equal(
        widths, tf.gather(tf.reduce_max(x.with_values(widths), 1), row_ids(x))
    )
    real = ~tf.math.is_nan(x.flat_values)
    sums = tf.reduce_sum(x.with_flat_values(tf.where(real, x.flat_values, 0.0)), axis=1)
    counts = tf.reduce_sum(x.with_flat_values(tf.cast(real, tf.float32)), axis=1)
    return sums.with_values(tf.math.divide_no_nan(sums.values, counts.values))


def stock_ordered(x: tf.SparseTensor) -> tf.SparseTensor:
    """In row-major order, with no entry outside the shape and no two at one position."""
    x = tf.sparse.reorder(x)
    tf.debugging.assert_non_negative(tf.reduce_min(x.indices))
    tf.debugging.assert_less(tf.reduce_max(x.indices, axis=0), x.dense_shape)
    flat = x.indices[:, 0] * x.dense_shape[1] + x.indices[:, 1]
    tf.debugging.assert_less(flat[:-1], flat[1:])
    return x


def stock_coo(op: Spelling, x: tf.SparseTensor, y: tf.SparseTensor) -> tf.SparseTensor:
    """Each side on the union of positions, which here is also their intersection.

    `tf.sparse.add` alone would drop an entry whose sum is NaN.
    """
    x, y = stock_ordered(x), stock_ordered(y)
    left = tf.sparse.add(x, y.with_values(tf.zeros_like(y.values)))
    right = tf.sparse.add(y, x.with_values(tf.zeros_like(x.values)))
    return left.with_values(op(left.values, right.values))


def stock_to_lists(x: tf.SparseTensor) -> tf.SparseTensor:
    """The list of each row's columns."""
    x = stock_ordered(x)
    return tft.sparse_tensor_left_align(x.with_values(x.indices[:, 1]))


def places(x: tf.SparseTensor) -> tf.SparseTensor:
    return x.with_values(x.indices[:, 1])


def stock_from_lists(columns: tf.SparseTensor, values: tf.SparseTensor) -> tf.SparseTensor:
    without_gaps(values)
    indices = tf.stack([values.indices[:, 0], columns.values], axis=1)
    return stock_annotate(tf.SparseTensor(indices, values.values, values.dense_shape))


def stock_annotate(x: tf.SparseTensor) -> tf.SparseTensor:
    x = stock_ordered(tf.SparseTensor(x.indices, x.values, [x.dense_shape[0], COLUMNS]))
    tft.experimental.annotate_sparse_output_shape(x, [COLUMNS])
    return x


# The features that a case takes, our spelling, and the stock one.
CASES: dict[str, tuple[str, Spelling, Spelling]] = {
    "left_align": ("gapped", tfs.left_align, tft.sparse_tensor_left_align),
    "to_ragged": ("x", tfs.to_ragged, ragged),
    "to_sparse": ("x", tfs.to_sparse, sparse),
    "pad": ("x", lambda x: tfs.pad(x, WIDTH), by_ragged(stock_pad)),
    "truncate": ("x", lambda x: tfs.truncate(x, 8, keep="last"), by_ragged(lambda x: x[:, -8:])),
    "to_dense": (
        "x",
        lambda x: tfs.to_dense(x, WIDTH),
        lambda x: ragged(x).to_tensor(shape=[None, WIDTH]),
    ),
    "to_dense(keep=)": (
        "x",
        lambda x: tfs.to_dense(x, WIDTH, keep="last"),
        lambda x: ragged(x)[:, -WIDTH:].to_tensor(shape=[None, WIDTH]),
    ),
    "from_dense(lengths=)": (
        "matrix counts",
        lambda x, n: tfs.from_dense(x, lengths=n),
        lambda x, n: tf.RaggedTensor.from_tensor(x, lengths=n).to_sparse(),
    ),
    "from_dense(padding=)": (
        "matrix",
        lambda x: tfs.from_dense(x, padding=0),
        lambda x: tf.RaggedTensor.from_tensor(x, padding=0.0).to_sparse(),
    ),
    "lengths": ("x", tfs.lengths, lambda x: ragged(x).row_lengths()),
    "mask": (
        "x",
        lambda x: tfs.mask(x, WIDTH),
        lambda x: tf.sequence_mask(ragged(x).row_lengths(), WIDTH, tf.int64),
    ),
    "add": ("x y", tfs.add, by_ragged(tf.add)),
    "subtract, ints": ("ints ints", tfs.subtract, by_ragged(tf.subtract)),
    "multiply, per row": (
        "x per_row",
        tfs.multiply,
        by_ragged(lambda x, y: x.with_values(x.values * tf.gather(y, x.value_rowids()))),
    ),
    "divide": ("x y", tfs.divide, by_ragged(stock_divide)),
    "map_values": (
        "x",
        lambda x: tfs.map_values(tf.math.log1p, x),
        on_values(tf.math.log1p),
    ),
    "boolean_mask": ("x flags", tfs.boolean_mask, by_ragged(tf.ragged.boolean_mask)),
    "concat": ("x y", lambda *both: tfs.concat(both), by_ragged(lambda *both: tf.concat(both, 1))),
    "sort": ("x", tfs.sort, by_ragged(stock_sort)),
    "get": (
        "x",
        lambda x: tfs.get(x, -1, 0),
        lambda x: ragged(x)[:, -1:].to_tensor(shape=[None, 1])[:, 0],
    ),
    "contains": ("ints", lambda x: tfs.contains(x, 3), stock_contains),
    "reduce_sum": ("x", tfs.reduce_sum, stock_reduce(tf.reduce_sum)),
    "reduce_mean": ("x", tfs.reduce_mean, stock_reduce(tf.reduce_mean)),
    "reduce_min": ("x", tfs.reduce_min, stock_reduce(tf.reduce_min)),
    "reduce_max": ("x", tfs.reduce_max, stock_reduce(tf.reduce_max)),
    "fill_missing": ("optional", lambda x: tfs.fill_missing(x, 0), stock_fill_missing),
    "split": (
        "tokens",
        lambda x: tfs.split(x, "1"),
        by_ragged(lambda x: tf.strings.split(x, "1").merge_dims(1, 2)),
    ),
    "ngrams": (
        "tokens",
        lambda x: tfs.ngrams(x, [1, 2]),
        by_ragged(lambda x: tf.strings.ngrams(x, [1, 2])),
    ),
    "flatten": ("nested", tfs.flatten, lambda x: x.merge_dims(1, 2)),
    "slice": ("x", lambda x: tfs.slice(x, 1, -1), by_ragged(lambda x: x[:, 1:-1])),
    "reverse": ("x", tfs.reverse, on_rows(lambda x: x[:, ::-1].values)),
    "shift": ("x", lambda x: tfs.shift(x, 1, value=0), on_rows(stock_shift)),
    "diff": ("times", tfs.diff, on_rows(stock_diff)),
    "cumsum, ints": ("ints", tfs.cumsum, on_rows(stock_cumsum_of_ints)),
    "cumsum, floats": ("x", tfs.cumsum, on_rows(stock_cumsum_of_floats)),
    "positions": ("x", tfs.positions, on_rows(positions)),
    "is_first": ("tokens", tfs.is_first, on_rows(stock_is_first)),
    "is_first(consecutive=)": (
        "tokens",
        lambda x: tfs.is_first(x, consecutive=True),
        on_rows(stock_is_first_in_run),
    ),
    "isin": ("ints others", tfs.isin, on_rows(stock_isin)),
    "isin, a set": ("tokens", lambda x: tfs.isin(x, TOKENS), on_values(stock_in_set)),
    "value_for_key": (
        "tokens x",
        lambda keys, values: tfs.value_for_key(keys, values, "1"),
        by_ragged(stock_value_for_key),
    ),
    "time_part, hour": (
        "times",
        lambda x: tfs.time_part(x, "hour"),
        on_values(lambda times: times // (3_600 * 10**6) % 24),
    ),
    "time_part, month": ("times", lambda x: tfs.time_part(x, "month"), on_values(stock_month)),
    "hash, strings": ("tokens", lambda x: tfs.hash(x, BUCKETS), on_values(stock_hash)),
    "hash, ints": ("ints", lambda x: tfs.hash(x, BUCKETS), on_values(stock_hash)),
    "hash, distinct ints": ("times", lambda x: tfs.hash(x, BUCKETS), on_values(stock_hash)),
    "cross": ("tokens few", lambda *both: tfs.cross(both, BUCKETS), by_ragged(stock_cross)),
    "cross(pairwise=)": (
        "tokens ints",
        lambda *both: tfs.cross(both, BUCKETS, pairwise=True),
        on_rows(stock_pairs),
    ),
    "vectors, truncate": ("vectors", lambda x: tfs.truncate(x, 8), lambda x: x[:, :8]),
    "vectors, reduce_mean": ("vectors", tfs.reduce_mean, stock_mean_vector),
    "vectors, to_dense": (
        "vectors",
        lambda x: tfs.to_dense(x, [WIDTH, 4]),
        lambda x: x.to_tensor(shape=[None, WIDTH, 4]),
    ),
    "coo.add": ("x y", tfs.coo.add, functools.partial(stock_coo, tf.add)),
    "coo.multiply": ("x y", tfs.coo.multiply, functools.partial(stock_coo, tf.multiply)),
    "coo.divide": ("x y", tfs.coo.divide, functools.partial(stock_coo, tf.math.divide_no_nan)),
    "coo.to_lists": ("gapped", lambda x: tfs.coo.to_lists(x)[0][0], stock_to_lists),
    "coo.from_lists": (
        "x",
        lambda x: tfs.coo.from_lists([places(x)], x, [COLUMNS]),
        lambda x: stock_from_lists(places(x), x),
    ),
    "coo.annotate": ("x", lambda x: tfs.coo.annotate(x, [COLUMNS]), stock_annotate),
}
ONE_KIND = {
    "sparse": ("left_align", "to_ragged", "coo.", "from_dense"),
    "ragged": ("to_sparse", "flatten", "vectors"),
}
ROW_BY_ROW: dict[str, tuple[str, Spelling, Spelling]] = {
    "unique": ("tokens", tfs.unique, tft.deduplicate_tensor_per_row),
    "unique(ngrams(x))": (
        "tokens",
        lambda x: tfs.unique(tfs.ngrams(x, [1, 2])),
        lambda x: tft.bag_of_words(x, (1, 2), " "),
    ),
}


def compiled(spelling: Spelling, given: list[Any]) -> Callable[..., Any]:
    """Traced as TFT traces it, with the batch size and the lists' lengths unknown."""

    def spec(x: Any) -> tf.TypeSpec:
        if isinstance(x, tf.Tensor):
            return tf.TensorSpec([None, *x.shape[1:]], x.dtype)
        kind = tf.SparseTensorSpec if isinstance(x, tf.SparseTensor) else tf.RaggedTensorSpec
        return kind([None] * x.shape.rank, x.dtype)

    function = tf.function(lambda *tensors: spelling(*tensors), autograph=False)
    return function.get_concrete_function(*map(spec, given))


def confirm_equal(ours: Any, stock: Any, *, in_any_order: bool = False) -> None:
    if in_any_order:
        ours, stock = ([sorted(row) for row in ragged(x).to_list()] for x in (ours, stock))
        np.testing.assert_equal(ours, stock)
    elif isinstance(ours, tf.Tensor):
        np.testing.assert_allclose(ours, stock, rtol=1e-4)
    else:
        ours, stock = ragged(ours), ragged(stock)
        np.testing.assert_array_equal(ours.row_splits, stock.row_splits)
        if ours.dtype.is_floating:  # Stock sums in float32.
            np.testing.assert_allclose(ours.flat_values, stock.flat_values, rtol=1e-4)
        else:
            np.testing.assert_array_equal(ours.flat_values, stock.flat_values)


def fastest(sides: list[Callable[..., Any]], given: list[Any]) -> list[float]:
    """The sides take turns."""
    best, rounds = [float("inf")] * len(sides), 0
    began = time.perf_counter()
    while (spent := time.perf_counter() - began) < SECONDS_PER_CELL or (rounds < 4 and spent < 2):
        for place, side in enumerate(sides):
            start = time.perf_counter()
            side(*given)
            best[place] = min(best[place], time.perf_counter() - start)
        rounds += 1
    return best


def race(
    case: tuple[str, Spelling, Spelling], shapes: list[str], kind: str, **comparison: bool
) -> list[list[float]]:
    names, *spellings = case
    batches = [[features(shape, kind)[name] for name in names.split()] for shape in shapes]
    sides = [compiled(spelling, batches[0]) for spelling in spellings]
    times = []
    for given in batches:
        confirm_equal(*(side(*given) for side in sides), **comparison)
        times.append(fastest(sides, given))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the start of each name to time; all by default")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="all by default")
    options = parser.parse_args()
    wanted, shapes = tuple(options.names) or ("",), options.shape or SHAPES
    columns = [f"{kind}, {shape}" for kind in ONE_KIND for shape in shapes]
    print(f"Stock time over ours. {ROWS:,} rows of mean length 2 (short), 20 (long) or Zipf.\n")
    print(f"| Function | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name in (name for name in CASES if name.startswith(wanted)):
        cells = []
        for kind, other in zip(ONE_KIND, reversed(ONE_KIND), strict=True):
            if name.startswith(ONE_KIND[other]):
                cells += [""] * len(shapes)
            else:
                cells += [f"{stock / ours:.2f}x" for ours, stock in race(CASES[name], shapes, kind)]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)

    if names := [name for name in ROW_BY_ROW if name.startswith(wanted)]:
        print(
            f"\n| 8,192 rows of mean length 20 | Ours, ms | Stock TFT, ms | Ratio |\n{'|---' * 4}|"
        )
    for name in names:
        # tft.bag_of_words orders a row's n-grams by position, and we by size.
        ((ours, stock),) = race(
            ROW_BY_ROW[name], ["8,192 rows"], "sparse", in_any_order="ngrams" in name
        )
        print(f"| `{name}` | {ours * 1e3:.0f} | {stock * 1e3:.0f} | {stock / ours:.0f}x |")


if __name__ == "__main__":
    main()

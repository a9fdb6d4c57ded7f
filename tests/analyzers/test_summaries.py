"""The summaries alone, on more values and more orders than a pipeline could afford."""

import functools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, strategies as st

from tft_sparse.analyzers import histogram, moments
from tft_sparse.analyzers.encodings import _InverseFrequencies
from tft_sparse.analyzers.lengths import _LengthQuantile, _MaxLength
from tft_sparse.analyzers.quantiles import _Edges, _Quantile
from tft_sparse.analyzers.scaling import _MinMax, _ZScore
from tft_sparse.analyzers.statistics import _Statistics

RANDOM = np.random.default_rng(0)
SIZE = 150_000
COLUMNS = {
    "normal": RANDOM.normal(size=SIZE).astype(np.float32),
    "prices": (10 ** RANDOM.uniform(-2, 6, SIZE)).astype(np.float32),
    "milliseconds": 1_700_000_000_000 + RANDOM.integers(0, 86_400_000, SIZE),
    "heavy_tail": np.concatenate([RANDOM.integers(0, 99, SIZE), RANDOM.integers(0, 2**62, SIZE)]),
    "signed": RANDOM.integers(-(2**63), 2**63, SIZE) >> RANDOM.integers(0, 50, SIZE),
}
NUMBERS = st.one_of(
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1).map(lambda v: np.array(v, np.int64)),
    st.lists(st.floats(width=32), min_size=1).map(lambda v: np.array(v, np.float32)),
    st.lists(st.floats(-1e150, 1e150), min_size=1).map(np.array),
)


def accumulate(combiner, columns, batches=1):
    pieces = zip(*(np.array_split(column, batches) for column in columns), strict=True)
    return functools.reduce(combiner.add_input, pieces, combiner.create_accumulator())


def result(combiner, *columns):
    return combiner.extract_output(accumulate(combiner, columns))


def shuffled_result(combiner, *columns):
    """From three workers with batches of other sizes, whose summaries pass through the cache."""
    coder = combiner.accumulator_coder
    shares = np.array_split(np.random.default_rng(1).permutation(len(columns[0])), 3)
    parts = [
        accumulate(combiner, [column[share] for column in columns], batches)
        for share, batches in zip(shares, (1, 4, 7), strict=True)
    ]
    parts = [coder.decode_cache(coder.encode_cache(combiner.compact(part))) for part in parts]
    return combiner.extract_output(combiner.merge_accumulators(iter([[], *parts])))


def assert_same_in_any_order(combiner, *columns):
    expected, actual = result(combiner, *columns), shuffled_result(combiner, *columns)
    assert [array.tobytes() for array in actual] == [array.tobytes() for array in expected]


@given(NUMBERS)
def test_sums_are_exact_for_each_key(values):
    keys = np.arange(len(values)) % 3
    combiner = _ZScore(values.dtype.name)
    (summary,) = combiner.compact(accumulate(combiner, [values, keys], batches=2))
    sums, denominators = combiner.mean(summary)
    for place, key in enumerate(summary["key"]):
        exact = list(map(Fraction, values[(keys == key) & np.isfinite(values)].tolist()))
        unit = Fraction(len(exact), denominators[place])
        assert summary["count"][place] == len(exact)
        assert sums[place] * unit == sum(exact)
        assert summary["squares"][place] * unit**2 == sum(value**2 for value in exact)


@pytest.mark.parametrize(
    "value", [2**24 - 1, -(2**24) + 1, -(2**24), 2**48 - 1, 2**63 - 1, -(2**63)]
)
def test_a_large_batch_of_large_values_does_not_overflow(value):
    count = 2 * moments._CHUNK + 1
    summary = _Statistics("int64").summarize([np.full(count, value)])
    assert summary["sum"].tolist() == [count * value]
    assert summary["squares"].tolist() == [count * value**2]


@given(NUMBERS)
def test_results_are_the_same_bits_in_any_order(values):
    dtype, keys = values.dtype.name, np.arange(len(values)) % 3
    for combiner in _Statistics(dtype), _Quantile(dtype, Fraction(1, 3)), _Edges(dtype, 5):
        assert_same_in_any_order(combiner, values)
    for combiner in _ZScore(dtype, keyed=True), _MinMax(dtype, keyed=True):
        assert_same_in_any_order(combiner, values, keys)


@pytest.mark.parametrize("name", COLUMNS)
def test_large_columns_give_the_same_bits_in_any_order(name):
    values = COLUMNS[name]
    assert_same_in_any_order(_Edges(values.dtype.name, 100), values)
    assert_same_in_any_order(_Statistics(values.dtype.name), values)


@pytest.mark.parametrize("name", COLUMNS)
def test_quantiles_of_large_columns_keep_their_bound_in_bounded_memory(name):
    values = COLUMNS[name]
    combiner = _Quantile(values.dtype.name, Fraction(0))
    (summary,) = combiner.compact(accumulate(combiner, [values], batches=5))
    assert len(summary["count"]) <= histogram.MAX_BINS < len(np.unique(values))

    ranking, ordered = histogram.Ranking(summary), np.sort(values).tolist()
    mantissas, exponents = np.frexp(values.astype(np.float64))
    doublings = len(np.unique(2 * exponents + (mantissas < 0)))
    for rank in np.linspace(0, ranking.last_rank, 201).astype(int).tolist():
        error = abs(ranking.value(Fraction(rank)) - Fraction(ordered[rank]))
        assert error <= abs(ordered[rank]) * doublings / 32_768
        if name == "milliseconds":
            assert error <= (ordered[-1] - ordered[0]) / 16_000


def test_quantiles_are_exact_up_to_the_stated_number_of_distinct_values():
    values = RANDOM.permutation(np.arange(histogram.MAX_BINS) ** 2 + 2**50)
    for q in Fraction(1, 5), Fraction(2, 3):
        assert shuffled_result(_Quantile("int64", q), values) == [2**50 + (65_535 * q) ** 2]


@given(st.lists(st.integers(-999, 999), min_size=2, unique=True), st.sampled_from([2, 4, 8]))
def test_without_ties_buckets_are_numpys(items, num_buckets):
    cuts = np.quantile(items, np.arange(1, num_buckets) / num_buckets)
    for values in np.array(items), np.array(items, np.float32):
        (edges,) = result(_Edges(values.dtype.name, num_buckets), values)
        assert np.digitize(values, edges).tolist() == (np.digitize(items, cuts) + 1).tolist()


@pytest.mark.parametrize("num_buckets", [2, 3, 10])
@pytest.mark.parametrize("zeros", [1, 5, 50, 95, 99])
def test_the_two_values_of_a_flag_never_share_a_bucket(zeros, num_buckets):
    (edges,) = result(_Edges("int64", num_buckets), (np.arange(100) >= zeros).astype(np.int64))
    zero, one = np.digitize([0, 1], edges)
    assert zero == 1 < one


def test_a_share_of_rows_is_read_as_a_decimal():
    assert result(_LengthQuantile(Fraction("0.07")), np.arange(1, 101)) == [7]


@pytest.mark.parametrize(
    "combiner",
    [
        _MaxLength(),
        _LengthQuantile(Fraction(1, 2)),
        _InverseFrequencies(),
        *(
            combiner
            for dtype in ("int64", "float32")
            for combiner in (
                _Statistics(dtype),
                _ZScore(dtype),
                _MinMax(dtype, keyed=True),
                _Quantile(dtype, Fraction(1, 2)),
                _Edges(dtype, 3),
            )
        ),
    ],
    ids=repr,
)
def test_no_batches_give_results_of_the_declared_type(combiner):
    arrays = combiner.extract_output(combiner.merge_accumulators([combiner.create_accumulator()]))
    for array, info in zip(arrays, combiner.output_tensor_infos(), strict=True):
        assert (array.dtype.name, array.ndim) == (info.dtype.name, len(info.shape))
        assert not np.isnan(array).any()
    assert type(combiner).__name__ in repr(combiner) and "0x" not in repr(combiner)

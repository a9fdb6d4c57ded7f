import collections
import hashlib
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, strategies as st

from tests.output.report.reports import FLOATS, HOT, ID_LISTS, INTS, STRINGS, array, summarize
from tft_sparse.output import statistics
from tft_sparse.output.manifest import File
from tft_sparse.output.report.page import render
from tft_sparse.output.report.tally import SAMPLE_SIZE, Tally, bin_start


def tallied(feature, rows, step=2):
    """Counts slices of the rows on two workers, and merges those."""
    workers, whole = [Tally({"x": feature}, {}), Tally({"x": feature}, {})], array(feature, rows)
    for number, start in enumerate(range(0, len(rows), step)):
        workers[number % 2].add({"x": whole.slice(start, step)})
    workers[0].merge(pickle.loads(pickle.dumps(workers[1])))
    return workers[0].features["x"]


def nonzero(counts):
    return {index: count for index, count in enumerate(counts) if count}


def batches(values):
    return st.lists(st.lists(values, max_size=5), max_size=8)


@given(batches(st.floats(width=32)))
def test_floats_agree_with_plain_python(rows):
    column, values = tallied(FLOATS, rows), [value for row in rows for value in row]
    finite = list(filter(math.isfinite, values))
    assert (column.rows, column.values, column.blanks) == (len(rows), len(values), values.count(0))
    assert column.nans == sum(map(math.isnan, values))
    assert column.infinities == sum(map(math.isinf, values))
    assert column.low == min(finite, default=math.inf)
    assert column.high == max(finite, default=-math.inf)
    assert nonzero(column.length_bins) == collections.Counter(map(len, rows))


@given(batches(st.sampled_from([0, 0, 1, 2, 3, 5000])))
def test_ids_agree_with_plain_python_and_padding_is_no_length(rows):
    column, ids = tallied(ID_LISTS, rows), [each for row in rows for each in row]
    assert nonzero(column.counts) == collections.Counter(each for each in ids if each < 5000)
    assert nonzero(column.length_bins) == collections.Counter(len(r) - r.count(0) for r in rows)
    assert column.blanks == ids.count(0)


def test_integers_keep_every_digit_and_partial_counts_are_not_offered():
    column = tallied(INTS, [[1], [1], [2**63 - 1, -(2**63)]])
    assert (column.low, column.high, column.all_counted) == (-(2**63), 2**63 - 1, False)


def test_long_rows_are_counted_by_powers_of_two():
    column = tallied(INTS, [[1] * length for length in (127, 128, 255, 256, 100_000)])
    bins = {bin_start(index): rows for index, rows in nonzero(column.length_bins).items()}
    assert (bins, column.longest) == ({127: 1, 128: 2, 256: 1, 65536: 1}, 100_000)


def test_the_unknown_rate_is_exact_with_many_buckets():
    _, tallies = summarize(ID_LISTS, buckets=5000, data=[[0, 1, 5000, 5001, 9000]])
    assert tallies["data"].features["x"].unknown_share == 0.5


@pytest.mark.parametrize("step", [100, 7000])
def test_the_sample_of_strings_is_bounded_and_favours_no_part_of_the_input(step):
    rows = [[b"early" * 100]] * 5000 + [[b"%d" % number, b"late"] for number in range(7500)]
    sample = tallied(STRINGS, rows, step).sample
    strings = sample.values.to_pylist()
    assert sample.seen == 20_000
    assert SAMPLE_SIZE / 2 < len(strings) <= SAMPLE_SIZE
    shares = np.array([strings.count(each) for each in (b"early" * 20, b"late")]) / len(strings)
    np.testing.assert_allclose(shares, [0.25, 0.375], atol=0.03)


def test_the_sample_favours_no_place_in_a_row_and_no_size_of_part():
    def part(rows):
        (tally := Tally({"x": INTS}, {})).add({"x": array(INTS, rows)})
        return tally

    whole = part([[0, 1, 2, 3]] * 8000)
    for _ in range(2000):
        whole.merge(part([[4, 5, 6, 7]]))
    sampled = whole.features["x"].sample.values.to_numpy()
    np.testing.assert_allclose(
        np.bincount(sampled) / len(sampled), [0.2] * 4 + [0.05] * 4, atol=0.02
    )


@pytest.mark.parametrize(
    ("feature", "rows"),
    [
        (FLOATS, [[0.5, math.nan, math.inf], []] * 5000),
        (INTS, [[2**53, -3], [1] * 300]),
        (STRINGS, [[b"\xff", b""], [b"a"]]),
        (ID_LISTS, [[0, 1, 4]]),
        (HOT, [{1: 0.5, 4: 2.0}, {}]),
    ],
)
def test_saved_statistics_give_the_same_report(tmp_path, feature, rows):
    manifest, tallies = summarize(feature, train=rows, eval=[])
    content = statistics.to_parquet(tallies)
    (tmp_path / statistics.NAME).write_bytes(content)
    manifest.files.append(File(statistics.NAME, len(content), hashlib.sha256(content).hexdigest()))
    loaded = statistics.load(str(tmp_path), manifest)
    before, after = (
        render(manifest, each, lambda *_: [b"a"] * 3, []) for each in (tallies, loaded)
    )
    assert before == after

"""Lengths, statistics, quantiles, scaling and buckets, from one analysis under stock tft_beam."""

import math

import numpy as np
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.analyzers.stock_pipeline import FLOAT, INT, TEXT, as_lists, fit, per_row

NAN, INF = math.nan, math.inf
RANDOM = np.random.default_rng(0)
EPOCH = 1_700_000_000_123
NUMERIC = {
    "seconds": (INT, [[1700000000, 1700000010], [], [1700000020]]),
    "milliseconds": (INT, (EPOCH + RANDOM.integers(0, 5000, (7, 3))).tolist()),
    "prices": (FLOAT, [*RANDOM.lognormal(3, 2, (6, 4)).astype("f4").tolist(), [NAN, INF, -INF]]),
    "constant": (FLOAT, [[float(np.float32(1234.567))] * 3, [], [NAN]]),
    "empty": (INT, []),
    "not_finite": (FLOAT, [[NAN], [], [INF, NAN]]),
}
COLUMNS = NUMERIC | {
    "gappy": (FLOAT, [[1], [NAN], [3]]),
    "nanoseconds": (INT, [[2**62 + 1], [2**62 + 2, 2**62 + 3]]),
    "extremes": (INT, [[-(2**63), 0, 2**63 - 1]]),
    "amount": (FLOAT, [[1, 3], [10], [30], [20, 20], [0], [NAN], [7]]),
    "shop": (TEXT, [["a"], [""], [""], ["b"], [], ["only_nan"], ["c"]]),
    "kinds": (INT, [[-1, 0], [-1], [0], [0, -1], [], [5], [-(2**63)]]),
    "lists": (TEXT, [["a"] * length for length in (2, 0, 9, 1, 3, 1, 0)]),
}


def preprocessing_fn(inputs):
    scalars, outputs = {}, {}
    for name in NUMERIC:
        x = inputs[name]
        scalars |= {
            f"{name}_{field}": value for field, value in tfs.statistics(x)._asdict().items()
        }
        scalars[f"{name}_quantile"] = tfs.quantile(x, 0.3)
        outputs[f"{name}_z"] = tfs.scale_to_z_score(x)
        outputs[f"{name}_unit"] = tfs.scale_to_0_1(x)
        outputs[f"{name}_bucket"] = tfs.bucketize(x, 4)

    gappy, lists, amount = inputs["gappy"], inputs["lists"], inputs["amount"]
    stats, times = tfs.statistics(gappy), tfs.statistics(inputs["milliseconds"])
    dense = tfs.fill_missing(gappy, stats.mean)
    nested = tf.RaggedTensor.from_row_lengths(tfs.to_ragged(amount), tf.ones_like(dense, tf.int64))
    scalars["max_length"] = tfs.max_length(lists)
    scalars["length_quantile"] = tfs.length_quantile(lists, 0.8)
    scalars["empty_max_length"] = tfs.max_length(inputs["empty"])
    outputs |= {
        "gappy_unit": tfs.scale_to_0_1(gappy),
        "imputed": dense,
        "plain_arithmetic": (dense - stats.mean) / (stats.max - stats.min) + stats.variance,
        "since_first": tfs.subtract(inputs["milliseconds"], times.min),
        "from_mean": tfs.subtract(inputs["milliseconds"], times.mean),
        "nanoseconds_z": tfs.scale_to_z_score(inputs["nanoseconds"]),
        "extremes_unit": tfs.scale_to_0_1(inputs["extremes"]),
        "by_shop": tfs.scale_to_z_score(amount, key=inputs["shop"]),
        "by_dense_shop": tfs.scale_to_0_1(amount, key=tfs.fill_missing(inputs["shop"], "none")),
        "by_kind": tfs.scale_to_0_1(tfs.to_ragged(amount), key=tfs.to_ragged(inputs["kinds"])),
        "nested": tfs.scale_to_0_1(nested),
        "widest": tfs.to_dense(lists, scalars["max_length"]),
        "usual": tfs.to_dense(lists, scalars["length_quantile"]),
    }
    downstream = {
        "widest": tfs.lengths(outputs["widest"]),
        "usual": tfs.lengths(outputs["usual"]),
        "above_quantile": tfs.subtract(inputs["seconds"], scalars["seconds_quantile"]),
        **{
            name: outputs[name]
            for name in ("imputed", "seconds_z", "gappy_unit", "prices_bucket", "by_kind")
        },
    }
    scalars |= {f"max_of_{name}": tfs.statistics(x).max for name, x in downstream.items()}
    outputs["dense_z"] = tfs.scale_to_z_score(dense)
    return outputs | {name: per_row(inputs, value) for name, value in scalars.items()}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return fit(preprocessing_fn, COLUMNS, tmp_path_factory.mktemp("numeric"))


def flat(rows):
    return np.array([value for row in rows for value in row], np.float64)


def assert_rows(actual, expected):
    """Rows beyond the expected ones are the empty rows that fill up the table."""
    assert [len(row) for row in actual] == [
        *map(len, expected),
        *[0] * (len(actual) - len(expected)),
    ]
    np.testing.assert_allclose(flat(actual), flat(expected), rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize("name", ["seconds", "milliseconds", "prices"])
def test_results_agree_with_numpy_in_float64(fitted, name):
    values = flat(COLUMNS[name][1])
    # Without the offset NumPy's own mean is too coarse to compare with.
    origin = values[0]
    offsets = values - origin
    kept, finite = values[np.isfinite(values)], offsets[np.isfinite(values)]
    assert fitted.scalar(f"{name}_count") == len(kept)
    assert fitted.scalar(f"{name}_min") == kept.min()
    assert fitted.scalar(f"{name}_max") == kept.max()
    assert fitted.scalar(f"{name}_mean") == np.float32(kept.mean())
    assert fitted.scalar(f"{name}_variance") == np.float32(finite.var())
    nearest = np.float32 if name == "prices" else round
    assert fitted.scalar(f"{name}_quantile") == nearest(np.quantile(kept, 0.3))

    z_scores = (offsets - finite.mean()) / finite.std()
    np.testing.assert_allclose(flat(fitted[f"{name}_z"]), z_scores, rtol=1e-7)
    units = (values - kept.min()) / np.ptp(kept)
    np.testing.assert_allclose(flat(fitted[f"{name}_unit"]), units, rtol=1e-7)
    buckets = np.digitize(values, np.quantile(kept, [0.25, 0.5, 0.75])) + 1
    assert flat(fitted[f"{name}_bucket"]).tolist() == (buckets * ~np.isnan(values)).tolist()


def test_large_integers_close_together_keep_their_spread(fitted):
    assert fitted.scalar("seconds_variance") == pytest.approx(66.67, abs=0.005)
    z = math.sqrt(1.5)
    assert_rows(fitted["seconds_z"], [[-z, 0], [], [z]])
    assert_rows(fitted["nanoseconds_z"], [[-z], [0, z]])
    assert_rows(fitted["extremes_unit"], [[0, 0.5, 1]])


def test_a_constant_column_gives_zero(fitted):
    assert fitted.scalar("constant_variance") == 0
    assert fitted["constant_bucket"][:3] == [[1, 1, 1], [], [0]]
    later = fitted.apply({"constant": (FLOAT, [[1e30, INF]])})
    for name in "constant_z", "constant_unit":
        assert_rows(fitted[name], [[0, 0, 0], [], [NAN]])
        assert as_lists(later[name]) == [[0, INF]]


@pytest.mark.parametrize("name", ["empty", "not_finite"])
def test_a_column_without_finite_values_gives_finite_results(fitted, name):
    for field in "count", "mean", "variance", "min", "max", "quantile":
        assert fitted.scalar(f"{name}_{field}") == 0
    later = fitted.apply({name: (COLUMNS[name][0], [[-5, 0]])})
    assert as_lists(later[f"{name}_z"]) == as_lists(later[f"{name}_unit"]) == [[0, 0]]
    assert as_lists(later[f"{name}_bucket"]) == [[1, 1]]


def test_nan_is_skipped_and_stays_nan(fitted):
    assert_rows(fitted["gappy_unit"], [[0], [NAN], [1]])
    assert fitted["prices_bucket"][-1] == [0, 4, 1]


def test_statistics_work_as_arguments(fitted):
    assert fitted["imputed"] == [1, 2, 3, 2, 2, 2, 2]
    assert fitted["plain_arithmetic"][:3] == [0.5, 1, 1.5]
    times = np.array(COLUMNS["milliseconds"][1])
    assert fitted["since_first"] == (times - times.min()).tolist()


def test_subtracting_the_mean_of_epoch_milliseconds_keeps_the_milliseconds(fitted):
    offsets = np.array(COLUMNS["milliseconds"][1]) - EPOCH
    np.testing.assert_allclose(fitted["from_mean"], offsets - offsets.mean(), atol=1e-3)


def test_each_key_has_its_own_statistics(fitted):
    column = np.array([1, 3, 10, 30, 20, 20, 0, 7])
    unkeyed = -column.mean() / column.std()
    assert_rows(fitted["by_shop"], [[-1, 1], [-1], [1], [0, 0], [unkeyed], [NAN], [0]])
    assert_rows(fitted["by_dense_shop"], [[0, 1], [0], [1], [0, 0], [0], [NAN], [0]])
    assert_rows(fitted["by_kind"], [[0, 0], [9 / 19], [1], [17 / 27, 1], [0], [NAN], [0]])


def test_a_missing_or_unseen_key_uses_the_whole_column(fitted):
    shops = [["new"], [], ["only_nan"], ["a"]]
    later = fitted.apply({"amount": (FLOAT, [[0]] * 4 + [[0, 0], []]), "shop": (TEXT, shops)})
    whole = fitted["by_shop"][4][0]
    assert_rows(as_lists(later["by_shop"]), [[whole]] * 3 + [[-2], [whole, whole]])


def test_keys_that_fit_neither_the_row_nor_its_values_are_refused(fitted):
    message = r"tfs.scale_to_0_1: row 1 has 2 values in `x` and 3 in `key`"
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        fitted.apply({"amount": (FLOAT, [[], [1, 2]]), "kinds": (INT, [[1, 2], [1, 2, 3]])})


def test_the_kind_of_the_input_is_kept(fitted):
    assert isinstance(fitted.results["by_shop"], tf.SparseTensor)
    assert isinstance(fitted.results["by_kind"], tf.RaggedTensor)
    assert fitted.spec["dense_z"] == tf.io.FixedLenFeature([], tf.float32)
    assert fitted["nested"][3] == [[pytest.approx(2 / 3)] * 2]


def test_a_learned_length_is_exact_and_fixes_the_written_shape(fitted):
    assert fitted.scalar("max_length") == 9
    assert fitted.scalar("length_quantile") == 3
    assert fitted.scalar("empty_max_length") == 0
    assert fitted.spec["widest"].shape == [9]
    assert fitted.spec["usual"].shape == [3]


def test_buckets_have_an_int_domain(fitted):
    domain = fitted.output.transformed_domains()["prices_bucket"]
    assert (domain.min, domain.max) == (0, 4)


def test_an_analyzer_downstream_sees_the_final_results(fitted):
    expected = {
        "widest": 9,
        "usual": 3,
        "above_quantile": 14,
        "imputed": 3,
        "seconds_z": pytest.approx(math.sqrt(1.5)),
        "gappy_unit": 1,
        "prices_bucket": 4,
        "by_kind": 1,
    }
    assert {name: fitted.scalar(f"max_of_{name}") for name in expected} == expected


def test_a_batch_of_no_rows_gives_no_rows(fitted):
    assert all(as_lists(result) == [] for result in fitted.apply({}).values())


def test_lists_of_vectors_are_as_long_as_they_have_vectors():
    def function(x):
        usual = tfs.truncate(x["e"], tfs.length_quantile(x["e"], 0.5))
        return {"all": tfs.to_dense(x["e"], [tfs.max_length(x["e"]), 3]), "usual": usual}

    rows = tfs.testing.transform(function, [{"e": [[1, 2, 3], [4, 5, 6]]}, {"e": [[7, 8, 9]]}])
    assert rows[0]["usual"] == [[1, 2, 3]]
    assert rows[1]["all"] == [[7, 8, 9], [0, 0, 0]]

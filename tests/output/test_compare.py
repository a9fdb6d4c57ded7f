import dataclasses
import hashlib
import json
import pathlib

import numpy as np
import pytest

import tft_sparse as tfs
from tests.output.report.reports import FLOATS, HOT, ID_LISTS, INTS, SCALAR, STRINGS, stored
from tests.output.report.test_page import HOSTILE
from tft_sparse.output import statistics
from tft_sparse.output.compare.comparison import compare
from tft_sparse.output.manifest import File, Manifest, VocabularyEntry, read_manifest
from tft_sparse.output.report.tally import Tally, pooled
from tft_sparse.schema.features import Feature
from tft_sparse.storage import files

STORED = pathlib.Path(__file__).parents[1] / "stored"
PADDED = Feature("dense", "float32", [6])


def saved(folder, features, tokens="a b c", buckets=1, summaries=None):
    """An output without shards. `features` gives each one's description and rows."""
    tokens = tokens.split() if isinstance(tokens, str) else tokens
    vocabularies = {"items": VocabularyEntry("items", len(tokens), buckets)}
    described = {name: feature for name, (feature, _) in features.items()}
    tally = Tally(described, vocabularies)
    tally.add({k: v for name, both in features.items() for k, v in stored(name, *both).items()})
    contents = {
        "items": "".join(f"{token}\n" for token in tokens).encode(),
        statistics.NAME: statistics.to_parquet({"data": tally}),
        "fit/summaries.json": json.dumps(summaries or {}).encode(),
    }
    for path, content in contents.items():
        files.write(f"{folder}/{path}", content)
    listed = [File(p, len(c), hashlib.sha256(c).hexdigest()) for p, c in contents.items()]
    manifest = Manifest(
        "a test", "", {}, described, vocabularies, None, {"data": []}, 0, 0, 0, listed
    )
    files.write(f"{folder}/manifest.json", manifest.to_json())
    return folder


def night(folder, seed, rows, **changed):
    """A sample of one distribution, with a vocabulary fitted on it unless `tokens` is given."""
    draw = np.random.default_rng(seed)
    lengths = draw.poisson(3, rows).tolist()
    # Sessions repeat their items, which is what makes naive tests of drift cry wolf.
    items = [[int(draw.zipf(1.3)) % 3000] * length for length in lengths]
    seen, times = np.unique([item for row in items for item in row], return_counts=True)
    tokens = changed.pop("tokens", None) or seen[np.argsort(-times, kind="stable")].tolist()
    ids = {token: number for number, token in enumerate(tokens, 2)}
    features = {
        "items": (ID_LISTS, [[ids.get(item, 1) for item in row] for row in items]),
        "hot": (HOT, [{ids.get(item, 1): 1.0 for item in row} for row in items]),
        "price": (FLOATS, [[draw.lognormal(3)] * length for length in lengths]),
        "gaps": (PADDED, [([*draw.random(length)] + [0] * 6)[:6] for length in lengths]),
        "stars": (SCALAR, draw.integers(1, 6, (rows, 1)).tolist()),
        "time": (SCALAR, draw.integers(17 * 10**8, 17 * 10**8 + 86400, (rows, 1)).tolist()),
        "user": (STRINGS, [[draw.bytes(8)] for _ in lengths]),
        "country": (STRINGS, [[b"c%d" % draw.zipf(2)] for _ in lengths]),
    }
    for name, change in changed.items():
        features[name] = (features[name][0], [change(row) for row in features[name][1]])
    return saved(folder, features, tokens)


@pytest.mark.parametrize(("rows_a", "rows_b"), [(20, 20), (300, 300), (3000, 200), (6000, 6000)])
def test_two_samples_of_one_distribution_are_quiet(tmp_path, rows_a, rows_b):
    a = night(tmp_path / "a", 0, rows_a, tokens=range(3000))
    for seed in range(1, 2 + 3000 // (rows_b + 300)):
        comparison = compare(a, night(tmp_path / "b", seed, rows_b, tokens=range(3000)))
        assert str(comparison) == "A model trained on A can read B. 8 of 8 features unchanged."


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return night(tmp_path_factory.mktemp("a"), 0, 2000, tokens=range(3000))


@pytest.mark.parametrize(
    ("name", "change", "least", "words"),
    [
        ("price", lambda row: [100 * x for x in row], 0.9, "quartiles"),
        ("price", lambda row: [], 0.9, "→ 100%"),
        ("price", lambda row: [np.nan] * len(row), 0.9, "NaN 0% → 100%"),
        ("gaps", lambda row: [60 * x for x in row], 0.9, "quartiles"),
        ("time", lambda row: [row[0] + 43200], 0.4, "quartiles"),
        ("stars", lambda row: [0], 0.9, ""),
        ("country", lambda row: [row[0].upper()], 0.9, "→"),
        ("items", lambda row: [1] * len(row), 0.9, "unknown tokens 0% → 100%"),
        ("items", lambda row: row * 3, 0.5, "mean length"),
        ("hot", lambda row: {column + 7: 1.0 for column in row}, 0.4, "'8' "),
    ],
)
def test_a_change_is_named_and_fails_only_past_the_limit(
    first, tmp_path, name, change, least, words
):
    second = night(tmp_path, 1, 2000, tokens=range(3000), **{name: change})
    comparison = compare(first, second)
    assert list(comparison.changed) == [name]
    assert comparison.features[name].distance >= least
    assert words in str(comparison)
    assert comparison.passed
    assert compare(first, second, max_drift=0.3).drifted == [name]


def test_a_sparse_feature_that_loses_its_last_values_is_named(tmp_path):
    a = saved(tmp_path / "a", {"x": (FLOATS, [[1.0]] * 10 + [[]] * 990)})
    b = saved(tmp_path / "b", {"x": (FLOATS, [[]] * 1000)})
    assert str(compare(a, b)).startswith("x: distance 1, empty rows 99% → 100%")
    assert not compare(a, saved(tmp_path / "few", {"x": (FLOATS, [[]] * 100)})).changed


def test_a_refit_moves_ids_though_the_data_is_the_same(tmp_path):
    comparison = compare(night(tmp_path / "a", 0, 2000), night(tmp_path / "b", 1, 2000))
    assert (comparison.misread, comparison.passed) == (["items", "hot"], False)
    assert comparison.features["items"].distance < 0.05


def ids(feature=ID_LISTS, **changes):
    rows = [{2: 1.0}] if feature.kind == "coo" else [[2]]
    return {"x": (dataclasses.replace(feature, **changes), rows)}


@pytest.mark.parametrize(
    ("a", "b", "options", "passed", "line"),
    [
        (ids(), ids(), {"tokens": "a c b"}, False, "x: 2 of 3 ids moved: 'b' was 3, and is 4"),
        (ids(), ids(), {"tokens": "a b"}, False, "x: 1 of 3 ids moved: 'c' was 4, and is unknown"),
        (ids(), ids(), {"buckets": 2}, False, "x: all ids moved: num_oov_buckets was 1, and is 2"),
        (ids(), ids(id_range=[0, 5]), {"tokens": "a b c d"}, True, "x: 1 new id at the end"),
        (ids(HOT), ids(HOT, shape=[6]), {"tokens": "a b c d"}, True, "x: 1 new id at the end"),
        (ids(id_range=[0, 5]), ids(id_range=[0, 6]), {"tokens": "a b c d"}, False, "x: ids were"),
        (ids(), ids(INTS), {}, False, "x: no longer holds the ids of a vocabulary"),
        (ids(INTS), ids(FLOATS), {}, False, "x: was list int64 [batch, …], and is list float32"),
        (ids(INTS), {"y": (INTS, [[1]])}, {}, False, "x: gone\ny: new"),
        (ids(INTS), {**ids(INTS), "y": (INTS, [[1]])}, {}, True, "y: new"),
        (ids(INTS, id_range=[1, 9]), ids(INTS, id_range=[1, 99]), {}, False, "x: ids were 1 to 9"),
        (ids(INTS), ids(INTS), {"tokens": "b a c"}, False, "vocabulary 'items': 2 of 3 ids moved"),
        (ids(INTS), {"x": (INTS, [])}, {}, True, "A model trained on A can read B"),
    ],
)
def test_what_a_model_would_misread(tmp_path, a, b, options, passed, line):
    outputs = saved(tmp_path / "a", a), saved(tmp_path / "b", b, **options)
    comparison = compare(*outputs, html=tmp_path / "page.html")
    assert str(comparison).startswith(line)
    assert comparison.passed == passed
    assert comparison.verdict in (tmp_path / "page.html").read_text()


def test_a_stock_vocabulary_may_grow_at_its_end_and_change_its_frequencies(tmp_path):
    a = saved(tmp_path / "a", ids(INTS, id_range=[-1, 1]), ["5 a", "2 b"], None)
    b = saved(tmp_path / "b", ids(INTS, id_range=[-1, 2]), ["9 a", "8 b", "1 c"], None)
    assert compare(a, b).passed
    # Its buckets for unknown tokens come after the tokens, and so move.
    a = saved(tmp_path / "a", ids(INTS, id_range=[0, 2]), "a b", None)
    b = saved(tmp_path / "b", ids(INTS, id_range=[0, 3]), "a b c", None)
    assert compare(a, b).misread == ["x"]


def test_a_new_unit_that_scaling_hides_is_named(tmp_path):
    def fitted(name, mean, deviation):
        summary = {"mean": mean, "deviation": deviation}
        return saved(tmp_path / name, ids(), summaries={"scale_to_z_score(price)": summary})

    euros = fitted("euros", 0.01, 5.0)
    assert not compare(euros, fitted("again", -0.07, 5.2)).changed
    assert str(compare(euros, fitted("cents", 1.0, 500.0))).startswith(
        "scale_to_z_score(price): fitted on another scale, mean 0.01 → 1, deviation 5 → 500"
    )


def test_users_text_stays_text(tmp_path):
    a = saved(tmp_path / "<script>", {HOSTILE: ids()["x"]}, [HOSTILE, "\x1b[2J"])
    b = saved(tmp_path / "b", {HOSTILE: ids()["x"]}, [HOSTILE, "z"])
    assert "\x1b" not in str(compare(a, b, html=tmp_path / "page.html"))
    assert "<script" not in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("max_drift", [-0.1, 5, float("nan"), "0.1"])
def test_a_limit_that_could_never_be_met_or_passed_is_refused(first, max_drift):
    with pytest.raises(tfs.Error, match="from 0 to 1"):
        compare(first, first, max_drift=max_drift)


def test_format_1_is_counted_from_its_shards_as_the_job_counts(tmp_path):
    old = str(STORED / "format-1")
    options = {"split": "train=70,eval=30", "max_bad_rows": 1}
    manifest = tfs.run(STORED / "shop.jsonl", tmp_path, transform=old, **options)
    for shard in manifest.shards:
        (tmp_path / shard.path).unlink()
    comparison = compare(old, tmp_path, max_drift=0)
    assert str(comparison) == "A model trained on A can read B. 6 of 6 features unchanged."

    def totals(output):
        splits = statistics.load(output, read_manifest(output)).values()
        found = {name: pooled(s.features[name] for s in splits) for name in manifest.features}
        return {
            n: (t.values, t.low, t.length_bins.tolist(), t.counts.tolist())
            for n, t in found.items()
        }

    assert totals(old) == totals(str(tmp_path))

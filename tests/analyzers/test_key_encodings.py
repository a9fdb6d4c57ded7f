"""count_encode, target_encode and lookup against plain Python: in the job, served, and in stock."""

import collections
import math
import random

import pyarrow as pa
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.analyzers.stock_pipeline import FLOAT, INT, TEXT, fit
from tests.job.jobs import rows_of, run, write_parquet
from tests.loading import cpp_server
from tests.loading.shop import example
from tests.support import lists, ragged

_random = random.Random(0)
WORDS = ["", "a\nb", "<base64>", "é", *"abcdefgh"]
INTS = [-1, 0, 7, 2**63 - 1, -(2**63)]


def random_row(number):
    words = _random.choices(WORDS, k=_random.choice([0, 1, 2, 5]))
    return {
        "id": [] if number % 7 == 3 else [number],
        "words": words,
        "ints": _random.choices(INTS, k=_random.randrange(3)),
        "label": _random.choice([[0], [1], [1], []]),
        "scores": [_random.choice([0.25, -3.0, 8.5, math.nan, math.inf]) for _ in words],
    }


ROWS = [random_row(number) for number in range(60)]
TYPES = {"id": INT, "words": TEXT, "ints": INT, "label": INT, "scores": FLOAT}
SIDE = {
    "word": ["b", "", None, "a\nb", "é"],
    "number": [7, 2**63 - 1, 3, None, -1],
    "price": [2.5, None, 9.0, 1.5, -1.0],
    "brand": ["x", "", "lost", None, "y\n"],
    "tags": [[1, 2], [], [9], None, [3]],
}


def preprocessing_fn(x, side):
    words, ints, label = x["words"], x["ints"], x["label"]
    counts = tfs.count_encode(words)
    by_row = tfs.target_encode(words, label, fold=x["id"])
    joined = tfs.lookup(words, side, key="word", columns=["price", "brand"], default={"price": -2})
    return {
        "counts": counts,
        "int_counts": tfs.count_encode(ints),
        "by_row": by_row,
        "by_value": tfs.target_encode(words, x["scores"], fold=x["id"], num_folds=3, smoothing=0),
        "by_int": tfs.target_encode(ints, label, fold=tfs.fill_missing(x["id"], 0), smoothing=1),
        **joined,
        "tags": tfs.flatten(tfs.lookup(ints, side, key="number", columns="tags")["tags"]),
        "below_most": tfs.subtract(counts, tfs.statistics(counts).max),
        "above_least": tfs.subtract(joined["price"], tfs.statistics(joined["price"]).min),
    }


def fold_of(key, num_folds):
    return int(tf.strings.to_hash_bucket_fast(str(key[0]), num_folds)) if key else None


def encoded(row, column, target, num_folds, smoothing, fold=lambda row: row["id"]):
    own = FOLDS[num_folds].get(tuple(fold(row)))
    others = [r for r in ROWS if FOLDS[num_folds].get(tuple(fold(r))) not in (own, None)]
    everything = [t for r in others for t in r[target] if math.isfinite(t)]
    mean = sum(everything) / len(everything)
    results = []
    for value in row[column]:
        seen = [
            t
            for r in others
            for v, t in zip(r[column], r[target] * len(r[column]), strict=False)
            if v == value and math.isfinite(t)
        ]
        results.append((sum(seen) + smoothing * mean) / (len(seen) + smoothing) if seen else mean)
    return pytest.approx(results, rel=1e-6)


FOLDS = {n: {(key,): fold_of([key], n) for key in range(60)} for n in (3, 5)}
COUNTS = collections.Counter(value for row in ROWS for value in row["words"] + row["ints"])


def expected(row, fold_or_0=lambda row: row["id"] or [0]):
    prices = [{"b": 2.5, "a\nb": 1.5, "é": -1.0}.get(word, -2.0) for word in row["words"]]
    return {
        "counts": [COUNTS[word] for word in row["words"]],
        "int_counts": [COUNTS[number] for number in row["ints"]],
        "by_row": encoded(row, "words", "label", 5, 20),
        "by_value": encoded(row, "words", "scores", 3, 0),
        "by_int": encoded(row, "ints", "label", 5, 1, fold_or_0),
        "price": prices,
        "brand": [{"b": "x", "é": "y\n"}.get(word, "") for word in row["words"]],
        "tags": [tag for n in row["ints"] for tag in {7: [1, 2], -1: [3]}.get(n, [])],
        "below_most": [COUNTS[word] - max(map(COUNTS.get, WORDS)) for word in row["words"]],
        "above_least": [price + 2 for price in prices],
    }


REQUEST = {"words": ["never seen", "b"], "ints": [5, 7]}
BY_EVERY_FOLD = expected({**REQUEST, "id": []}, lambda row: row["id"] or [0] * ("label" in row))


def as_rows(tensors):
    columns = {name: lists(tensor) for name, tensor in tensors.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    side = write_parquet(folder, SIDE, "side.parquet")
    output = run(folder, pa.Table.from_pylist(ROWS), lambda x: preprocessing_fn(x, side))
    (folder / "side.parquet").unlink()
    return output


def test_in_the_job(output):
    assert rows_of(output) == list(map(expected, ROWS))


def test_served_without_the_side_table_the_target_or_the_fold(output):
    transform = tfs.load_transform(output)
    assert as_rows(transform(ROWS)) == list(map(expected, ROWS))
    tensors = {name: ragged([values]) for name, values in REQUEST.items()}
    assert as_rows(transform(tensors)) == [BY_EVERY_FOLD]


def test_exported_to_the_loader_of_tf_serving(output, tmp_path):
    names = ["by_int", "by_row", "counts", "price"]

    def model(features, training):
        return {name: features[name].to_tensor() for name in names}

    tfs.load_transform(output, features=names).export(model, tmp_path)
    (reply,) = cpp_server.predict([(tmp_path, cpp_server.of_examples(example(**REQUEST)))])
    assert reply == {name: [BY_EVERY_FOLD[name]] for name in names}


def test_under_stock_analysis(tmp_path):
    side = write_parquet(tmp_path, SIDE, "side.parquet")
    columns = {name: (item, [row[name] for row in ROWS]) for name, item in TYPES.items()}
    fitted = fit(lambda x: preprocessing_fn(x, side), columns, tmp_path, batch_size=25)
    assert as_rows(fitted.results) == list(map(expected, ROWS))


def test_a_row_never_sees_its_own_target():
    def function(x):
        return {n: tfs.target_encode(x["words"], x[n], fold=x["id"]) for n in ("first", "second")}

    # Subtracting 1e30 from a total would leave nothing of the other targets. Row 3 has no fold.
    rows = [
        {"id": row["id"], "words": ["a"], "first": n / 7, "second": n / 7}
        for n, row in enumerate(ROWS)
    ]
    rows[0]["second"] = rows[3]["second"] = 1e30
    results = tfs.testing.transform(function, rows, allow_rounding="all")
    assert results[0]["first"] == results[0]["second"]
    assert results[3]["second"] == [pytest.approx(1e30 / 51)]  # 51 rows have a fold.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_folds": 1}, "`num_folds` is 1, but must be a Python int from 2 to 100"),
        ({"smoothing": -1}, "`smoothing` is -1"),
        ({"fold": "f"}, "`fold` holds float32 values"),
        ({"target": "t"}, "`target` holds strings"),
        ({"fold": "t"}, "`fold` has 2 values in row 0"),
        ({"fold": "none"}, "no analyzed row has both a `target` and a `fold`"),
    ],
)
def test_target_encode_mistakes(options, message):
    def function(x):
        given = {"target": "f", "fold": "n"} | options
        return {"y": tfs.target_encode(x["t"], **{k: x.get(v, v) for k, v in given.items()})}

    with pytest.raises(tfs.Error, match=message):
        tfs.testing.transform(function, [{"t": ["a", "b"], "n": 1, "f": 0.5, "none": None}])

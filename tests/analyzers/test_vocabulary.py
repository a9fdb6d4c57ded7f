import collections
import pathlib
import random

import apache_beam as beam
import keras
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tensorflow_transform.beam import analyzer_cache

import tft_sparse as tfs
from tests.job.jobs import rows_of, run, write_parquet
from tests.support import lists, ragged, sparse
from tft_sparse.analyzers.vocabularies import counting
from tft_sparse.analyzers.vocabularies.vocabulary_file import parse_tokens
from tft_sparse.storage import files

AWKWARD = [
    *(b"", b"\n", b"a\nb", b"a\r", b"\xff\xfe", b"<pad>", b"<base64>", b"<base64>YQ==", b"a"),
    *(b"\xef\xbb\xbfa", b" ", b"a\\nb", b"\x00", b"a\tb", b"0:a"),
]
_random = random.Random(0)
WORDS = [[f"w{int(_random.paretovariate(0.5)) % 300}" for _ in range(i % 9)] for i in range(200)]
INTS = [[_random.choice([-1, 0, 9, 10, 2**62, i]) for _ in range(i % 4)] for i in range(200)]


def padded(rows):
    return rows + [[]] * (200 - len(rows))


TABLE = pa.table(
    {
        "letters": padded([["a", "b", "a"], ["b", "a", "c"], [], ["a"]]),
        "others": padded([["c", "c", "c", "c", "d"]]),
        "awkward": padded([AWKWARD, AWKWARD[:3]]),
        "words": WORDS,
        "ints": INTS,
        "minus_one": padded([[-1]]),
        "none": pa.array(padded([]), pa.list_(pa.int64())),
        "pairs": padded([["a", "b"], [], ["c"]]),
        "per_row": padded([[1.0], [100.0], [5.0]]),
        "per_value": padded([[1.0, 7.0], [], [float("nan")]]),
        "nested": padded([[["a", "b"], [], ["b"]]]),
    }
)


def preprocessing_fn(x):
    ids = tfs.compute_and_apply_vocabulary
    letters = ids(x["letters"], name="letters")
    size = tfs.vocabulary_size(tfs.to_dense(letters, 2))
    shared = ids([x["letters"], x["others"]], name="shared")
    tft.vocabulary(x["words"], vocab_filename="stock_words")
    tft.vocabulary(x["ints"], vocab_filename="stock_ints")
    tft.vocabulary(x["words"], vocab_filename="stock_top", top_k=20, frequency_threshold=3)
    tfs.vocabulary(x["words"], name="top", top_k=20, frequency_threshold=3)
    tfs.vocabulary(x["pairs"], name="per_row", weights=x["per_row"])
    tfs.vocabulary(x["pairs"], name="per_value", weights=x["per_value"])
    tfs.vocabulary(x["letters"], name="nothing", top_k=0)
    stock_path = tft.vocabulary(x["letters"], vocab_filename="stock_letters")
    return {
        "letters": letters,
        "size": tfs.fill_missing(tfs.truncate(x["none"], 0), size),
        "largest": tfs.fill_missing(x["none"], tfs.statistics(letters).max),
        "shared": shared[1],
        "awkward": ids(x["awkward"], name="awkward"),
        "words": ids(x["words"], name="words", top_k=10, num_oov_buckets=3),
        "all_words": ids(x["words"], name="all_words"),
        "ints": ids(x["ints"], name="ints"),
        "few_ints": ids(x["ints"], name="few_ints", top_k=2, num_oov_buckets=4),
        "empty": tfs.apply_vocabulary(x["minus_one"], tfs.vocabulary(x["none"], name="empty")),
        "a.b": ids(x["letters"], name="a.b"),
        "a_b": ids(x["others"], name="a_b"),
        "nested": ids(x["nested"], name="nested"),
        "by_stock": tfs.apply_vocabulary(x["letters"], stock_path),
        "stock_by_ours": tft.apply_vocabulary(x["letters"], tfs.vocabulary(x["letters"], name="o")),
        **{f"dict_{k}": y for k, y in ids({"D": x["awkward"], "d": x["ints"]}).items()},
    }


def with_the_job(source, output):
    tfs.run(source, output, preprocessing_fn)


def with_stock_analysis(source, output):
    with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(f"{output}-temp"):
        dataset = pipeline | tfs.beam.ReadTable(source)
        transform_fn = dataset | tft_beam.AnalyzeDataset(preprocessing_fn)
        (dataset, transform_fn) | tfs.beam.WriteTFRecords(output)


@pytest.fixture(scope="module", params=[with_the_job, with_stock_analysis])
def output(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabulary")
    request.param(write_parquet(folder, TABLE), str(folder / "out"))
    return folder / "out"


@pytest.fixture(scope="module")
def written(output):
    rows = rows_of(output)
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.fixture(scope="module")
def stock(output):
    return tft.TFTransformOutput(str(output))


def content(stock, name):
    return pathlib.Path(stock.vocabulary_file_by_name(name)).read_bytes()


def test_ids_start_after_padding_and_unknown(written, stock):
    assert written["letters"][:4] == [[2, 3, 2], [3, 2, 4], [], [2]]
    assert written["size"][0] == stock.num_buckets_for_transformed_feature("letters") == 5
    assert stock.vocabulary_by_name("letters") == [b"a", b"b", b"c"]


def test_an_unseen_token_is_unknown_when_served(stock):
    served = stock.transform_raw_features({"letters": sparse([["zz", "a"]])})
    assert lists(served["letters"]) == [[1, 2]]


def test_an_analyzer_downstream_sees_the_real_ids(written):
    assert written["largest"][0] == 4


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("all_words", "stock_words"), ("ints", "stock_ints"), ("top", "stock_top")],
)
def test_files_equal_stock_files(stock, ours, theirs):
    assert content(stock, ours) == content(stock, theirs) != b""


@pytest.mark.parametrize("name", ["awkward", "dict_D"])
def test_every_token_gets_its_own_id(written, stock, name):
    tokens = parse_tokens(
        files.read(stock.vocabulary_file_by_name(name.removeprefix("dict_")))
    ).to_pylist()
    assert sorted(tokens) == sorted(AWKWARD)
    assert [tokens[id - 2] for id in written[name][0]] == AWKWARD


def test_ints_get_the_same_ids_alone_and_in_a_dict(written, stock):
    tokens = list(map(int, stock.vocabulary_by_name("ints")))
    expected = [[tokens.index(token) + 2 for token in row] for row in INTS]
    assert written["ints"] == written["dict_d"] == expected


def test_ids_equal_those_of_keras(written, stock):
    words = keras.layers.StringLookup(
        vocabulary=stock.vocabulary_file_by_name("words"), mask_token="", num_oov_indices=3
    )
    assert written["words"] == words(ragged(WORDS)).to_list()
    ints = keras.layers.IntegerLookup(
        vocabulary=stock.vocabulary_file_by_name("few_ints"),
        mask_token=-7,
        oov_token=-8,
        num_oov_indices=4,
    )
    assert written["few_ints"] == ints(ragged(INTS)).to_list()


def test_an_empty_vocabulary_has_no_known_token(written, stock):
    assert content(stock, "empty") == content(stock, "nothing") == b""
    assert written["empty"][0] == [1]


def test_names_that_sanitize_alike_stay_apart(written, stock):
    assert stock.vocabulary_by_name("a.b") == [b"a", b"b", b"c"]
    assert stock.vocabulary_by_name("a_b") == [b"c", b"d"]
    assert (written["a.b"][0], written["a_b"][0]) == ([2, 3, 2], [2, 2, 2, 2, 3])


def test_features_can_share_a_vocabulary(written, stock):
    assert stock.vocabulary_by_name("shared") == [b"c", b"a", b"b", b"d"]
    assert written["shared"][0] == [2, 2, 2, 2, 5]


def test_weights_follow_the_arithmetic_rule(stock):
    # Three rows hold three tokens, which stock TFT would weigh one by one.
    assert stock.vocabulary_by_name("per_row") == [b"c", b"b", b"a"]
    assert stock.vocabulary_by_name("per_value") == [b"b", b"a"]


def test_lists_of_lists_keep_their_shape(written):
    assert written["nested"][:2] == [[[3, 2], [], [2]], []]


def test_vocabularies_mix_with_stock_ones(written):
    assert written["by_stock"][:2] == [[2, 3, 2], [3, 2, 4]]
    assert written["stock_by_ours"][:2] == [[0, 1, 0], [1, 0, 2]]


def test_counts_stay_exact_when_workers_spill(tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "_PENDING_BYTES", 0)
    monkeypatch.setattr(counting, "_HELD_BYTES", 0)
    monkeypatch.setattr("tft_sparse.schema.limits.BATCH_ROWS", 16)
    names = [f"f{number}" for number in range(10)]
    table = {name: WORDS[number:] + WORDS[:1] * number for number, name in enumerate(names)}
    output = run(tmp_path, table, lambda x: tfs.compute_and_apply_vocabulary(x, top_k=40))
    rows = rows_of(output)
    for name in names:
        counts = collections.Counter(token for row in table[name] for token in row)
        top = sorted(counts, key=lambda token: (counts[token], token), reverse=True)[:40]
        ids = {token: place + 2 for place, token in enumerate(top)}
        assert [row[name] for row in rows] == [[ids.get(t, 1) for t in row] for row in table[name]]


def test_counts_come_from_the_analyzer_cache(tmp_path):
    metadata = tft.DatasetMetadata.from_feature_spec({"t": tf.io.VarLenFeature(tf.string)})
    old, new = analyzer_cache.DatasetKey("old"), analyzer_cache.DatasetKey("new")
    cache = str(tmp_path / "cache")

    def function(x):
        return tfs.compute_and_apply_vocabulary({"p": x["t"], "q": tfs.truncate(x["t"], 1)})

    def analyze(days, cached):
        with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(str(tmp_path / "temp")):
            data = {
                key: rows and pipeline | key.key >> beam.Create(rows) for key, rows in days.items()
            }
            earlier = pipeline | analyzer_cache.ReadAnalysisCacheFromFS(cache, cached)
            transform_fn, updates = (data, earlier, metadata) | tft_beam.AnalyzeDatasetWithCache(
                function
            )
            updates | analyzer_cache.WriteAnalysisCacheToFS(pipeline, cache)
            transform_fn | tft_beam.WriteTransformFn(str(tmp_path / "out"))

    analyze({old: [{"t": ["a", "a", "b"]}]}, [])
    analyze({old: None, new: [{"t": ["b", "b", "c"]}]}, [old])
    stock = tft.TFTransformOutput(str(tmp_path / "out"))
    assert stock.vocabulary_by_name("p") == [b"b", b"a", b"c"]
    assert stock.vocabulary_by_name("q") == [b"b", b"a"]


def test_vocabularies_work_in_compat_v1_mode(tmp_path):
    source = write_parquet(tmp_path, {"t": [["a", "b", "a"], []], "n": [[5], [6, 6]]})
    with (
        beam.Pipeline(FnApiRunner()) as pipeline,
        tft_beam.Context(str(tmp_path / "temp"), force_tf_compat_v1=True),
    ):
        dataset = pipeline | tfs.beam.ReadTable(source)
        transform_fn = dataset | tft_beam.AnalyzeDataset(tfs.compute_and_apply_vocabulary)
        transform_fn | tft_beam.WriteTransformFn(str(tmp_path / "out"))
    stock = tft.TFTransformOutput(str(tmp_path / "out"))
    served = stock.transform_features_layer()({"t": sparse([["b", "zz"]]), "n": sparse([[6]])})
    assert (lists(served["t"]), lists(served["n"])) == ([[3, 1]], [[2]])
    assert stock.num_buckets_for_transformed_feature("t") == 4


def twice(first, second):
    return lambda x: [first(x["t"]), second(x["t"])] and x


def ours(name, **options):
    return lambda tokens: tfs.vocabulary(tokens, name=name, **options)


def theirs(name):
    return lambda tokens: tft.vocabulary(tokens, vocab_filename=name)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (twice(ours("v"), ours("v")), "used by two vocabularies"),
        (twice(theirs("v"), ours("v")), "used by two vocabularies"),
        (twice(ours("v"), theirs("v")), "overwrite each other"),
        (twice(theirs("a.b"), theirs("a_b")), "overwrite each other"),
        (twice(ours("v", top_k=-1), len), "`top_k` is -1"),
        (
            lambda x: tfs.vocabulary(x["f"], name="v"),
            "float32 values.*COLUMN.*int64.*tfs.bucketize",
        ),
        (lambda x: tfs.vocabulary([x["t"], x["n"]], name="v"), "all strings or all integers"),
        (lambda x: tfs.compute_and_apply_vocabulary(x["t"]), "give the vocabulary a `name`"),
        (lambda x: tfs.apply_vocabulary(x["t"], "no/such/file"), "does not exist"),
        (lambda x: tfs.apply_vocabulary(x["t"], ["a"]), "is a list"),
        (lambda x: tfs.compute_and_apply_vocabulary({"t": x["t"]}, num_oov_buckets=0), "1 or more"),
        (lambda x: tfs.vocabulary_size(x["n"]), "no id range"),
    ],
)
def test_mistakes_say_what_to_do(function, message):
    with pytest.raises(tfs.Error, match=message):
        tfs.testing.transform(function, [{"t": ["a"], "n": [1], "f": [0.5]}])


def test_a_vocabulary_applied_in_two_ways_names_no_token_wrongly(tmp_path):
    def function(x):
        tokens = tfs.vocabulary(x["t"], name="t")
        return {f"y{n}": tfs.apply_vocabulary(x["t"], tokens, num_oov_buckets=n) for n in (1, 3)}

    output = run(tmp_path, {"t": [["a"]]}, function)
    assert rows_of(output) == [{"y1": [2], "y3": [4]}]
    with pytest.raises(tfs.Error, match="num_oov_buckets"):
        tfs.load_vocabulary(output, "y1")

"""The job with the kinds of preprocessing_fn that users bring, stock ones included."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import tft_sparse as tfs
from tests.job.jobs import rows_of, run, write_parquet
from tests.support import entries
from tft_sparse.job.source import Source

REQUIRED = pa.table(
    {
        "x": [float(i % 17) for i in range(60)],
        "key": ["abc"[i % 3] for i in range(60)],
        "label": [i % 2 for i in range(60)],
        "words": [["a", "b", "c", "a"][: i % 5] for i in range(60)],
    }
)


def stock_function(inputs):
    x, key, label = (
        tf.reshape(tf.sparse.to_dense(inputs[name]), [-1]) for name in ("x", "key", "label")
    )
    centred = x - tft.mean(x)
    ids = tft.compute_and_apply_vocabulary(
        inputs["words"], vocab_filename="words", num_oov_buckets=1
    )
    size = tft.experimental.get_vocabulary_size_by_name("words") + 1
    terms, weights = tft.tfidf(ids, size)
    table = tft.make_and_track_object(
        lambda: tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), 0)
    )
    return {
        "scaled": tft.scale_to_0_1(centred),
        "z": tft.scale_to_z_score(inputs["x"]),
        "per_key": tft.scale_to_z_score_per_key(x, key),
        "in_file": tft.scale_to_0_1_per_key(x, key, key_vocabulary_filename="ranges"),
        "bucket": tft.bucketize(x, 4),
        "ids": ids,
        "informative": tft.apply_vocabulary(
            key, tft.vocabulary(key, labels=label, file_format="tfrecord_gzip", vocab_filename="mi")
        ),
        "terms": terms,
        "weights": weights,
        "hashed": tft.hash_strings(key, 5),
        "looked_up": tf.cast(table.lookup(key), tf.int64),
        "grams": tft.ngrams(inputs["words"], (1, 2), " "),
        "cube": tf.sparse.expand_dims(inputs["words"], -1),
        "pairs": tf.RaggedTensor.from_sparse(ids).with_values(tf.stack([ids.values] * 2, 1)),
    }


def test_a_stock_function_gives_what_stock_tft_gives(tmp_path):
    source = write_parquet(tmp_path, REQUIRED)
    tfs.run(source, tmp_path / "ours", stock_function)
    with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(str(tmp_path / "temp")):
        dataset = pipeline | tfs.beam.ReadTable(source)
        transformed, transform_fn = dataset | tft_beam.AnalyzeAndTransformDataset(
            stock_function, output_record_batches=True
        )
        transform_fn | tft_beam.WriteTransformFn(str(tmp_path / "stock"))
        encoded = transformed | tft_beam.EncodeTransformedDataset()
        encoded | beam.io.WriteToTFRecord(str(tmp_path / "stock/data/part"))
    assert rows_of(tmp_path / "ours") == rows_of(tmp_path / "stock")
    ours, stock = (tft.TFTransformOutput(str(tmp_path / name)) for name in ("ours", "stock"))
    assert ours.transformed_metadata.schema == stock.transformed_metadata.schema


def test_reserved_tokens_buckets_per_key_aliases_and_annotated_inputs(tmp_path):
    def function(x):
        v, key = tfs.fill_missing(x["v"], 0.0), tfs.fill_missing(x["key"], "")
        ids = tft.compute_and_apply_vocabulary(
            key, vocab_filename="keys", reserved_tokens=["<pad>"]
        )
        tft.annotate_asset("alias", "keys")
        tft.experimental.annotate_sparse_output_shape(x["list"], [17])
        return {"ids": ids, "bucket": tft.bucketize_per_key(v, key, 2), "list": x["list"]}

    table = {"v": [1.0, 2.0, 3.0, 40.0], "key": list("aabb"), "list": [[2], [3], [], [4]]}
    output = run(tmp_path, table, function)
    found = [(row["ids"], row["bucket"]) for row in rows_of(output)]
    assert found == [(2, 0), (2, 1), (1, 0), (1, 1)]
    stock = tft.TFTransformOutput(str(output))
    assert stock.vocabulary_by_name("alias") == [b"<pad>", b"b", b"a"]
    assert stock.transformed_feature_spec()["list"].size == [17]


def test_without_a_function_columns_are_written_as_they_are():
    rows = [
        {"n": 0, "text": "", "tags": ["a", "é"], "grid": [[1], [], [2, 3]], "a/b $c": 1.5},
        {"n": None, "text": b"\xff", "tags": [], "grid": []},
    ]
    assert tfs.testing.transform(None, rows) == [
        {"n": [0], "text": [""], "tags": ["a", "é"], "grid": [[1], [], [2, 3]], "a/b $c": [1.5]},
        {"n": [], "text": [b"\xff"], "tags": [], "grid": [], "a/b $c": []},
    ]


def test_outputs_that_stock_tft_rejects_are_mended(tmp_path):
    def function(x):
        ids = tfs.compute_and_apply_vocabulary(x["t"], name="t")
        pair = tfs.to_dense(ids, 2)
        return {
            "bool": pair > 0,
            "int32": tf.cast(pair, tf.int32),
            "short_splits": tfs.to_ragged(ids).with_row_splits_dtype(tf.int32),
            "uniform": tf.RaggedTensor.from_uniform_row_length(tf.reshape(pair, [-1]), 2),
            "ids": ids,
            "again": ids,
            "identity": tf.identity(pair),
            "no_width": tfs.to_dense(ids, 0),
        }

    output = run(tmp_path, {"t": [["a"], []]}, function)
    assert rows_of(output)[0] == {
        **{"bool": [1, 0], "short_splits": [2], "ids": [2], "again": [2], "no_width": []},
        **dict.fromkeys(["int32", "uniform", "identity"], [2, 0]),  # noqa: RUF024
    }
    domains = tft.TFTransformOutput(str(output)).transformed_domains()
    assert {"ids", "again", "identity"} <= domains.keys()


def test_sparse_images_come_back_as_the_same_tensor(tmp_path):
    images = np.random.default_rng(0).random((5, 32, 96, 3), np.float32)
    images[images < 0.99] = 0
    images[-1] = 0
    original = tf.sparse.from_dense(images)
    indices, values = tfs.coo.to_lists(original)
    columns = dict(zip("yxcv", [*indices, values], strict=True))
    table = {name: tfs.to_ragged(x).to_list() for name, x in columns.items()}

    def function(x):
        return {"image": tfs.coo.from_lists([x["y"], x["x"], x["c"]], x["v"], [32, 96, 3])}

    output = run(tmp_path, table, function)
    assert [row["image"] for row in rows_of(output)] == entries(original)
    spec = tft.TFTransformOutput(str(output)).transformed_feature_spec()["image"]
    assert list(spec.size) == [32, 96, 3]


def test_a_stock_assertion_on_an_analyzers_result_waits_for_it():
    def function(x):
        lengths = tfs.lengths(x["t"])
        mean = tft.mean(tf.cast(lengths, tf.float32))
        with tf.control_dependencies([tf.debugging.assert_less_equal(lengths, tft.max(lengths))]):
            return {"y": tf.cast(lengths, tf.float32) - mean}

    assert tfs.testing.transform(function, [{"t": [1, 2]}, {"t": []}]) == [{"y": 1}, {"y": -1}]


def test_each_pass_reads_only_the_columns_it_needs(tmp_path, monkeypatch):
    passes, chunks = [], Source.chunks

    def spy(self, part, *rest):
        passes.append(part.columns)
        return chunks(self, part, *rest)

    def function(x):
        ids = tfs.compute_and_apply_vocabulary(x["words"], name="words")
        return {
            "z": tfs.scale_to_z_score(x["x"]),
            "ids": tfs.to_dense(ids, tfs.max_length(tfs.unique(ids))),
            "label": x["label"],
        }

    monkeypatch.setattr(Source, "chunks", spy)
    output = run(tmp_path, REQUIRED, function)
    assert passes == [["x", "words"], ["words"], ["x", "label", "words"]]
    assert rows_of(output)[4]["ids"] == [2, 3, 4]


def python_abs(values):
    return tf.ensure_shape(tf.numpy_function(abs, [values], tf.int64), [None])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: {"y": x["nope"]}, "no column 'nope'. It has: n, t"),
        (
            lambda x: {"y": tfs.map_values(python_abs, x["t"])},
            "calls Python on the data",
        ),
        (lambda x: x["t"], "must return a dict"),
        (lambda x: {"y": tfs.max_length(x["t"])}, "one row per input row"),
        (lambda x: {"y": tf.cast(tfs.lengths(x["t"]), tf.uint64)}, "uint64.*Cast it"),
        (
            lambda x: {"y": tfs.divide(x["t"], x["n"])},
            r"^tfs.divide: row 1 .*2 values.*3 values.*\nThat row .* n=\[1, 2, 3\], t=\[1, 2\]$",
        ),
        (
            lambda x: {"y": tf.strings.to_number(tf.as_string(tfs.lengths(x["t"])) + "x")},
            r"failed on the data in the op StringToNumber: .*string: 1x\n.* t=\[1\]$",
        ),
    ],
)
def test_mistakes_in_the_function(function, message):
    with pytest.raises(tfs.Error, match=message):
        tfs.testing.transform(function, [{"t": [1], "n": [1]}, {"t": [1, 2], "n": [1, 2, 3]}])


def test_an_output_path_may_hold_glob_characters(tmp_path):
    def function(x):
        ours = tfs.compute_and_apply_vocabulary(x["t"], name="t")
        return {"ours": ours, "stock": tft.compute_and_apply_vocabulary(x["t"])}

    first, second = tmp_path / "run[1]", tmp_path / "run[2]*"
    tfs.run([{"t": ["a", "b", "b"]}], first, function)
    tfs.run([{"t": ["a"]}], second, transform=first)
    (batch,) = tfs.load_dataset(second, batch_size=1)
    assert {name: ids.to_list() for name, ids in batch.items()} == {"ours": [[3]], "stock": [[1]]}


def test_features_keep_the_order_in_which_the_function_returns_them():
    (row,) = tfs.testing.transform(lambda x: {"z": x["n"], "a": x["n"], "m": x["n"]}, [{"n": 1}])
    assert list(row) == ["z", "a", "m"]


def test_stock_buckets_may_be_moved_before_they_are_returned():
    def function(x):
        buckets = tft.bucketize(tfs.fill_missing(x["n"], 0), 2)
        return {"y": tf.stack([buckets, buckets], axis=1)}

    assert tfs.testing.transform(function, [{"n": 1}, {"n": 9}]) == [{"y": [0, 0]}, {"y": [1, 1]}]

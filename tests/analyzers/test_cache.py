"""AnalyzeDatasetWithCache reads a day that it has seen from the cache, not from the data."""

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tensorflow_transform.beam import analysis_graph_builder, analyzer_cache

import tft_sparse as tfs
from tests.analyzers.stock_pipeline import INT, TEXT, Fitted, adapter_config, batches_of, per_row

EPOCH = 1_700_000_000_001
MONDAY = {"x": (INT, [[EPOCH, EPOCH + 10, EPOCH + 20]]), "key": (TEXT, [["a"]])}
TUESDAY = {"x": (INT, [[EPOCH + 30], [EPOCH + 40]]), "key": (TEXT, [["b"], ["a"]])}
DECOY = {"x": (INT, [[7] * 9] * 5), "key": (TEXT, [["a"]] * 5)}


def analyze(days, cached, folder, vocabulary_path):
    def preprocessing_fn(inputs):
        x = inputs["x"]
        return {
            "max_length": per_row(inputs, tfs.max_length(x)),
            "length_quantile": per_row(inputs, tfs.length_quantile(x, 0.9)),
            "variance": per_row(inputs, tfs.statistics(x).variance),
            "quantile": per_row(inputs, tfs.quantile(x, 0.5)),
            "bucket": tfs.bucketize(x, 5),
            "z": tfs.scale_to_z_score(x),
            "unit": tfs.scale_to_0_1(x, key=inputs["key"]),
            "tfidf": tfs.tfidf(tfs.apply_vocabulary(inputs["key"], vocabulary_path), norm=None),
        }

    keys = {day: analyzer_cache.DatasetKey(day) for day in days}
    cache_folder, run_folder = str(folder / "cache"), folder / "-".join(days)
    with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(str(run_folder / "temp")):
        data = {
            keys[day]: pipeline | day >> beam.Create(batches_of(columns, 2))
            for day, columns in days.items()
        }
        cache = pipeline | analyzer_cache.ReadAnalysisCacheFromFS(
            cache_folder, [keys[day] for day in cached]
        )
        inputs = data, cache, adapter_config(batches_of(MONDAY, 1)[0].schema)
        transform, new_cache = inputs | tft_beam.AnalyzeDatasetWithCache(preprocessing_fn)
        _ = new_cache | analyzer_cache.WriteAnalysisCacheToFS(pipeline, cache_folder)
        _ = transform | tft_beam.WriteTransformFn(str(run_folder / "fitted"))
    return tft.TFTransformOutput(str(run_folder / "fitted"))


def test_every_analyzer_reuses_the_cache(tmp_path):
    vocabulary_path = tmp_path / "keys.txt"
    vocabulary_path.write_text("a\nb\n")
    analyze({"monday": MONDAY}, [], tmp_path, str(vocabulary_path))
    days = {"monday": DECOY, "tuesday": TUESDAY}
    fitted = Fitted(analyze(days, ["monday"], tmp_path, str(vocabulary_path)), MONDAY)

    assert fitted.scalar("max_length") == fitted.scalar("length_quantile") == 3
    assert fitted.scalar("variance") == 200
    assert fitted.scalar("quantile") == EPOCH + 20
    assert fitted["bucket"] == [[1, 2, 3]]
    assert fitted["z"] == [pytest.approx([-(2**0.5), -(0.5**0.5), 0])]
    assert fitted["unit"] == [[0, 0.25, 0.5]]
    scores = tf.sparse.to_dense(fitted.results["tfidf"])
    np.testing.assert_allclose(scores, [[0, 0, 1 + np.log(4 / 3), 0]], rtol=1e-6)


def test_a_changed_file_or_side_table_is_not_served_from_the_cache(tmp_path):
    def cache_keys(tokens, price):
        def preprocessing_fn(inputs):
            ids = tfs.apply_vocabulary(inputs["t"], tmp_path / "tokens")
            joined = tfs.lookup(inputs["t"], [{"t": "a", "price": price}], key="t", columns="price")
            return {"ids": tfs.scale_to_0_1(ids), "price": tfs.scale_to_0_1(joined["price"])}

        (tmp_path / "tokens").write_text(tokens)
        specs, days = {"t": tf.TensorSpec([None], tf.string)}, {analyzer_cache.DatasetKey("day")}
        return analysis_graph_builder.get_analysis_cache_entry_keys(
            preprocessing_fn, specs, days, force_tf_compat_v1=False
        )

    first = cache_keys("a\nb\n", 1.5)
    assert len(first) == 2
    assert cache_keys("a\nb\n", 1.5) == first
    assert not cache_keys("b\na\n", 2.5) & first

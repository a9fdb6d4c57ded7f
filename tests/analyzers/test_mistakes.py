"""Wrong calls to the analyzers get a message that says what to do."""

import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.analyzers.stock_pipeline import INT, fit

ANALYZERS = {
    "max_length": tfs.max_length,
    "length_quantile": lambda x: tfs.length_quantile(x, 0.5),
    "statistics": lambda x: tfs.statistics(x).mean,
    "quantile": lambda x: tfs.quantile(x, 0.5),
    "bucketize": lambda x: tfs.bucketize(x, 2),
    "scale_to_z_score": tfs.scale_to_z_score,
    "scale_to_0_1": tfs.scale_to_0_1,
}
SPECS = {
    "x": tf.SparseTensorSpec([None, None], tf.float32),
    "text": tf.SparseTensorSpec([None, None], tf.string),
}


def trace(function):
    return tft.get_analyze_input_columns(lambda inputs: {"y": function(**inputs)}, SPECS)


@pytest.mark.parametrize("name", ANALYZERS)
def test_an_analyzer_outside_a_preprocessing_fn_is_refused(name):
    for function in ANALYZERS[name], tf.function(ANALYZERS[name], autograph=False):
        with pytest.raises(tfs.Error, match=f"tfs.{name}: .* only inside a preprocessing_fn"):
            function(tf.ragged.constant([[1.0], []]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, text: tfs.statistics(text), "tfs.statistics: `x` holds strings"),
        (lambda x, text: tfs.bucketize(text, 2), "tfs.bucketize: `x` holds strings"),
        (lambda x, text: tfs.quantile(x, 95), "`q` is 95, but must be .* from 0 to 1"),
        (lambda x, text: tfs.length_quantile(x, float("nan")), "`q` is nan"),
        (lambda x, text: tfs.bucketize(x, 0), "`num_buckets` is 0"),
        (lambda x, text: tfs.bucketize(x, 2.5), "`num_buckets` is 2.5"),
        (lambda x, text: tfs.bucketize(x, 10**9), "from 1 to 65,536"),
        (lambda x, text: tfs.scale_to_0_1(x, key=x), "`key` holds float32 values"),
        (lambda x, text: tfs.multi_hot(text), "tfs.multi_hot: `ids` holds string values"),
        (lambda x, text: tfs.multi_hot(tfs.bucketize(x, 2), weights=text), "`weights` holds str"),
        (lambda x, text: tfs.tfidf(tfs.bucketize(x, 2), norm="l1"), "`norm` is 'l1'"),
        (lambda x, text: tfs.multi_hot(tft.bucketize(x, 2)), "stock TFT function"),
        (lambda x, text: tfs.tfidf(tft.compute_and_apply_vocabulary(text)), "stock TFT function"),
        (
            lambda x, text: tfs.tfidf(
                tfs.to_dense(tft.compute_and_apply_vocabulary(text), 3, value=-1)
            ),
            "stock TFT function",
        ),
    ],
)
def test_wrong_arguments_are_refused_while_tracing(call, message):
    with pytest.raises(tfs.Error, match=message):
        trace(call)


@pytest.mark.parametrize("name", ["max_length", "length_quantile", "statistics"])
def test_gaps_are_refused_even_if_only_an_analyzer_reads_them(name, tmp_path):
    def preprocessing_fn(inputs):
        x = inputs["x"]
        result = ANALYZERS[name](tf.sparse.retain(x, x.values > 1))
        return {"y": tf.fill(x.dense_shape[:1], result)}

    with pytest.raises(Exception, match=f"tfs.{name}: `x` is not left-aligned"):
        fit(preprocessing_fn, {"x": (INT, [[1, 2]])}, tmp_path)

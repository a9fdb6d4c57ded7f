"""Serving an input that a schema.pbtxt makes out of several columns."""

import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.job.jobs import run
from tests.loading.shop import example, to_list

SCHEMA = """
feature { name: "at" type: INT int_domain { min: 0 max: 3 } }
feature { name: "score" type: FLOAT }
feature { name: "bias" type: FLOAT shape { dim { size: 4 } } }
sparse_feature { name: "scores" index_feature { name: "at" } value_feature { name: "score" } }
"""
ROW = {"at": [1, 3], "score": [2.0, 5.0], "bias": [1.0] * 4}
SCORES = tf.SparseTensor([[0, 1], [0, 3]], [2.0, 5.0], [1, 4])


@pytest.fixture(scope="module")
def transform(tmp_path_factory):
    def preprocessing_fn(inputs):
        return {"y": tf.reshape(tf.sparse.to_dense(inputs["scores"]), [-1, 4]) + inputs["bias"]}

    folder = tmp_path_factory.mktemp("representations")
    (folder / "schema.pbtxt").write_text(SCHEMA)
    table = {name: [values] for name, values in ROW.items()}
    return tfs.load_transform(run(folder, table, preprocessing_fn, schema=folder / "schema.pbtxt"))


def test_it_comes_as_its_columns_or_ready_made(transform, tmp_path):
    columns = {
        "at": tf.ragged.constant([ROW["at"]], tf.int64),
        "score": tf.ragged.constant([ROW["score"]]),
    }
    bias = {"bias": tf.ones([1, 4])}
    for request in (ROW, [example(**ROW)], columns | bias, {"scores": SCORES} | bias):
        assert to_list(transform(request)["y"]) == [[1, 3, 1, 6]]
    transform.export(lambda features, training: features["y"], tmp_path)
    assert to_list(tf.saved_model.load(tmp_path).serve(columns | bias)) == [[1, 3, 1, 6]]


def test_rows_of_the_wrong_width_are_never_regrouped(transform):
    call = tf.function(lambda bias: transform({"scores": SCORES, "bias": bias}))
    traced = call.get_concrete_function(tf.TensorSpec([None, None]))
    assert to_list(traced(tf.ones([1, 4]))["y"]) == [[1, 3, 1, 6]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="`bias` has 2"):
        traced(tf.ones([2, 2]))


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (
            {"scores": tf.ones([1, 4]), "bias": tf.ones([1, 4])},
            "'scores' must fit SparseTensorSpec",
        ),
        ({"scores": SCORES, "bias": tf.ones([2, 4])}, "`scores` has 1 rows, but `bias` has 2"),
        ({"score": tf.ones([1]), "bias": tf.ones([1, 4])}, "lacks inputs .*: at"),
    ],
)
def test_a_wrong_request_is_refused(transform, request_, message):
    with pytest.raises(tfs.Error, match=message):
        transform(request_)

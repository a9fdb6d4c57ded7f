import json
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.loading.shop import example

ROWS = [{"items": ["zz", "a", "c"], "price": 2.0}, {}]
SERVER = """
import json, sys
sys.modules["tft_sparse"] = sys.modules["tensorflow_transform"] = None
import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
examples = tf.constant([bytes.fromhex(text) for text in sys.argv[2:]])
items, price = tf.ragged.constant([["zz", "a", "c"], []]), tf.ragged.constant([[2.0], []])
flat = dict(
    items=items.values, items_lengths=items.row_lengths(),
    price=price.values, price_lengths=price.row_lengths(),
)
results = [
    model.serve({"items": items, "price": price}),
    model.serve_examples(examples),
    model.signatures["serving_default"](examples=examples)["output_0"],
    model.signatures["raw"](**flat)["output_0"],
]
print(json.dumps([result.numpy().tolist() for result in results]))
"""


def build_model():
    inputs = {
        "last": keras.Input([2], dtype="int64", name="last"),
        "price": keras.Input([], name="price"),
    }
    embedded = keras.layers.Flatten()(keras.layers.Embedding(5, 3)(inputs["last"]))
    joined = keras.ops.concatenate([embedded, inputs["price"][:, None]], axis=1)
    return keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Dropout(0.5)(joined)))


@pytest.fixture(scope="module")
def exported(shop, tmp_path_factory):
    """The folder of an export whose output is gone, and what it should give for ROWS."""
    folder, model = tmp_path_factory.mktemp("export"), build_model()
    transform = tfs.load_transform(shutil.copytree(shop, folder / "records"))
    shutil.rmtree(folder / "records")
    transform.export(model, folder / "model")
    return folder / "model", model({"last": np.array([[2, 4], [0, 0]]), "price": np.array([2, -1])})


def test_the_export_serves_where_this_package_cannot_be_imported(exported):
    folder, expected = exported
    examples = [example(items=["zz", "a", "c"], price=[2.0]).hex(), ""]
    command = [sys.executable, "-c", SERVER, folder, *examples]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    np.testing.assert_allclose(json.loads(process.stdout), [expected] * 4, atol=1e-6)


def test_the_export_refuses_wrong_requests(exported):
    signatures = tf.saved_model.load(exported[0]).signatures
    for wrong, message in [
        ({"item": ["a"]}, "'item' is unknown"),
        ({"price": [1.0, 2.0]}, "several"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            signatures["serving_default"](examples=tf.constant([example(**wrong)]))
    one, two = tf.constant([1], tf.int64), tf.constant([2], tf.int64)
    with pytest.raises(tf.errors.InvalidArgumentError):
        signatures["raw"](
            items=tf.constant(["a"]), items_lengths=two, price=tf.ones([1]), price_lengths=one
        )


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.lookup = keras.layers.StringLookup(vocabulary=["a", "c"])
        self.dense = keras.layers.Dense(1)

    def call(self, features):
        known = tf.reduce_sum(self.lookup(features["names"]), axis=1)
        return {"score": self.dense(tf.cast(known, tf.float32)[:, None])}


def sequential():
    return keras.Sequential([keras.Input([5], sparse=True), keras.layers.Dense(1)])


@pytest.mark.parametrize(("build", "feature"), [(Subclassed, "names"), (sequential, "hot")])
def test_other_kinds_of_model(shop, tmp_path, build, feature):
    transform, model = tfs.load_transform(shop, features=feature), build()
    features = transform(ROWS)
    expected = model(features)["score"] if build is Subclassed else model(features[feature])
    transform.export(model, tmp_path)
    serve = tf.saved_model.load(tmp_path).signatures["serving_default"]
    (served,) = serve(examples=tf.constant([example(items=ROWS[0]["items"]), b""])).values()
    np.testing.assert_allclose(served, expected, atol=1e-6)


def test_a_model_input_that_is_no_feature_is_named(transform, tmp_path):
    inputs = keras.Input([2], name="lsat")
    with pytest.raises(tfs.Error, match="The model takes lsat"):
        transform.export(keras.Model(inputs, keras.layers.Dense(1)(inputs)), tmp_path)


def test_the_transform_saves_inside_a_module_of_ones_own(transform, tmp_path):
    module = tf.Module()
    module.transform = transform
    module.ids = tf.function(
        lambda items: transform({"items": items})["last"], [tf.TensorSpec([None, None], tf.string)]
    )
    tf.saved_model.save(module, tmp_path)
    assert tf.saved_model.load(tmp_path).ids([["c", "zz"]]).numpy().tolist() == [[4, 1]]

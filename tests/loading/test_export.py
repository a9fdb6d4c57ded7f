import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.loading import cpp_server
from tests.loading.shop import example, to_list
from tests.test_docs import blocks

ROWS = [{"items": ["zz", "a", "c"], "price": 2.0}, {}]
EXAMPLES = [example(items=["zz", "a", "c"], price=[2.0]), b""]
RAW = {"items": ["zz", "a", "c"], "items_lengths": [3, 0], "price": [2], "price_lengths": [1, 0]}
# As a server joins two requests: it pads with values that mean nothing.
PADDED = [
    {"items": ["zz", "a", "c", "zz"], "items_lengths": 3, "price": [2], "price_lengths": 1},
    {"items": ["b", "b", "b", "b"], "items_lengths": 0, "price": [9], "price_lengths": 0},
]


def build_model():
    """Has each kind of state: weights, moving averages, a dropout's seed, a table, an optimizer."""
    keras.utils.set_random_seed(0)
    inputs = {
        "last": keras.Input([2], dtype="int64", name="last"),
        "price": keras.Input([], name="price"),
    }
    ids = keras.layers.IntegerLookup(vocabulary=[4, 2])(inputs["last"])
    embedded = keras.layers.Flatten()(keras.layers.Embedding(5, 3)(ids))
    joined = keras.ops.concatenate([embedded, inputs["price"][:, None]], axis=1)
    hidden = keras.layers.Dropout(0.5)(keras.layers.BatchNormalization(momentum=0.1)(joined))
    model = keras.Model(inputs, keras.layers.Dense(1)(hidden))
    model.compile("adam", "mse", run_eagerly=True)
    model.train_on_batch(
        {"last": np.array([[2, 3], [4, 0]]), "price": np.array([1, 5])}, np.ones(2)
    )
    return model


@pytest.fixture(scope="module")
def exported(shop, tmp_path_factory):
    """The folder of an export whose output is gone, its model, and what that gives for ROWS."""
    folder, model = tmp_path_factory.mktemp("export"), build_model()
    transform = tfs.load_transform(shutil.copytree(shop, folder / "records"))
    shutil.rmtree(folder / "records")
    transform.export(model, folder / "model")
    expected = model({"last": np.array([[2, 4], [0, 0]]), "price": np.array([2, -1])})
    return folder / "model", model, expected


def test_the_loader_of_tf_serving_gives_the_models_numbers(exported, shop, tmp_path):
    folder, model, expected = exported
    transform = tfs.load_transform(shop, features=["last", "price"])
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(transform)
    archive.add_endpoint(
        "serve", lambda examples: model(transform(examples)), [tf.TensorSpec([None], tf.string)]
    )
    archive.write_out(tmp_path, verbose=False)

    *good, misspelt, too_long, uneven = cpp_server.predict(
        [
            (folder, cpp_server.of_examples(*EXAMPLES)),
            (folder, {"signature_name": "raw", "inputs": RAW}),
            (folder, {"signature_name": "padded", "instances": PADDED}),
            (tmp_path, cpp_server.of_examples(*EXAMPLES)),
            (folder, cpp_server.of_examples(example(item=["a"]))),
            (folder, {"signature_name": "padded", "instances": [PADDED[0] | {"items_lengths": 5}]}),
            (folder, {"signature_name": "raw", "inputs": RAW | {"items_lengths": [2, 0]}}),
        ]
    )
    assert [reply.get("error") for reply in good] == [None] * 4
    np.testing.assert_allclose([reply["output_0"] for reply in good], [expected] * 4, atol=1e-5)
    assert "`item` is unknown" in misspelt["error"]
    assert "lengths of the input `items` do not fit its shape" in too_long["error"]
    assert "lengths of the input `items` do not add up" in uneven["error"]


def test_the_export_serves_from_python(exported):
    served, expected = tf.saved_model.load(exported[0]), exported[2]
    items, price = tf.ragged.constant([["zz", "a", "c"], []]), tf.ragged.constant([[2.0], []])
    np.testing.assert_allclose(served.serve({"items": items, "price": price}), expected, atol=1e-5)
    np.testing.assert_allclose(served.serve_examples(tf.constant(EXAMPLES)), expected, atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="several"):
        served.serve_examples(tf.constant([example(price=[1.0, 2.0])]))


def test_padded_lists_of_lists_all_start_with_the_batch(shop, tmp_path):
    def weighed(features, training):
        return tf.reduce_sum(features["pages"], axis=2).to_tensor(-1, shape=[None, 3])

    tfs.load_transform(shop).export(weighed, tmp_path)
    padded = tf.saved_model.load(tmp_path).signatures["padded"]

    def serve(pages, outer, inner):
        names = ("visits_pages", "visits_pages_lengths", "visits_pages_lengths_1")
        tensors = (tf.constant(each, tf.int64) for each in (pages, outer, inner))
        return to_list(padded(**dict(zip(names, tensors, strict=True)))["output_0"])

    pages = [[[1, 2], [9, 9]], [[4, 9], [9, 9]]]
    assert serve(pages, [2, 1], [[2, 0], [1, 7]]) == [[3, 0, -1], [4, -1, -1]]
    assert serve([[[]]], [1], [[0]]) == [[0, -1, -1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="do not fit its shape"):
        serve(pages, [2, 1], [[2, 3], [1, 0]])


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.lookups = {"names": keras.layers.StringLookup(vocabulary=["a", "c"])}
        self.dense = keras.layers.Dense(1)

    def call(self, features):
        known = tf.reduce_sum(self.lookups["names"](features["names"]), axis=1)
        scale = tf.gather(tf.range(5.0), features["last"])  # It takes only integer ids.
        return {"score": self.dense(tf.cast(known, tf.float32)[:, None] * scale)}


def sequential():
    return keras.Sequential([keras.Input([5], sparse=True), keras.layers.Dense(1)])


@pytest.mark.parametrize(("build", "feature"), [(Subclassed, "names"), (sequential, "hot")])
def test_other_kinds_of_model(shop, tmp_path, build, feature):
    # The subclassed model is offered every output, and a request needs only those that it uses.
    transform = tfs.load_transform(shop, features=None if build is Subclassed else feature)
    model, features = build(), transform([{"id": 1, "bought": 1} | row for row in ROWS])
    expected = model(features)["score"] if build is Subclassed else model(features[feature])
    transform.export(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    serve = loaded.signatures["serving_default"]
    (served,) = serve(examples=tf.constant([example(items=ROWS[0]["items"]), b""])).values()
    np.testing.assert_allclose(served, expected, atol=1e-6)


def test_a_model_input_that_is_no_feature_is_named(transform, tmp_path):
    inputs = keras.Input([2], name="lsat")
    with pytest.raises(tfs.Error, match="The model takes lsat"):
        transform.export(keras.Model(inputs, keras.layers.Dense(1)(inputs)), tmp_path)


def test_swapped_arguments_are_named(transform, tmp_path):
    with pytest.raises(tfs.Error, match="takes the model, and then the path"):
        transform.export(str(tmp_path), sequential())


def test_the_transform_saves_inside_a_module_of_ones_own(transform, tmp_path):
    module = tf.Module()
    module.transform = transform
    module.ids = tf.function(
        lambda items: transform({"items": items})["last"], [tf.TensorSpec([None, None], tf.string)]
    )
    tf.saved_model.save(module, tmp_path)
    assert tf.saved_model.load(tmp_path).ids([["c", "zz"]]).numpy().tolist() == [[4, 1]]


def test_the_request_in_the_manual_is_answered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in blocks("serving.md", "python"):
        exec("" if code.startswith(">>>") else code, names)
        names.setdefault("transform", tfs.load_transform("posts", label="liked"))
    (request,) = map(json.loads, blocks("serving.md", "json"))
    best = {"inputs": [["cats"], ["dogs"]]}
    posts, chosen = cpp_server.predict([("models/posts/1", request), ("models/best_post/1", best)])
    model = names["model"]
    np.testing.assert_allclose(posts["output_0"], model({"ids": np.array([[2, 3], [0, 0]])}), 1e-5)
    assert chosen == {"best": np.argmax(model({"ids": np.array([[2, 0], [3, 0]])}))}

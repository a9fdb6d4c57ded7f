"""Only the outputs that are asked for can fail a request."""

import keras
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.job.jobs import run
from tests.loading.shop import example, to_list


def preprocessing_fn(inputs):
    items = tfs.vocabulary(inputs["seen"], name="items")
    # The label is looked up first, in the same table, after a check that reads `seen` too.
    label = tfs.apply_vocabulary(tfs.boolean_mask(inputs["seen"], inputs["bought"]), items)
    tf.debugging.assert_non_negative(inputs["age"].values, "an age is negative")
    tf.debugging.assert_positive(
        tf.size(inputs["bought"].values) + 1 - tf.size(inputs["seen"].values)
    )
    ages = tfs.fill_missing(inputs["age"], 0)
    return {
        "label": label,
        "ids": tfs.to_dense(tfs.apply_vocabulary(inputs["seen"], items), 2),
        "months": tf.map_fn(lambda age: tf.cond(age > 1, lambda: age * 12, lambda: age), ages),
    }


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    table = {"seen": [["a", "b", "a"], []], "bought": [[0, 1, 0], []], "age": [3, None]}
    return run(tmp_path_factory.mktemp("pruning"), table, preprocessing_fn)


def test_the_checks_of_a_label_do_not_run_without_it(output, tmp_path):
    transform = tfs.load_transform(output, label="label")
    assert to_list(transform({"seen": ["b", "a"]})["ids"]) == [[3, 2]]
    inputs = {"ids": keras.Input([2], dtype="int64"), "months": keras.Input([], dtype="int64")}
    model = keras.Model(inputs, inputs["ids"] + inputs["months"][:, None])
    tfs.load_transform(output).export(model, tmp_path)
    served = tf.saved_model.load(tmp_path).serve_examples([example(seen=["b", "a"], age=[2])])
    np.testing.assert_equal(served.numpy(), [[27, 26]])
    with pytest.raises(tfs.Error, match=r"tfs\.boolean_mask"):
        tfs.load_transform(output)({"seen": ["b"], "bought": [1, 1]})


def test_the_functions_own_assertion_runs_when_its_inputs_are_read(output):
    with pytest.raises(tfs.Error, match="an age is negative"):
        tfs.load_transform(output, label="label")({"age": -1})
    assert to_list(tfs.load_transform(output, features="ids")({"age": -1})["ids"]) == [[0, 0]]


def test_a_required_fold_is_used_if_given_and_never_needed(tmp_path):
    def encode(inputs):
        options = {"fold": inputs["id"], "smoothing": 0.0}
        return {"rate": tfs.target_encode(inputs["item"], inputs["clicked"], **options)}

    rows = [{"id": id, "item": "a", "clicked": int(id < 10)} for id in range(40)]
    types = {"id": pa.int64(), "item": pa.string(), "clicked": pa.int64()}
    schema = pa.schema(pa.field(name, type, nullable=False) for name, type in types.items())
    output = run(tmp_path, pa.Table.from_pylist(rows, schema), encode)
    (written,) = tfs.load_dataset(output, batch_size=40)
    transform = tfs.load_transform(output, features="rate")
    assert to_list(transform(rows)["rate"]) == to_list(written["rate"]) != [0.25] * 40
    for request in ({"item": "a"}, {"item": tf.constant(["a"])}, [example(item=["a"])]):
        assert to_list(transform(request)["rate"]) == [0.25]

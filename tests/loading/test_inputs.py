"""Tensors and examples are read by the rules that the job read its table by."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.job.jobs import run
from tests.loading.shop import example, to_list, to_rows

ragged = tf.ragged.constant
EPOCH = 1_700_000_001


def test_a_fill_applies_to_requests_as_it_did_to_tfrecords(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "in.tfrecord")) as writer:
        for record in (example(age=[20], n=[1]), example(n=[2])):
            writer.write(record)
    tfs.run(tmp_path / "in.tfrecord", tmp_path / "out", fill={"age": 35})
    transform = tfs.load_transform(tmp_path / "out", features="age")
    for request in ([example(age=[20]), b""], {"age": ragged([[20], []])}, [{"age": 20}, {}]):
        assert to_list(transform(request)["age"]) == [[20], [35]]


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    def preprocessing_fn(inputs):
        names = ("price", "size", "events.kind", "events.n", "events.at")
        return {"late": tfs.subtract(inputs["end"], EPOCH), **{n: inputs[n] for n in names}}

    table = {
        "end": [EPOCH + 30.0],
        "price": [2.5],
        "size": np.array([1e9], np.float32),
        "events": [[{"kind": "view", "n": 1, "at": 5}]],
    }
    return run(tmp_path_factory.mktemp("inputs"), table, preprocessing_fn, fill={"events.n": -1})


@pytest.fixture(scope="module")
def transform(output):
    return tfs.load_transform(output)


def test_a_float64_column_is_exact_in_every_form(transform):
    examples = [example(end=[EPOCH + 30]), b"", example(end=[f"{EPOCH}.5"]), example(end=[1.0])]
    assert to_list(transform(examples)["late"]) == [[30], [], [0.5], [-1_700_000_000]]
    for values in (np.array([EPOCH + 30]), np.array([EPOCH + 30.0])):
        assert to_list(transform({"end": values})["late"]) == [[30]]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ([example(end=[EPOCH + 30.0])], "`end` .* float32 may have rounded. Send it as"),
        ({"end": tf.constant([EPOCH + 30.0])}, "`end` .* float32 may have rounded"),
        ({"end": np.array([2**53 + 1])}, "float64 would round"),
        ({"price": np.array([2**24 + 1])}, "16777217, which float32 would round"),
        ({"price": np.array([2.0**24 + 1])}, "float32 would round"),
        ([example(price=[2.0**24 + 1])], "`price` .* float32 may have rounded"),
        ({"price": 2.0**24 + 1}, "price"),
        ({"size": np.array([1e39])}, "too large for float32"),
        ({"price": np.ma.array([1.0, 2.0], mask=[0, 1])}, "masked"),
    ],
)
def test_a_value_is_never_carried_as_a_rounded_float(transform, request_, message):
    with pytest.raises(tfs.Error, match=message):
        transform(request_)


def test_a_column_that_was_float32_in_the_table_still_rounds(transform):
    assert to_list(transform({"size": np.array([2**24 + 1])})["size"]) == [[2**24]]


def test_a_field_that_an_example_omits_is_null_in_each_record(transform):
    served = to_rows(transform([example(**{"events.at": [7, 8]}), b""]))
    assert served == to_rows(transform([{"events": [{"at": 7}, {"at": 8}]}, {}]))
    assert (served[0]["events.kind"], served[0]["events.n"]) == ([b"", b""], [-1, -1])


@pytest.mark.parametrize(
    "request_",
    [
        [b"", example(**{"events.at": [7], "events.kind": ["a", "b"]})],
        [b"", example(**{"events.kind": ["a", "b"]})],
        {"events.at": ragged([[], [7]]), "events.kind": ragged([[], ["a", "b"]])},
    ],
)
def test_the_fields_of_a_list_of_records_must_be_parallel(transform, request_):
    with pytest.raises(tfs.Error, match=r"row 2, the input `events.at` has . values, but .* has 2"):
        transform(request_)


def test_a_history_is_cut_as_it_was_for_the_fit_in_every_form(tmp_path):
    def preprocessing_fn(inputs):
        return {"n": tfs.lengths(inputs["item"]), "first": tfs.get(inputs["ts"], 0, -1)}

    table = {"user": [1, 1, 1, 1], "item": list("abcd"), "ts": [1, 2, 3, 4]}
    steps = {"group_by": "user", "order_by": "ts", "next": "last", "history": 2}
    output = run(tmp_path, table, preprocessing_fn, **steps)
    transform, history = tfs.load_transform(output), {"item": list("abc"), "ts": [1, 2, 3]}
    tensors = {"item": ragged([history["item"]]), "ts": ragged([history["ts"]], tf.int64)}
    assert to_rows(*tfs.load_dataset(output, batch_size=1)) == [{"n": 2, "first": 2}]
    for request in (history, tensors, [example(**history)]):
        assert to_rows(transform(request)) == [{"n": 2, "first": 2}]
    with pytest.raises(tfs.Error, match="`ts` has 2 values, but `item` has 3"):
        transform(history | {"ts": [2, 3]})

    assert to_rows(transform(pd.DataFrame([history]))) == [{"n": 2, "first": 2}]
    arrays = {name: np.array(values) for name, values in history.items()}
    for events in (pd.DataFrame(history), arrays, {n: x.values for n, x in tensors.items()}):
        with pytest.raises(tfs.Error, match="has one event in each row"):
            transform(events)

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.loading.shop import ROWS, example, to_list, to_rows

ragged = tf.ragged.constant
GAPPED = tf.SparseTensor([[0, 1]], ["a"], [1, 2])


@pytest.fixture(scope="module")
def written(shop):
    return to_rows(*tfs.load_dataset(shop, batch_size=2))


def test_every_row_is_served_as_it_was_written(transform, written):
    assert to_rows(transform(ROWS)) == written
    assert to_rows(*map(transform, ROWS)) == written
    assert to_rows(transform([])) == []


@pytest.mark.parametrize("lists", ["sparse", "dense"])
def test_lists_come_as_in_training(shop, lists):
    batches = tfs.load_dataset(shop, batch_size=5, lists=lists)
    assert to_rows(tfs.load_transform(shop, lists=lists)(ROWS)) == to_rows(*batches)


def tensors():
    return {
        "id": np.arange(5, dtype=np.int32),
        "items": ragged([row.get("items", []) for row in ROWS]).to_sparse(),
        "price": ragged([[2], [0], [], [8], []], tf.float64),
        "stock": ragged([[0], [], [3], [], []], row_splits_dtype=tf.int32),
        "visits.pages": ragged([[[1, 2], []], [], [[1, 2]], [], []]),
        "visits.day": ragged([[2, 4], [], [2], [], []]),
        "bought": ragged([[True], [False], [True], [False], [False]]).to_sparse(),
    }


def test_tensors_of_any_kind_eagerly_and_traced(transform, written):
    assert to_rows(transform(tensors())) == written
    assert to_rows(tf.function(transform)(tensors())) == written


def test_a_transform_first_called_inside_a_tf_function_works_outside_it_too(shop, written):
    transform = tfs.load_transform(shop)
    assert to_rows(tf.function(lambda: transform(ROWS))()) == to_rows(transform(ROWS)) == written


def test_serialized_examples(transform, written):
    nested = {
        "visits.pages$ragged_values": [1, 2],
        "visits.pages$row_lengths_1": [2, 0],
        "visits.day": [2, 4],
    }
    serialized = [
        example(id=[0], items=["a", "b", "a"], price=[2.0], stock=[0], bought=[1], **nested),
        example(id=[4], items=[], bought=[0]),
    ]
    assert to_rows(transform(serialized)) == [written[0], written[4]]
    assert to_rows(transform(tf.constant(serialized))) == [written[0], written[4]]


def test_dataframes_and_arrow_tables(transform, written):
    frame = pd.DataFrame(ROWS).set_axis([9, 7, 5, 3, 4])
    assert frame["price"].isna().any()
    table = pa.Table.from_pandas(frame, preserve_index=False)
    for request in (frame, table, pl.from_arrow(table), frame.to_dict("records")):
        assert to_rows(transform(request)) == written
    assert to_list(transform(frame[["items"]])["ids"]) == [row["ids"] for row in written]


def test_plain_columns_and_a_row_are_told_apart(transform):
    assert transform({"items": [["a"], [], ["b"]]})["ids"].to_list() == [[2], [], [3]]
    assert transform({"items": ["a", "b"]})["ids"].to_list() == [[2, 3]]


def test_an_unseen_token_an_overlong_list_and_an_empty_request(transform):
    served = transform([{"items": ["zz", "a"]}, {"items": ["b"] * 5000 + ["zz", "c"]}, {}])
    assert to_list(served["last"]) == [[1, 2], [1, 4], [0, 0]]
    for request in ([{}], [b""]):
        (row,) = to_rows(transform(request))
        assert (row["last"], row["price"], row["stock"], row["hot"]) == ([0, 0], -1, [7], [])


@pytest.mark.parametrize(
    "request_", [{"id": 0}, [example(id=[0])], {"id": tf.constant([0])}], ids=type
)
def test_an_absent_label_gives_no_label_rather_than_a_made_up_one(transform, request_):
    served = transform(request_)
    assert "label" not in served
    assert to_list(served["id"]) == [0]


def test_once_the_label_is_named_every_other_input_is_needed(shop):
    transform = tfs.load_transform(shop, label="label", ignore="trace")
    assert "label" not in transform([{"id": 0, "bought": 1, "trace": "x"}])
    assert "label" not in transform([example(id=[0], trace=["x"])])
    with pytest.raises(tfs.Error, match=r"lacks inputs .*: id"):
        transform([{"items": ["a"]}])
    with pytest.raises(tfs.Error, match=r"lacks inputs .*: items"):
        transform({name: x for name, x in tensors().items() if name != "items"})
    with pytest.raises(tfs.Error, match="row 1, the input `id` needs 1 value"):
        transform([example(items=["a"])])


def test_a_spare_key_passes_when_it_can_stand_for_nothing(transform, written):
    assert to_rows(transform({**ROWS[0], "trace": "x"})) == written[:1]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ([ROWS[0], {"id": 1, "Items": ["a"]}], "row 2, the key 'Items' .* 'items' is absent"),
        ({"visits": [{"page": [1], "day": "1970-01-01"}]}, "'visits.page' .* 'visits.pages'"),
        ({"item": ragged([["a"]])}, "'item' is unknown, and the input 'items'"),
        ([b"", example(item=["a"])], "example 2, the key `item` is unknown"),
        ([example(id=[1], bought=[1], item=["a"])], "example 1, the key `item` is unknown"),
        (pd.DataFrame({"item": [["a"]]}), "the table, the key 'item' is unknown"),
        (pa.table({"visits": [[{"page": [1]}]]}), "the table, the key 'visits.page' is unknown"),
        (pd.Series({"id": 1, "items": ["a"]}), "takes a list of dicts"),
        ({"items": "abc"}, "is not a list"),
        ({"id": 1.7}, "1.7"),
        ([{"id": 1}, {}], "row 2.*REQUIRED"),
        ({"items": GAPPED}, "not left-aligned"),
        ({"items": ragged([[1]])}, "holds int32 values, but .* string"),
        ({"id": tf.constant([1.7])}, "holds float32 values, but .* int64"),
        ({"price": np.array([1e39])}, "too large for float32"),
        ({"price": ragged([[], [1.0, 2.0]])}, "row 2, the input `price` has several values"),
        ({"id": ragged([[], [1, 2]])}, "row 1, the input `id` needs 1 value"),
        (
            {"id": tf.constant([1, 2]), "items": ragged([["a"]])},
            "`items` has 1 rows, but `id` has 2",
        ),
        ({"visits.pages": ragged([[1]])}, "rank 2, but the transform takes rank 3"),
        ({"items": ragged([["a"]]), "id": [1]}, "among tensors"),
        ({"items": [["a"]], "id": [1, 2]}, "different lengths"),
        ([example(price=["cheap"])], "price"),
        ([b"\xff\xff"], "refused the request"),
        ([example(**{"visits.pages$ragged_values": [1]})], "do not add up"),
        ("items", "takes a list of dicts"),
        ([["a"]], "item 1 is a list"),
    ],
)
def test_a_wrong_request_is_refused(transform, request_, message):
    with pytest.raises(tfs.Error, match=message):
        transform(request_)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"items": GAPPED}, "not left-aligned"),
        ({"price": np.array([1e39])}, "too large"),
        ({"price": ragged([[1.0, 2.0]])}, "several values"),
        ({"id": ragged([[], [1, 2]])}, "needs 1 value"),
        ({"id": tf.constant([1, 2]), "price": tf.constant([1.0])}, "has 1 rows"),
    ],
)
def test_the_checks_survive_in_a_graph(transform, request_, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.function(transform)(request_)

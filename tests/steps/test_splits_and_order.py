"""--split-by, --split-input, shares after the steps, and --shuffle."""

import datetime

import numpy as np
import pyarrow as pa
import pytest

import tft_sparse as tfs
from tests.steps.stepping import BY_USER, EVENTS, in_files, stepped
from tft_sparse.tables.memory import MemoryTable

HALVES = "train=1,eval=1"
LOG = pa.table({"user": np.arange(400) % 40, "ts": np.arange(400)})


def items(result):
    return {split: [row["item"][-1] for row in rows] for split, rows in result.splits.items()}


def test_a_plain_column_names_the_split_and_need_not_be_a_feature():
    rows = [{"item": "a", "my split": "eval"}, {"item": "b", "my split": "train"}]
    result = stepped(rows, split="train,eval", split_by="my split", columns="item")
    assert result.splits == {"train": [{"item": ["b"]}], "eval": [{"item": ["a"]}]}


def test_the_expression_sees_the_labels_own_type_and_the_events_left():
    events = [{**event, "ts": datetime.datetime(2024, 1, event["ts"])} for event in EVENTS]
    options = {"next": "all", "history": 1, "split": ["train", "eval"], **BY_USER}
    for last in ("next.ts >= '2024-01-03'", "events_left = 0"):
        by = f"if({last}, 'eval', 'train')"
        result = stepped(events, split_by=by, columns="user,item", **options)
        assert items(result) == {"train": ["a"], "eval": ["b"]}
        assert list(result.input_schema["features"]) == ["user", "item", "next.item"]


def test_any_other_value_is_a_bad_row():
    options = {"split": "a,b", "split_by": "nullif(item, 'd')"}
    with pytest.raises(tfs.Error, match="row 2: --split-by gives 'c', but the splits are a, b"):
        stepped(EVENTS, **options)
    result = stepped(EVENTS, max_bad_rows=2, **options)
    assert items(result) == {"a": ["a"], "b": ["b"]}
    assert "gives NULL" in result.rejected[1].reason


def test_a_groups_examples_land_where_its_key_would():
    def users(**options):
        result = stepped(LOG, split=HALVES, **options)
        return {split: {row["user"][0] for row in rows} for split, rows in result.splits.items()}

    by_key = users(split_key="user")
    assert all(by_key.values())
    assert users(next="all", history=2, **BY_USER) == by_key
    unnamed = stepped(LOG, split=HALVES, columns="ts", **BY_USER)
    assert {times[0] for times in unnamed.column("ts", "eval")} == by_key["eval"]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_source_rows_examples_land_in_one_split(shuffle):
    rows = [{"item": [f"{n}:{at}" for at in range(4)], "note": None, "on": True} for n in range(40)]
    result = stepped(rows, split=HALVES, next="all", history=1, events="item", shuffle=shuffle)
    train, held_out = ({item.split(":")[0] for item in some} for some in items(result).values())
    assert (len(train) + len(held_out), bool(train and held_out)) == (40, True)


def test_a_splits_own_input_takes_the_same_steps_and_types(tmp_path):
    (path := tmp_path / "later.csv").write_text("item,ts,user\n07,2,7\n8,1,7\n")
    result = stepped(EVENTS, split_input={"eval": path}, next="last", **BY_USER)
    assert result.splits["eval"] == [
        {"user": ["7"], "item": ["8"], "ts": [1], "next.item": ["07"], "next.ts": [2]}
    ]
    assert (len(result.splits["train"]), result.counts["rows_read"]) == (2, 6)


def test_a_splits_own_input_goes_with_the_main_inputs_splits():
    by = "if(ts < 3, 'train', 'eval')"
    result = stepped(EVENTS, split="train,eval", split_by=by, split_input={"test": EVENTS[:1]})
    assert items(result) == {"train": ["a", "b"], "eval": ["c", "d"], "test": ["a"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split_by": "item"}, "needs the splits' names"),
        ({"split": "a=1,b=1", "split_by": "item"}, "Give only the names: --split a,b"),
        ({"split": "a,b"}, "Names alone go with --split-by"),
        ({"split": "a,b", "split_by": "itm"}, '--split-by: .*"itm"'),
        ({"split": "a,b", "split_by": "if(events_left, 'a', 'b')"}, "events_left"),
        ({"split_input": {"train": EVENTS}}, "'train' twice"),
        ({"split_input": {"eval": [{"user": "u", "ts": 1}]}}, "split 'eval'.*no column 'item'"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(tfs.Error, match=message):
        stepped(EVENTS, **options)


def test_a_seed_repeats_a_random_order_across_all_parts(tmp_path, small_pieces):
    # Equal rows must be spread out too, so the order cannot come from their values.
    table = pa.table({"n": np.arange(2000), "half": np.arange(2000) // 1000})
    folder = in_files(tmp_path / "in", table, 4)
    first, again, other = (stepped(folder, shuffle=True, seed=seed) for seed in (1, 1, 2))
    order = np.ravel(first.column("n"))
    assert first.rows == again.rows != other.rows
    assert sorted(order) == list(range(2000))
    assert abs(np.corrcoef(order, np.arange(2000))[0, 1]) < 0.1
    halves = np.ravel(stepped(folder, shuffle=True, reads=["half"]).column("half"))
    assert 0.4 < np.mean(np.diff(halves) != 0) < 0.6


@pytest.mark.parametrize("options", [{"shuffle": True}, {"next": "last", **BY_USER}])
def test_every_run_agrees_on_a_table_with_no_order_of_its_own(monkeypatch, options):
    monkeypatch.setattr(MemoryTable, "ordered", False)
    rows = [{"user": n % 3, "ts": n % 2, "item": n} for n in range(30)]
    assert stepped(rows, **options).rows == stepped(rows[::-1], **options).rows
    with pytest.raises(tfs.Error, match="needs --order-by"):
        stepped(rows, group_by="user")

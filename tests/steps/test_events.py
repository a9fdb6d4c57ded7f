"""--group-by, --order-by, --next, --events and --history."""

import datetime

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.steps.stepping import BY_USER, EVENTS, stepped
from tft_sparse.tables.steps import grouping, ordering

SESSIONS = [
    {"id": 1, "events": [{"type": "view", "n": 1}, {"type": None, "n": 2}], "tags": ["x"]},
    {"id": 2, "events": [], "tags": []},
    {"id": 3, "events": [{"type": "buy", "n": 3}], "tags": ["y", "z"]},
]


def test_a_group_is_one_row_of_parallel_lists():
    assert stepped(EVENTS, **BY_USER).rows == [
        {"user": ["u1"], "item": ["a", "b", "c"], "ts": [1, 2, 3]},
        {"user": ["u2"], "item": ["d"], "ts": [5]},
    ]


def test_each_event_but_the_first_is_a_label():
    assert stepped(EVENTS, next="all", history=9, **BY_USER).rows == [
        {"user": ["u1"], "item": ["a"], "ts": [1], "next.item": ["b"], "next.ts": [2]},
        {"user": ["u1"], "item": ["a", "b"], "ts": [1, 2], "next.item": ["c"], "next.ts": [3]},
    ]


def test_a_list_of_records_is_cut_whole_and_other_lists_stay():
    result = stepped(SESSIONS, next="last", events="events.type")
    assert [list(row.values()) for row in result.rows] == [
        [[1], ["view"], [1], ["x"], [], [2]],
        [[3], [], [], ["y", "z"], ["buy"], [3]],
    ]
    assert list(result.rows[0])[-2:] == ["next.events.type", "next.events.n"]
    assert (result.counts["rows_read"], result.counts["examples"]) == (3, 2)


def test_lists_of_unequal_length_are_a_bad_row_even_if_one_is_not_read():
    options = {"next": "last", "events": "events,tags", "reads": ["next.events.n"]}
    with pytest.raises(tfs.Error, match=r"row 1, column 'tags': its length is 1, but .* is 2"):
        stepped(SESSIONS, **options)
    rows = [*SESSIONS, {"id": 4, "events": [{"n": 9}], "tags": ["w"]}]
    result = stepped(rows, max_bad_rows=2, **options)
    assert (result.column("next.events.n"), [row.row for row in result.rejected]) == ([[9]], [1, 3])


def test_a_key_may_be_a_field_of_a_record():
    rows = [{"who": {"id": n % 2, "city": f"c{n}"}, "n": n} for n in range(3)]
    first = stepped(rows, group_by="who.id", next="last").rows[0]
    assert first == {"who.id": [0], "who.city": ["c0"], "n": [0]} | {
        "next.who.city": ["c2"],
        "next.n": [2],
    }


def test_examples_of_a_tfrecord_file_group_by_their_one_value(tmp_path):
    with tf.io.TFRecordWriter(path := str(tmp_path / "in.tfrecord")) as writer:
        for user, ts in [(1, 9), (2, 5), (1, 7)]:
            row = {"user": user, "ts": ts}
            features = {name: {"int64_list": {"value": [n]}} for name, n in row.items()}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    assert stepped(path, **BY_USER).rows[0] == {"user": [1], "ts": [[7], [9]]}


def test_a_scalar_of_a_tfmd_schema_becomes_a_plain_list(tmp_path):
    scalar = 'feature {{ name: "{}" type: {} presence {{ min_fraction: 1 }} shape {{}} }}'.format
    (schema := tmp_path / "schema.pbtxt").write_text(
        scalar("user", "BYTES") + scalar("item", "BYTES") + scalar("ts", "INT")
    )
    rows = [*EVENTS, {"user": "u1", "ts": 9}, {"user": "u1", "item": ["x", "y"], "ts": 9}]
    fit = stepped(rows, schema=schema, max_bad_rows=2, next="last", **BY_USER)
    assert fit.rows == stepped(EVENTS, next="last", **BY_USER).rows
    assert [row.row for row in fit.rejected] == [5, 6]
    assert stepped(EVENTS, earlier=fit, next="last", **BY_USER).rows == fit.rows


@pytest.mark.parametrize(
    "times",
    [
        pa.array([3, 1, 2], pa.timestamp("ns", "UTC")),
        pa.array([1234567.003, 1234567.001, 1234567.002]),
        pa.array([datetime.date(2024, 1, day) for day in (30, 4, 10)]),
        pa.array(["2024-10-01", "2024-01-31", "2024-02-01"]),
        pa.array(
            ["2024-10-27 02:10:00+01:00", "2024-10-27 02:20:00+02:00", "2024-10-27 00:30:00Z"]
        ),
        pa.array(["2024-01-01T00:00:01Z", "2024-01-01T00:00:00Z", "2024-01-01T00:00:00.5Z"]),
    ],
    ids=["nanoseconds", "beyond float32", "dates", "text", "offsets", "fractions"],
)
def test_events_are_ordered_by_their_exact_times(times):
    table = pa.table({"user": [1, 1, 1], "ts": times, "item": ["c", "a", "b"]})
    assert stepped(table, **BY_USER).column("item") == [["a", "b", "c"]]


def test_a_fill_gives_a_missing_time_its_place():
    times = pa.array([2 * 10**9, None, 0], pa.timestamp("ns"))
    table = pa.table({"user": [1, 1, 1], "ts": times})
    assert stepped(table, fill={"ts": 10**6}, **BY_USER).column("ts") == [[0, 10**6, 2 * 10**6]]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["9", "10"], "--type ts=int64"),
        *(
            ([date], "does not sort by time")
            for date in ("03/12/2023", "2024-1-31", "3 Dec 2023", "May 3, 2023", "Wed, 3 May 2023")
        ),
    ],
)
def test_text_that_would_sort_wrongly_is_refused(times, message):
    with pytest.raises(tfs.Error, match=message):
        stepped([{"user": 1, "ts": time} for time in times], **BY_USER)


@pytest.mark.parametrize("key", [None, float("nan")])
def test_a_null_key_is_a_bad_row_that_takes_no_other_with_it(key):
    table = pa.table({"user": [1.0, key, 1.0], "ts": [1, 2, 3]})
    with pytest.raises(tfs.Error, match=r"row 2, column 'user': --group-by .* --fill user=VALUE"):
        stepped(table, **BY_USER)
    result = stepped(table, max_bad_rows=1, **BY_USER)
    assert (result.column("ts"), [row.row for row in result.rejected]) == ([[1, 3]], [2])


def test_a_null_integer_matters_only_in_a_column_that_is_read():
    rows = [{**event, "stars": None if event["ts"] == 2 else 5} for event in EVENTS]
    assert stepped(rows, reads=["item"], **BY_USER).column("item")[0] == ["a", "b", "c"]
    assert stepped(rows, fill_int_lists=0, **BY_USER).column("stars")[0] == [5, 0, 5]
    labels = stepped(rows, reads=["next.stars"], next="all", history=1, **BY_USER)
    assert labels.column("next.stars") == [[], [5]]
    with pytest.raises(tfs.Error, match=r"row 4, column 'stars'.*--fill stars=VALUE"):
        stepped(rows, **BY_USER)


def test_a_huge_group_is_refused_by_name_unless_its_history_is_bounded(monkeypatch, small_pieces):
    monkeypatch.setattr(grouping, "MOST_EVENTS", 300)
    table = pa.table({"user": ["bot"] * 1000 + ["u"], "ts": np.arange(1001)[::-1]})
    for options in ({}, {"next": "all", "history": 2}):
        with pytest.raises(tfs.Error, match="group with user = 'bot' has more than 300 events"):
            stepped(table, **options, **BY_USER)
    rows = stepped(table, next="last", history=2, **BY_USER).rows
    assert {"user": ["bot"], "ts": [998, 999], "next.ts": [1000]} in rows


def test_column_names_stay_text(monkeypatch):
    monkeypatch.setattr(ordering, "_HELD_BYTES", 0)
    key, time = 'a"; DROP TABLE piled; --', "position"
    rows = [{key: 1, time: 2, "K0": "y", "k0": "b"}, {key: 1, time: 1, "K0": "x", "k0": "a"}]
    result = stepped(rows, group_by=[key], order_by=[time], shuffle=True)
    assert result.rows == [{key: [1], time: [1, 2], "K0": ["x", "y"], "k0": ["a", "b"]}]


@pytest.mark.parametrize("held_bytes", [0, 1 << 20], ids=["by DuckDB", "in memory"])
def test_every_type_survives_the_sort(monkeypatch, held_bytes):
    monkeypatch.setattr(ordering, "_HELD_BYTES", held_bytes)
    columns = {
        "bool": [True, None],
        "bytes": [b"\xff\x00", b""],
        "double": [float("-inf"), 2.0**40 + 1],
        "time": [datetime.time(1, 2, 3), None],
        "duration": [datetime.timedelta(days=40), None],
        "nothing": [None, None],
        "empty": [[], None],
        "deep": [[[1.5], [], None], [[None]]],
        "record": [{"a": 1, "b": {"c": "x"}}, None],
        "cases": [{"a": 1, "A": 2}, {"a": 3, "A": 4}],
        "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())),
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
    }
    table = pa.table(columns)
    shuffled, plain = stepped(table, shuffle=True).rows, stepped(table).rows
    assert shuffled in (plain, plain[::-1])


def test_no_rows_give_no_groups():
    result = stepped(EVENTS, where="false", next="last", shuffle=True, **BY_USER)
    assert (result.rows, result.counts["groups"], result.counts["rows_filtered"]) == ([], 0, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_by": "usr"}, "--group-by: the input has no column 'usr'. Did you mean 'user'"),
        ({"group_by": "user", "order_by": "tags"}, "'tags' is a list"),
        ({"order_by": "ts"}, "needs --group-by"),
        ({"group_by": "user", "next": "all"}, "--history 50"),
        ({"group_by": "user", "next": "first"}, "one of last, all"),
        ({"next": "last"}, "needs lists of events"),
        ({"events": "tags"}, "needs --next or --history"),
        ({"events": "ts", "history": 1}, "'ts' is not one"),
        ({"events": "tag", "history": 1}, "Did you mean 'tags'"),
        ({"group_by": "user", "next": "last"}, "makes the column 'next', but the input has one"),
        ({"group_by": "user", "next": "last", "columns": "user"}, "no events"),
        ({"seed": 1}, "needs --shuffle"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(tfs.Error, match=message):
        stepped([{"user": 1, "ts": 1, "tags": ["a"], "next": 2}], **options)

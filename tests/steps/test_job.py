"""The steps in the whole job, on the command line and at serving."""

import json

import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.job.jobs import rows_of
from tests.steps.cases import cases, in_one_order
from tests.steps.stepping import BY_USER, EVENTS, stepped
from tests.support import lists
from tft_sparse import cli
from tft_sparse.engines.beam.engine import BeamEngine


def test_the_job_writes_and_accounts_for_every_row(tmp_path):
    (case,) = cases(1)
    manifest = tfs.run(case.table, tmp_path / "out", **case.options)
    for split, rows in case.splits.items():
        assert in_one_order(rows_of(tmp_path / "out", split)) == in_one_order(rows)
    assert {name: getattr(manifest, name) for name in case.counts} == case.counts
    rejected = [line for path in tmp_path.glob("out/rejected/*") for line in path.open()]
    assert len(rejected) == manifest.rows_rejected + manifest.examples_rejected > 0
    assert manifest.split_rule["by"] == case.options["split_by"]
    assert (manifest.steps["group_by"], manifest.steps["history"]) == (["user"], 3)
    assert not list(tmp_path.rglob("*.arrows"))


def test_a_request_with_its_whole_history_gets_the_written_features(tmp_path):
    def function(x):
        return {
            "ids": tfs.compute_and_apply_vocabulary(x["item"], name="items"),
            "ages": tfs.subtract(tfs.reduce_max(x["ts"]), x["ts"]),
            "label": tfs.fill_missing(x["next.ts"], 0),
        }

    log = [{"user": "u", "item": f"i{ts % 4}", "ts": ts * ts} for ts in range(7)]
    tfs.run(log[::-1], tmp_path, function, next="all", history=3, **BY_USER)
    written = rows_of(tmp_path)
    assert [row["label"] for row in written] == [event["ts"] for event in log[1:]]
    requests = [
        {name: [event[name] for event in log[:end]] for name in ("item", "ts")}
        for end in range(1, 7)
    ]
    tensors = {
        name: tf.ragged.constant([request[name] for request in requests], dtype)
        for name, dtype in (("item", tf.string), ("ts", tf.int64))
    }
    transform = tfs.load_transform(tmp_path, label="label")
    for served in (transform(requests), transform(tensors)):
        for name in ("ids", "ages"):
            assert lists(served[name]) == [row[name] for row in written]


def test_transform_repeats_the_steps_and_the_splits(tmp_path):
    log = [{"user": n % 20, "ts": n, "item": f"i{n % 7}"} for n in range(60)]
    options = {"next": "last", "split": "train=1,eval=1", **BY_USER}
    first = tfs.run(log, tmp_path / "a", **options)
    tfs.run(log[::-1], tmp_path / "b", transform=tmp_path / "a", **options)
    assert rows_of(tmp_path / "a", "eval") == rows_of(tmp_path / "b", "eval")
    assert (first.split_rule["key"], first.split_rule["shares"]["eval"]) == (["user"], 1)


def test_analyzers_do_not_see_a_splits_own_input():
    def function(x):
        return {"id": tfs.compute_and_apply_vocabulary(x["item"], name="items")}

    rows = tfs.testing.transform(function, [{"item": "a"}], split_input={"eval": [{"item": "b"}]})
    assert rows == [{"id": [2]}, {"id": [1]}]


def test_a_split_that_gets_no_rows_is_an_error(tmp_path):
    with pytest.raises(tfs.Error, match="'eval' gets none"):
        tfs.run(EVENTS, tmp_path / "out", split="train,eval", split_by="'train'")
    assert not (tmp_path / "out").exists()


def test_head_and_schema_show_the_steps_effect(tmp_path, capsys):
    (path := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, EVENTS)))
    steps = ["--group-by=user", "--order-by=ts", "--next=last", "--columns=user,item"]
    splits = ["--split=train,eval", "--split-by=if(next.ts < 4, 'train', 'eval')"]
    assert cli.main(["head", str(path), *steps, *splits]) == 0
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == [
        {"user": "u1", "item": ["a", "b"], "next.item": "c", "$split": "train"},
        {"user": "u2", "item": [], "next.item": "d", "$split": "eval"},
    ]
    assert cli.main(["schema", str(path), *steps]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    assert [(line[0], line[-1]) for line in lines] == [
        ("item", "ARRAY<STRING>"),
        ("next.item", "STRING"),
    ]


def test_amazon_games(public_data):
    reading = {"format": "csv", "separator": " ", "column_names": "user,item", "reads": ["user"]}
    path = public_data / "amazon_games" / "Video.txt.gz"
    counts = stepped(path, group_by="user", next="all", history=50, **reading).counts
    assert (counts["rows_read"], counts["groups"], counts["examples"]) == (287_107, 31_013, 256_094)


def test_the_steps_go_through_beams_own_shuffle(tmp_path, monkeypatch):
    monkeypatch.setattr(BeamEngine, "for_whole_tables", lambda engine: engine)
    (case,) = cases(1)
    manifest = tfs.run(case.table, tmp_path, **case.options)
    assert {name: getattr(manifest, name) for name in case.counts} == case.counts
    assert rows_of(tmp_path, "train") == stepped(case.table, **case.options).splits["train"]

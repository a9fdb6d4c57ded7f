"""Splits, shards, rejected rows and reused transforms."""

import json
import math
import os

import numpy as np
import pyarrow as pa
import pytest
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import rows_of, run, write_parquet
from tft_sparse.options import as_keywords
from tft_sparse.output.verify import verify

ROWS = 4000
TABLE = pa.table({"row": range(ROWS), "user": [f"u{row % 1000}" for row in range(ROWS)]})
SHARES = {"train": 70, "eval": 20, "test": 10}


def function(x):
    return {**x, "id": tfs.compute_and_apply_vocabulary(x["user"], name="users")}


def numbers(output, split):
    return [row["row"][0] for row in rows_of(output, split)]


@pytest.fixture(scope="module")
def by_user(tmp_path_factory):
    folder = tmp_path_factory.mktemp("splits")
    return run(folder, TABLE, function, split=SHARES, split_key="user", compression="gzip")


def test_shares_are_within_sampling_error_and_no_key_is_in_two_splits(by_user):
    users = {split: {row["user"][0] for row in rows_of(by_user, split)} for split in SHARES}
    assert sum(map(len, users.values())) == 1000
    assert sorted(n for split in SHARES for n in numbers(by_user, split)) == list(range(ROWS))
    for split, percent in SHARES.items():
        share = percent / 100
        assert abs(len(users[split]) - 1000 * share) < 3 * math.sqrt(1000 * share * (1 - share))


def test_analyzers_see_the_first_split_alone(by_user):
    assert {row["id"][0] for row in rows_of(by_user, "eval")} == {1}
    assert min(row["id"][0] for row in rows_of(by_user, "train")) == 2


def test_gzip_shards_are_compressed_and_whole(by_user):
    (shard,) = verify(str(by_user)).splits["eval"]
    assert shard.path.endswith(".tfrecord.gz")
    assert (by_user / shard.path).read_bytes()[:2] == b"\x1f\x8b"


def test_splits_of_whole_rows_do_not_depend_on_the_files(tmp_path):
    first = run(tmp_path, TABLE, split="train=80, eval=20")
    (tmp_path / "lines").mkdir()
    reordered = TABLE.select(["user", "row"]).to_pylist()[::-1]
    for start in range(3):
        text = "\n".join(map(json.dumps, reordered[start::3]))
        (tmp_path / "lines" / f"{start}.jsonl").write_text(text)
    tfs.run(tmp_path / "lines", tmp_path / "second", split={"train": 0.8, "eval": 0.2})
    assert numbers(first, "eval") == sorted(numbers(tmp_path / "second", "eval"))
    assert abs(len(numbers(first, "eval")) - 0.2 * ROWS) < 3 * math.sqrt(ROWS * 0.16)


def test_shards_keep_to_their_size_and_the_input_order(tmp_path):
    output = run(tmp_path, TABLE, shard_size=0.02)
    sizes = [shard.bytes for shard in verify(str(output)).shards]
    assert len(sizes) > 5
    assert all(19_900 < size <= 20_000 for size in sizes[:-1])
    assert numbers(output, "data") == list(range(ROWS))


def test_an_empty_table_gives_a_whole_empty_output(tmp_path):
    output = run(tmp_path, TABLE[:0], function, compression="gzip", allow_empty=True)
    assert (rows_of(output), verify(str(output)).rows_read) == ([], 0)
    assert tft.TFTransformOutput(str(output)).vocabulary_by_name("users") == []


def test_a_saved_transform_reads_new_data_as_it_was_fitted(tmp_path):
    def fitted(x):
        return {
            "id": tfs.compute_and_apply_vocabulary(x["zip"], name="zips"),
            "z": tfs.scale_to_z_score(x["price"]),
        }

    earlier = run(tmp_path, {"zip": ["01234", "777", "777"], "price": [1.5, 2.5, None]}, fitted)
    (tmp_path / "new.csv").write_text("zip,price\n777,3\n5,2\n")
    later = tfs.run(tmp_path / "new.csv", tmp_path / "later", transform=earlier)
    assert rows_of(tmp_path / "later") == [{"id": [2], "z": [2]}, {"id": [1], "z": [0]}]
    assert later.input_schema == verify(str(earlier)).input_schema

    (earlier / later.vocabularies["zips"].path).write_text("01234\n777\n")
    with pytest.raises(tfs.Error, match="zips is missing, or has changed"):
        tfs.run(tmp_path / "new.csv", tmp_path / "again", transform=earlier)


def test_rejected_rows_are_saved_counted_and_kept_from_analyzers(tmp_path):
    lines = ['{"t": "a", "n": 1}', '{"t": "bad", "n": "many"}', '{"t": "b", "n": 2}']
    (source := tmp_path / "rows.jsonl").write_text("\n".join(lines))
    fields = [{"name": "t", "type": "STRING"}, {"name": "n", "type": "INTEGER"}]
    (schema := tmp_path / "schema.json").write_text(json.dumps(fields))

    def ids(x):
        return {"id": tfs.compute_and_apply_vocabulary(x["t"], name="t"), "n": x["n"]}

    with pytest.raises(tfs.Error, match=r"rows\.jsonl, row 2, column 'n'"):
        tfs.run(source, tmp_path / "out", ids, schema=schema)
    manifest = tfs.run(source, tmp_path / "out", ids, schema=schema, max_bad_rows=1)
    assert (manifest.rows_read, manifest.rows_written, manifest.rows_rejected) == (3, 2, 1)
    assert tft.TFTransformOutput(str(tmp_path / "out")).vocabulary_by_name("t") == [b"b", b"a"]
    (saved,) = (tmp_path / "out/rejected").iterdir()
    rejected = json.loads(saved.read_text())
    assert (rejected["row"], rejected["column"]) == (2, "n")
    assert "bad" in str(rejected["content"])


def test_many_parts_on_many_threads_give_the_same_records(tmp_path, monkeypatch):
    monkeypatch.setattr("tft_sparse.schema.limits.BATCH_ROWS", 300)
    monkeypatch.setattr("tft_sparse.tables.table._SMALLEST_PART", 1)
    for start in range(0, ROWS, 1000):
        write_parquet(tmp_path / "in", TABLE[start : start + 1000], f"{start}.parquet")
    outputs = {workers: tmp_path / f"out{workers}" for workers in (1, 4, 12)}
    for workers, output in outputs.items():
        tfs.run(tmp_path / "in", output, function, beam_args=[f"--direct_num_workers={workers}"])
    assert len(os.listdir(outputs[4] / "data")) == 4
    assert rows_of(outputs[1]) == rows_of(outputs[4]) == rows_of(outputs[12])
    assert numbers(outputs[12], "data") == list(range(ROWS))


def test_an_input_that_changes_between_the_passes_stops_the_job(tmp_path):
    def rewriting(x):
        write_parquet(tmp_path, TABLE[:5])
        return function(x)

    with pytest.raises(tfs.Error, match="changed"):
        run(tmp_path, TABLE, rewriting)


def test_a_local_run_opens_no_socket(tmp_path, monkeypatch):
    opened = []
    for name in ("socket.socket.connect", "socket.socket.bind", "grpc.server"):
        monkeypatch.setattr(name, lambda *_, name=name, **__: opened.append(name))
    assert len(rows_of(run(tmp_path, TABLE, function, beam_args=["--runner=DirectRunner"]))) == ROWS
    assert opened == []


def test_no_rows_is_an_error_that_leaves_the_earlier_output(tmp_path):
    (source := tmp_path / "rows.csv").write_text("user,n\nu1,1\n")
    earlier = tfs.run(source, tmp_path / "out")
    source.write_text("user,n\n")
    with pytest.raises(tfs.Error, match=r"gives no rows.*allow_empty=True"):
        tfs.run(source, tmp_path / "out", overwrite=True)
    assert verify(tmp_path / "out") == earlier


def test_rejecting_every_row_or_leaving_a_split_empty_is_an_error(tmp_path):
    (schema := tmp_path / "schema.json").write_text('[{"name": "n", "type": "INTEGER"}]')
    options = {"schema": schema, "max_bad_rows": 5, "allow_empty": False}
    with pytest.raises(tfs.Error, match="All 2 rows break the schema"):
        tfs.testing.transform(dict, [{"n": "one"}, {"n": "two"}], **options)
    with pytest.raises(tfs.Error, match="The split 'eval' gets none of the 2 rows"):
        tfs.testing.transform(dict, [{"n": 1}, {"n": 2}], split="train=1e9,eval=1", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "train=80,train=20"}, "twice"),
        ({"split": "train,eval"}, "number above 0"),
        ({"split": "../up=1"}, "cannot name"),
        ({"split": "rejected=1"}, "cannot name"),
        ({"split_key": "user"}, "needs `split`"),
        ({"split": "a=1,b=1", "split_key": "usr"}, "no column 'usr'"),
        ({"compression": "zip"}, "one of gzip"),
        ({"shard_sise": 1}, "no option 'shard_sise'. Did you mean 'shard_size'"),
        ({"max_bad_rows": "many"}, "`max_bad_rows` takes a whole number"),
        ({"overwrite": "false"}, "`overwrite` is True or False"),
        ({"columns": 5}, "`columns` takes names"),
        ({"transform": 5}, "`transform` takes the path"),
        ({"beam_args": "--runner=DirectRunner"}, "is a list"),
        ({"spark": "local"}, "must be a SparkSession"),
        ({"shard_size": 0}, "above 0"),
        ({"transform": "elsewhere"}, "not a finished output"),
        ({"beam_args": ["--runner=DatflowRunner"]}, "Unexpected pipeline runner: Datflow"),
        ({"beam_args": ["--runner=DaskRunner"]}, "DaskRunner"),
        ({"beam_args": ["--direct_num_worker=2"]}, "Did you mean --direct_num_workers"),
    ],
)
def test_wrong_options_leave_nothing(tmp_path, options, message):
    with pytest.raises(tfs.Error, match=message):
        run(tmp_path, TABLE, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("once", [iter, lambda rows: pa.Table.from_pylist(rows).to_reader()])
def test_an_input_that_can_be_read_only_once_loses_no_row(tmp_path, once):
    rows = once([{"n": n} for n in range(6)])
    tfs.run(rows, tmp_path, where="n > 2", limit=np.int64(2))
    assert rows_of(tmp_path) == [{"n": [3]}, {"n": [4]}]


def test_a_python_caller_hears_the_findings_and_nothing_else(tmp_path, caplog):
    tfs.run([{"x": [1.0, None]}], tmp_path / "nan")
    with pytest.raises(tfs.Error, match="no rows"):
        tfs.run([{"x": 1}], tmp_path / "none", where="x = 2")
    (record,) = [r for r in caplog.records if r.name.startswith(("tft_sparse", "apache_beam"))]
    assert "'x' holds 1 NaN" in record.message and "--" not in record.message


@pytest.mark.parametrize(
    ("message", "for_python"),
    [
        ("pass --allow-absent 'b'.", 'pass allow_absent="b".'),
        ("try --fill a=VALUE --fill b=0.", 'try fill={"a": VALUE, "b": 0}.'),
    ],
)
def test_advice_is_valid_python(message, for_python):
    assert as_keywords(message) == for_python

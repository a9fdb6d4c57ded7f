"""Each way in which a job could pass with wrong or lost data, by public calls alone."""

import copy
import datetime
import json
import pathlib
import sys

import deltalake
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import run
from tests.output import object_store
from tft_sparse.cli import main


@pytest.fixture
def head(capsys):
    def rows(*arguments):
        main(["head", *map(str, arguments), "-n", "99"])
        printed = capsys.readouterr()
        return [json.loads(line) for line in printed.out.splitlines()] or printed.err

    return rows


def test_ids_and_times_held_as_doubles():
    rows = [{"id": 20000003.0, "start": 1700000000.0, "end": 1700000030.0}, {"id": 20000005.0}]

    def function(inputs):
        ids = tfs.map_values(lambda values: tf.cast(values, tf.int64), inputs["id"])
        return {"id": ids, "seconds": tfs.subtract(inputs["end"], inputs["start"])}

    assert tfs.testing.transform(function, rows) == [
        {"id": [20000003], "seconds": [30.0]},
        {"id": [20000005], "seconds": []},
    ]


def test_no_row_appears(head, tmp_path):
    deltalake.write_deltalake(tmp_path, pa.table({"n": [1, 2]}))
    deltalake.DeltaTable(tmp_path).delete("n = 2")
    assert head(tmp_path / "*.parquet") == [{"n": 1}]


@pytest.mark.parametrize("glob", ["/in/**/*.jsonl", "/in/*", ""])
def test_a_glob_finds_as_many_rows_in_a_store_as_on_a_disk(glob, head, tmp_path, monkeypatch):
    monkeypatch.setattr(object_store, "OBJECTS", {})
    (tmp_path / "in/x/y").mkdir(parents=True)
    for n, name in enumerate(["in/a.jsonl", "in/x/b.jsonl", "in/x/y/c.jsonl"]):
        (tmp_path / name).write_text(json.dumps({"n": n}))
        object_store.store(f"objects://bucket/{name}", (tmp_path / name).read_bytes())
    rows = [{"n": 0}, {"n": 1}, {"n": 2}]
    assert head(f"objects://bucket{glob}") == head(f"{tmp_path}{glob}") == rows


def test_feature_lists_after_the_first_record(head, tmp_path):
    example = tf.train.SequenceExample()
    example.context.feature["n"].int64_list.value.append(1)
    with tf.io.TFRecordWriter(path := str(tmp_path / "t.tfrecord")) as writer:
        writer.write(example.SerializeToString())
        example.feature_lists.feature_list["steps"].feature.add().int64_list.value.append(2)
        writer.write(example.SerializeToString())
    assert head(path) == [{"n": [1], "steps": []}, {"n": [1], "steps": [[2]]}]


def test_no_csv_row_vanishes(head, tmp_path):
    (path := tmp_path / "t.csv").write_text("genres\nAction|Comedy\nDrama|War\n")
    assert head(path) == [{"genres": "Action|Comedy"}, {"genres": "Drama|War"}]
    path.write_text("a,b\n,\n1,2\n")
    assert head(path) == [{"a": None, "b": None}, {"a": 1, "b": 2}]
    path.write_text("fine film,good\ndull plot,bad\n")
    assert "--column-names" in head(path)


@pytest.mark.parametrize("function", [None, lambda x: {name: x[name] for name in x}])
def test_words_that_could_be_a_row_are_a_header_only_if_one_is_named(function, tmp_path):
    (path := tmp_path / "t.csv").write_text("name,city\nann,oslo\nbobby,cairo\n")
    with pytest.raises(tfs.Error, match=r"may not be a header.*column_names.*header_line=1"):
        tfs.run(path, tmp_path / "out", function)
    assert tfs.run(path, tmp_path / "a", function, column_names="a,b").rows_written == 3
    assert tfs.run(path, tmp_path / "b", lambda x: {"y": x["city"]}).rows_written == 2


@pytest.mark.parametrize("rows", ["ann,New York\nbobby,Cairo\n", "ann,nyc\nbobby,cai\n"])
def test_a_header_that_is_spelt_unlike_its_rows_needs_no_option(rows, tmp_path):
    (path := tmp_path / "t.csv").write_text(f"name,city\n{rows}")
    assert tfs.run(path, tmp_path / "out").rows_written == 2


def test_what_pandas_saved(head, tmp_path):
    frame = pd.DataFrame({"items": [[1, 2], []]}, pd.RangeIndex(2, name="id"))
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv")
    frame.to_json(tmp_path / "t.json")
    expected = [{"id": 0, "items": [1, 2]}, {"id": 1, "items": []}]
    assert head(tmp_path / "t.parquet") == head(tmp_path / "t.csv") == expected
    assert "--json-rows 'columns'" in head(tmp_path / "t.json")


def test_a_column_that_the_function_does_not_read_rejects_no_row():
    rows = [{"n": 1, "unread": [1, None]}]
    assert tfs.testing.transform(lambda x: {"n": x["n"]}, rows, max_bad_rows=1) == [{"n": [1]}]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    (folder / "t.csv").write_text("zip;price;ssn\n01234;1.250;SECRET\n01234;$4;SECRET\n")
    options = {"decimal": "comma", "columns": "zip,price", "max_bad_rows": 1}
    tfs.run(folder / "t.csv", folder / "out", **options)
    return folder / "out"


def test_a_column_that_is_left_out_reaches_no_file(fitted):
    contents = [path.read_bytes() for path in pathlib.Path(fitted).rglob("*") if path.is_file()]
    assert any(b"$4" in content for content in contents)
    assert not any(b"SECRET" in content for content in contents)


def test_a_renamed_column_is_refused(fitted, tmp_path):
    (tmp_path / "t.csv").write_text("zip,cost\n01234,1\n")
    with pytest.raises(tfs.Error, match=r"no column 'price'.*allow_absent"):
        tfs.run(tmp_path / "t.csv", tmp_path / "out", transform=fitted)


def test_the_decimal_mark_of_the_fit_holds(fitted, head, tmp_path):
    (tmp_path / "t.csv").write_text("zip,price\n01234,1.250\n")
    tfs.run(tmp_path / "t.csv", tmp_path / "out", transform=fitted)
    assert head(tmp_path / "out") == [{"zip": ["01234"], "price": [1250]}]


def test_rows_from_pandas_are_served_as_they_were_fitted(fitted):
    transform = tfs.load_transform(fitted)
    assert transform([{"zip": float("nan"), "price": 1}])["zip"].values.shape == [0]
    with pytest.raises(tfs.Error, match="1234 is not STRING"):
        transform([{"zip": 1234, "price": 1}])


def test_a_time_in_another_unit_is_refused(tmp_path):
    now = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    transform = tfs.load_transform(run(tmp_path, {"at": [now], "day": [now.date()]}))
    right = {"at": 1_704_067_200_000_000, "day": 19_723}
    assert {n: x.values.numpy().tolist() for n, x in transform([right]).items()} == {
        name: [value] for name, value in right.items()
    }
    for wrong in ({"at": right["at"] * 1000}, {"day": right["day"] * 86_400}):
        for request in ([right | wrong], {n: tf.constant([v], tf.int64) for n, v in wrong.items()}):
            with pytest.raises((tfs.Error, tf.errors.OpError), match="is out of range for"):
                transform(request)


def test_one_long_row_makes_no_tensor_of_gigabytes(tmp_path):
    def function(x):
        dense = tf.sparse.to_dense(x["x"])
        return {"cells": tf.fill(tf.shape(dense)[:1], tf.size(dense))}

    table = {"x": [[1]] * 700 + [[1] * 10_000] + [[1]] * 1300}
    output = run(tmp_path, table, function, batch_check=False)
    cells = tfs.load_dataset(output, batch_size=3000).get_single_element()["cells"]
    assert 10_000 <= max(cells.numpy()) <= 5_000_000


def test_finding_a_repeated_key_does_not_scan_all_keys_for_each(head, tmp_path):
    keys, scanned = [*range(2000), 1999], 0

    def count_scans(_, event, function):
        nonlocal scanned
        if event == "c_call" and function.__qualname__ in ("list.count", "list.index"):
            scanned += len(function.__self__)

    (path := tmp_path / "t.jsonl").write_text("{" + ",".join(f'"k{n}": 1' for n in keys) + "}")
    sys.setprofile(count_scans)
    try:
        refusal = head(path)
    finally:
        sys.setprofile(None)
    assert "'k1999' twice" in refusal
    assert scanned < 50 * len(keys)


def test_a_stock_vocabulary_with_counts_gives_its_tokens_ids():
    def function(x):
        path = tft.vocabulary(x["tags"], store_frequency=True)
        return {"ids": tfs.apply_vocabulary(x["tags"], path)}

    assert tfs.testing.transform(function, [{"tags": ["a", "b", "a"]}]) == [{"ids": [2, 3, 2]}]


def test_a_python_caller_is_told_of_keywords_by_our_own_error(tmp_path):
    with pytest.raises(tfs.Error, match="Did you mean 'overwrite'"):
        run(tmp_path, {"n": [1]}, over_write=True)
    with pytest.raises(tfs.Error, match="`split_key` needs `split`"):
        run(tmp_path, {"n": [1]}, split_key="n")


def test_a_failed_check_reads_as_one_outside_the_job():
    add = tf.function(tfs.add)
    with pytest.raises(tf.errors.InvalidArgumentError, match="row 0 has 2 values") as caught:
        add(tf.ragged.constant([[1, 2]]), tf.ragged.constant([[1, 2, 3]]))
    assert "StringToNumber" not in caught.value.message


@pytest.mark.parametrize(
    "copied", [lambda x: tf.nest.map_structure(lambda each: each, x), copy.copy, dict.copy]
)
def test_the_inputs_can_be_copied_as_any_dict(copied):
    assert tfs.testing.transform(lambda x: {"m": copied(x)["n"]}, [{"n": 1}]) == [{"m": [1]}]

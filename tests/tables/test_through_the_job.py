"""What users see of the reading rules, by public calls alone."""

import json
import pathlib

import deltalake
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import tft_sparse as tfs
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

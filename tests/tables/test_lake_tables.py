"""Any path into a Delta, Iceberg or Hudi table gives its true rows, or a refusal."""

import datetime
import json
import sys

import deltalake
import pyarrow as pa
import pytest

from tests.output.object_store import counting
from tests.tables.reading import lists, opened, read, write, write_parquet
from tft_sparse.errors import Error
from tft_sparse.storage import files


@pytest.fixture
def delta(tmp_path):
    rows = pa.table({"n": [1, 2, 3], "zip": ["7", "7", "8"], "at": ["a b/%"] * 3})
    rows = rows.append_column("day", pa.array([datetime.date(1970, 1, 3)] * 3))
    deltalake.write_deltalake(path := tmp_path / "lake/t", rows, partition_by=["zip", "at", "day"])
    deltalake.DeltaTable(path).delete("n = 2")
    return path


@pytest.mark.parametrize(
    ("tail", "numbers"),
    [("", [1, 3]), ("/..", [1, 3]), ("/**/*.parquet", [1, 3]), ("/zip=7", [1]), ("/*7/*", [1])],
)
def test_deleted_rows_stay_deleted(delta, tail, numbers):
    assert read(f"{delta}{tail}") == {
        "n": [[n] for n in numbers],
        "zip": [[b"7"], [b"8"]][: len(numbers)],
        "at": [[b"a b/%"]] * len(numbers),
        "day": [[2]] * len(numbers),
    }


def test_through_a_link_and_on_an_object_store(delta, tmp_path):
    (tmp_path / "link").symlink_to(delta / "zip=7")
    assert read(tmp_path / "link", columns="n") == {"n": [[1]]}
    deltalake.DeltaTable(delta).create_checkpoint()
    more = pa.table({"n": [4] * 9, "zip": [f"9{n}" for n in range(9)]})
    more = more.append_column("at", pa.nulls(9, "string")).append_column(
        "day", pa.nulls(9, "date32")
    )
    deltalake.write_deltalake(delta, more, mode="append")
    with counting():
        for entry in files.walk(str(delta)):
            files.copy(entry, "objects://bucket/a/t" + entry.path.removeprefix(str(delta)))
        for input in ("objects://bucket/a", "objects://bucket/a/t/**/*.parquet"):
            assert read(input)["n"] == [[1], [3], *[[4]] * 9]
        assert read("objects://bucket/a/t/zip=7")["n"] == [[1]]


def test_every_pass_reads_one_version(delta):
    table = opened(delta)
    deltalake.DeltaTable(delta).delete("n = 1")
    table.check_unchanged()
    assert lists(table)["n"] == [[1], [3]]


def test_a_file_that_was_replaced_or_is_lost(delta):
    (current,) = (piece.path for piece in opened(delta / "zip=7").plan(["n"], 1)[0])
    (replaced,) = {*map(str, delta.glob("zip=7/**/*.parquet"))} - {current}
    with pytest.raises(Error, match=r"Delta table.*no current rows"):
        opened(replaced)
    files.delete([current])
    with pytest.raises(Error, match=r"Delta table.*not there"):
        opened(delta)


def test_deletion_vectors_are_refused(delta):
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    write(delta / f"_delta_log/{2:020}.json", json.dumps(protocol))
    with pytest.raises(Error, match=r"Delta table.*deletionVectors"):
        opened(delta)


def test_without_deltalake(delta, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(Error, match=r"\[delta\]"):
        opened(delta)


@pytest.mark.parametrize("tail", ["", "/data", "/*/*.parquet", "/data/t.parquet"])
@pytest.mark.parametrize(
    ("log", "name"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_table_formats_are_refused(log, name, tail, tmp_path):
    write_parquet(tmp_path / "data/t.parquet", {"n": [1]})
    write(tmp_path / "metadata/_notes", "")
    assert read(f"{tmp_path}{tail}") == {"n": [[1]]}
    write(tmp_path / log, "{}")
    with pytest.raises(Error, match=f"{name} table"):
        opened(f"{tmp_path}{tail}")

"""Rows in the source's own types and nesting, as SQL sees them."""

import datetime

import pyarrow as pa
import pytest

from tests.tables.reading import opened, write, write_jsonl, write_parquet
from tft_sparse import tables

ROWS = [
    {"ok": True, "f": 0.1, "e": [{"n": None, "s": "a"}], "r": {"n": 1}},
    {"ok": None, "f": None, "e": [], "r": {"n": None}},
    {"ok": False, "f": 2.0, "e": None, "r": None},
]


def source_rows(table):
    names = list(table.features)
    blocks = [block for part in table.plan(names, 1) for block in table.read_source(part, names)]
    assert all(block.rows.schema == table.source_schema(names) for block in blocks)
    return pa.Table.from_batches([block.rows for block in blocks]), blocks


def test_every_format_gives_the_rows_as_they_were(tmp_path):
    parquet = write_parquet(tmp_path / "t.parquet", pa.Table.from_pylist(ROWS))
    for source in (ROWS, parquet, write_jsonl(tmp_path / "t.jsonl", ROWS)):
        assert source_rows(opened(source, fill={"f": 9}))[0].to_pylist() == ROWS


def test_times_keep_their_types():
    times = {"t": pa.array([1], pa.timestamp("ns", "UTC")), "d": [datetime.date(2020, 1, 2)]}
    assert source_rows(opened(pa.table(times)))[0] == pa.table(times)


def test_bad_rows_are_left_out_and_the_rest_keep_their_numbers(tmp_path):
    table = opened(write(tmp_path / "t.csv", "n,s\n1,a\n$2,b\n3,c\n"), max_bad_rows=1)
    rows, (block,) = source_rows(table)
    assert rows["n"].to_pylist() == [1, 3]
    assert ([row.row for row in block.unreadable], block.row_number(1)) == ([3], 4)


@pytest.mark.parametrize("extension", ["parquet", "jsonl", "csv"])
def test_a_short_survey_opens_no_later_file(extension, tmp_path):
    write_parquet(tmp_path / "1.parquet", {"n": [1, 2]})
    write_jsonl(tmp_path / "1.jsonl", [{"n": 1}, {"n": 2}])
    write(tmp_path / "1.csv", "n\n1\n2\n")
    write(tmp_path / f"2.{extension}", b"\xff")
    table = tables.open_table(f"{tmp_path}/*.{extension}", tables.ReadOptions(), survey_rows=2)
    assert (table.features["n"].dtype, table.rows) == ("int64", None)

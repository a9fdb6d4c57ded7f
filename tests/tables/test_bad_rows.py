"""Which columns can make a row bad, and what is shown of it."""

import json

import pyarrow as pa
import pytest

from tests.tables.reading import chunks, lists, opened, write, write_jsonl, write_parquet
from tft_sparse.errors import Error

ROWS = [{"n": 1, "a": [1, None], "e": [{"b": None}, {"b": 2}]}, {"n": 2, "a": [], "e": []}]


def test_only_the_columns_that_are_read_can_make_a_row_bad(tmp_path):
    text = "".join(json.dumps(row) + "\n" for row in ROWS) + '{"n": 3, "f": 1e999}\n'
    table = opened(write(tmp_path / "t.jsonl", text), max_bad_rows=9)
    assert lists(table, ["n"]) == {"n": [[2]]}
    assert lists(table.only(["n"]), ["n"]) == {"n": [[1], [2], [3]]}
    assert lists(table.only(["n", "a"]), ["n"]) == {"n": [[2], [3]]}
    assert table.only(["n"]).describe() == table.describe()


def test_one_message_names_every_list_that_needs_a_fill():
    with pytest.raises(Error, match=r"--fill a=VALUE --fill e\.b=VALUE.*--fill-int-lists N"):
        lists(opened(ROWS), ["a"])
    found = lists(opened([*ROWS, {}], fill_int_lists=-1, fill={"a": 9}))
    assert found == {"n": [[1], [2], []], "a": [[1, 9], [], []], "e.b": [[-1, 2], [], []]}


def shown(table):
    return [(r.content, r.reason) for chunk in chunks(table) for r in chunk.rejected]


@pytest.mark.parametrize("form", ["dicts", "jsonl", "parquet"])
def test_columns_that_are_left_out_stay_out_of_rejected_rows(form, tmp_path):
    rows = [{"ssn": "SECRET", "user": [{"ssn": "SECRET", "ids": [1, None]}]}]
    source = {
        "dicts": rows,
        "jsonl": write_jsonl(tmp_path / "t.jsonl", rows),
        "parquet": write_parquet(tmp_path / "t.parquet", pa.Table.from_pylist(rows)),
    }[form]
    table = opened(source, columns="user.ids", max_bad_rows=1)
    for each in (table, opened(source, table.describe(), max_bad_rows=1)):
        assert [content for content, _ in shown(each)] == [{"user": [{"ids": [1, None]}]}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "e.n,ssn\n1,SECRET\n2,SECRET\n3,SECRET,x\n$4,SECRET\n"),
        ("t.jsonl", '{"e": [{"n": 1}]}\n' * 2 + '{"ssn": "SECRET\n{"e": {"ssn": "SECRET"}}\n'),
        ("t.json", '[{"e": [{"n": 1}]}, "SECRET", {"e": [{"n": 1}, ["SECRET"]]}]'),
    ],
)
def test_nor_do_they_show_in_a_row_that_cannot_be_parsed(name, text, tmp_path):
    path = write(tmp_path / name, text)
    assert "SECRET" in str(shown(opened(path, max_bad_rows=9)))
    rows = shown(opened(path, columns="e.n", max_bad_rows=9))
    assert len(rows) == 2
    assert "SECRET" not in str(rows)

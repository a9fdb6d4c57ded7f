"""Doubles keep their digits, and --type converts without loss."""

import datetime
import decimal
import json

import fastavro
import pandas as pd
import pyarrow as pa
import pytest

from tests.tables.reading import (
    lists,
    opened,
    read,
    rejected,
    write,
    write_jsonl,
    write_parquet,
    write_schema,
)
from tft_sparse import tables
from tft_sparse.errors import Error


def avro(path, values, kind="double"):
    schema = {"type": "record", "name": "r", "fields": [{"name": "x", "type": ["null", kind]}]}
    with open(path, "wb") as out:
        fastavro.writer(out, schema, [{"x": value} for value in values])
    return path


def feather(path, values):
    pd.DataFrame({"x": values}).to_feather(path)
    return path


def decimals(values):
    return pa.array([v and decimal.Decimal(str(v)) for v in values], pa.decimal128(38, 9))


SOURCES = {
    "parquet": lambda at, values: write_parquet(at / "t.parquet", {"x": values}),
    "no statistics": lambda at, v: write_parquet(at / "t.pq", {"x": v}, write_statistics=False),
    "decimal": lambda at, values: write_parquet(at / "t.parquet", {"x": decimals(values)}),
    "csv": lambda at, values: write(at / "t.csv", pd.DataFrame({"x": values, "y": 1}).to_csv()),
    "jsonl": lambda at, values: write_jsonl(at / "t.jsonl", [{"x": x} for x in values]),
    "json": lambda at, values: write(at / "t.json", json.dumps([{"x": x} for x in values])),
    "avro": lambda at, values: avro(at / "t.avro", values),
    "feather": lambda at, values: feather(at / "t.feather", values),
    "dicts": lambda at, values: [{"x": x} for x in values],
    "pandas": lambda at, values: pd.DataFrame({"x": values}),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("value", "dtype"), [(2.0**24 - 1, "float32"), (2.0**24, "float64"), (-20000003.0, "float64")]
)
def test_one_large_value_makes_a_column_float64(source, value, dtype, tmp_path):
    table = opened(SOURCES[source](tmp_path, [0.5, None, value]))
    assert table.features["x"].dtype == dtype
    assert lists(table)["x"] == [[0.5], [], [value]]


def test_infinities_and_other_columns_do_not_decide(tmp_path):
    columns = {
        "r": [[{"small": float("inf"), "large": float("inf")}, {"small": 1.0, "large": 1e39}]],
        "narrow": pa.array([1e20], pa.float32()),
    }
    features = opened(write_parquet(tmp_path / "t.parquet", columns)).features
    dtypes = {name: feature.dtype for name, feature in features.items()}
    assert dtypes == {"r.small": "float32", "r.large": "float64", "narrow": "float32"}


def test_large_integers_beside_floats(tmp_path, small_parts):
    write_parquet(tmp_path / "p/1.parquet", {"x": pa.array([5.0], pa.float32())})
    write_parquet(tmp_path / "p/2.parquet", {"x": [20000003]})
    rows = write_jsonl(tmp_path / "t.jsonl", [*[{"x": 1}] * 300, {"x": 20000003}, {"x": 5.0}])
    cells = write(tmp_path / "t.csv", "x;y\n" + "1;a\n" * 300 + "20.000.003;a\n0,5;a\n")
    for path in (tmp_path / "p", rows, cells):
        assert [20000003.0] in read(path)["x"]


def test_a_large_value_that_no_survey_saw_stops_the_job(tmp_path, small_parts):
    path = write_jsonl(tmp_path / "t.jsonl", [*[{"x": 0.5}] * 300, {"x": 20000003.0}])
    schema = write_schema(tmp_path, x="FLOAT")
    with pytest.raises(Error, match=r"row 301, column 'x'.*--type x=float64"):
        read(path, schema=schema, max_bad_rows=9)
    assert read(path, schema=schema, types={"x": "float64"})["x"][-1] == [20000003.0]
    assert read(path, schema=schema, types={"x": "float32"})["x"][-1] == [20000004.0]
    pbtxt = write(tmp_path / "schema.pbtxt", 'feature {name: "x" type: FLOAT}')
    assert read(path, schema=pbtxt)["x"][-1] == [20000004.0]


def test_the_fitted_type_holds_for_later_data(tmp_path):
    small, large = [{"x": 0.5}], [{"x": 20000003}]
    later = write_jsonl(tmp_path / "t.jsonl", large)
    narrow, wide = opened(small).describe(), opened([*small, *large]).describe()
    with pytest.raises(Error, match="float32 would round 20000003"):
        lists(opened(later, narrow))
    with pytest.raises(Error, match="float32 would round 20000003"):
        tables.RowReader(narrow)(large)
    with pytest.raises(Error, match="fitted on float32"):
        opened(later, narrow, types={"x": "float64"})
    assert lists(opened(later, narrow, types={"x": "float32"})) == {"x": [[20000004.0]]}
    assert tables.RowReader(wide)(large).to_pydict() == {"x": [[20000003.0]]}
    assert opened(small, wide).features["x"].dtype == "float64"
    with pytest.raises(Error, match="rounded already, to float32"):
        tables.RowReader(wide)(pd.DataFrame(large, dtype="float32"))
    del narrow["features"]["x"]["exact"]  # Format 1 rounded at the fit, so it serves alike.
    assert tables.RowReader(narrow)(large).to_pydict() == {"x": [[20000004.0]]}


def test_a_large_fill_is_not_rounded():
    assert lists(opened([{"x": 0.5}, {}], fill={"x": 20000003})) == {"x": [[0.5], [20000003.0]]}


@pytest.mark.parametrize(
    ("values", "dtype", "expected", "bad"),
    [
        ([20000003.0, float("nan"), 0.5, 2.0**53], "int64", [[20000003], []], [3, 4]),
        (["007", "1.0", "x"], "int64", [[7], [1]], [3]),
        ([[1.0, 2.0], []], "int64", [[1, 2], []], []),
        ([2**53, 2**53 + 1], "float64", [[2.0**53]], [2]),
        (["9007199254740993", "0.1"], "float64", [[0.1]], [1]),
        ([20000003, 1], "float32", [[20000004.0], [1.0]], []),
        ([1e39, 1.0], "float32", [[1.0]], [1]),
        ([True], "float64", [[1.0]], []),
        ([datetime.date(1970, 1, 3)], "float64", [[2.0]], []),
        ([datetime.date(1970, 1, 3)], "string", [[b"1970-01-03"]], []),
        ([7.0, 1e15, 0.5], "string", [[b"7"], [b"1000000000000000"], [b"0.5"]], []),
        (pa.array([2**64 - 1], pa.uint64()), "string", [[b"18446744073709551615"]], []),
        (pa.nulls(1), "int64", [[]], []),
    ],
)
def test_type_converts_or_makes_the_row_bad(values, dtype, expected, bad, tmp_path):
    path = write_parquet(tmp_path / "t.parquet", {"x": values})
    table = opened(path, types={"x": dtype}, max_bad_rows=9)
    assert table.features["x"].dtype == dtype
    assert (lists(table)["x"], [row for row, _ in rejected(table)]) == (expected, bad)
    assert lists(opened(path, table.describe(), max_bad_rows=9))["x"] == expected


def test_type_settles_mixed_columns_and_keeps_a_cell_as_written(tmp_path):
    text = {"x": "string"}
    mixed = write_jsonl(tmp_path / "t.jsonl", [{"x": 7}, {"x": 8}, {"x": "guest"}])
    assert read(mixed, types=text) == {"x": [[b"7"], [b"8"], [b"guest"]]}
    write_parquet(tmp_path / "p/1.parquet", {"x": [7]})
    write_parquet(tmp_path / "p/2.parquet", {"x": ["guest"]})
    assert read(tmp_path / "p", types=text) == {"x": [[b"7"], [b"guest"]]}
    cells = write(tmp_path / "t.csv", "x;y\n1.250;1\n2;2\n")
    assert read(cells, types=text)["x"] == [[b"1.250"], [b"2"]]


@pytest.mark.parametrize(
    ("types", "message"), [({"x": "int"}, "--type takes int64"), ({"X": "int64"}, "mean 'x'")]
)
def test_mistaken_types(types, message):
    with pytest.raises(Error, match=message):
        opened([{"x": 1}], types=types)

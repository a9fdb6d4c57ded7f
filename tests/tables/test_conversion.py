"""Arrow's and Python's types as features."""

import argparse
import datetime
import decimal
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from tests.tables.reading import (
    comparable,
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
from tft_sparse.job.source import Source
from tft_sparse.job.splits import SplitOptions
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.features import Feature
from tft_sparse.tables import spellings
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.conversion import Converter
from tft_sparse.tables.values import Rules


def preview(table, n):
    return Source(table, SplitOptions().splits).preview(n)


def from_rows(rows, **options):
    return tables.open_table(rows, tables.ReadOptions(**options))


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array(["a", None, ""]).dictionary_encode(), [[b"a"], [], [b""]]),
        (pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)), [[1, 2], [3, 4]]),
        (
            pa.array([[np.float16(0.5), None], None], pa.large_list(pa.float16())),
            [[0.5, "nan"], []],
        ),
        (pa.array([["a", None]], pa.list_(pa.string_view())), [[b"a", b""]]),
        (pa.array([[1], None, [2]], pa.list_view(pa.int64())), [[1], [], [2]]),
        (pa.array([2**63 - 1, 0], pa.uint64()), [[2**63 - 1], [0]]),
        (pa.array([decimal.Decimal(2**60 + 1)], pa.decimal128(38, 0)), [[2**60 + 1]]),
        (pa.array([-1, None, 1999], pa.timestamp("ns", "Asia/Tokyo")), [[-1], [], [1]]),
        (pa.array([2], pa.timestamp("ms")), [[2000]]),
        (pa.array([2], pa.time32("ms")), [[2000]]),
        (pa.array([2], pa.duration("s")), [[2_000_000]]),
        (pa.array([-86_400_000], pa.date64()), [[-1]]),
        (pa.array([b"0123456789abcdef"], pa.uuid()), [[b"0123456789abcdef"]]),
        (pa.array([float("inf"), float("nan")]), [[float("inf")], ["nan"]]),
        (pa.array([True, False, None]), [[1], [0], []]),
        (pa.nulls(2), [[], []]),
    ],
)
def test_arrow_types(array, expected, tmp_path):
    assert read(pa.table({"x": array})) == {"x": expected}
    if "view" not in str(array.type):  # The oldest pyarrow cannot write views to Parquet.
        assert read(write_parquet(tmp_path / "t.parquet", {"x": array})) == {"x": expected}


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (pa.array([1, 2**63], pa.uint64()), "too large for int64"),
        (pa.array([1, 10**30], pa.decimal128(38, 0)), "too large for int64"),
        (pa.array([[1], [2, None]]), "--fill x=VALUE"),
    ],
)
def test_values_that_do_not_fit(array, message, tmp_path):
    with pytest.raises(Error, match=f"t.parquet, row 2, column 'x': .*{message}"):
        read(write_parquet(tmp_path / "t.parquet", {"x": array}))


def test_hidden_values_stay_hidden():
    mask = pa.array([False, True, False, False])
    numbers = pa.ListArray.from_arrays([0, 1, 2, 3, 4], [1, 98, 2, 99], mask=mask)
    records = pa.StructArray.from_arrays([pa.array(list("axbx"))], ["s"], mask=mask)
    rows = pa.record_batch({"n": numbers, "r": records})[1:3]
    batch = Converter(columns_of(rows.schema), Rules()).convert(SourceRows(rows, "", int)).batch
    assert batch.to_pydict() == {"n": [[], [2]], "r.s": [[], [b"b"]]}
    assert [column.values.to_pylist() for column in batch.columns] == [[2], [b"b"]]


def test_clean_columns_are_not_copied():
    rows = pa.record_batch({"n": [[1, 2], []], "s": [["ab"], ["c"]]})
    batch = Converter(columns_of(rows.schema), Rules()).convert(SourceRows(rows, "", int)).batch
    for before, after in zip(rows.columns, batch.columns, strict=True):
        assert before.buffers()[-1].address == after.buffers()[-1].address


def test_fill():
    rows = [
        {"a": [1, None], "b": None, "c": [None, "x"], "d": [None]},
        {"b": 0.5, "d": [datetime.date(1970, 1, 3)]},
    ]
    table = from_rows(rows, fill={"a": -1, "b": "2", "c": "?", "d": "1970-01-02"})
    expected = {"a": [[1, -1], []], "b": [[2.0], [0.5]], "c": [[b"?", b"x"], []], "d": [[1], [2]]}
    assert lists(table) == expected
    assert tables.RowReader(table.describe())(rows).to_pydict() == expected


def test_schemas_of_files_are_merged(tmp_path):
    required = pa.schema(
        [
            pa.field("id", pa.int32(), False),
            ("n", pa.int64()),
            ("e", pa.list_(pa.struct([("a", pa.int64())]))),
            ("r", pa.null()),
        ]
    )
    write_parquet(
        tmp_path / "1.parquet",
        pa.Table.from_pylist([{"id": 1, "n": 1, "e": [{"a": 1}, {"a": 2}]}], required),
    )
    write_parquet(
        tmp_path / "2.parquet", {"n": [1.5], "e": [[{"a": 3, "b": "x"}]], "r": [{"s": 1}]}
    )
    assert read(tmp_path) == {
        "id": [[1], []],
        "n": [[1.0], [1.5]],
        "e.a": [[1, 2], [3]],
        "e.b": [[b"", b""], [b"x"]],
        "r.s": [[], [1]],
    }
    write_parquet(tmp_path / "3.parquet", {"n": ["one"]})
    with pytest.raises(Error, match=r"'n' is FLOAT64 in .* but STRING in .*3\.parquet.*--schema"):
        opened(tmp_path)
    assert read(tmp_path, columns="id") == {"id": [[1], [], []]}


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_odd_names_and_names_that_collide(suffix, tmp_path):
    def save(row):
        path = tmp_path / f"t.{suffix}"
        return (
            write_jsonl(path, [row])
            if suffix == "jsonl"
            else write_parquet(path, pa.Table.from_pylist([row]))
        )

    names = ["a.b", "a/b", "$a", "a b", "été", "a"]
    path = save({name: index for index, name in enumerate(names)})
    assert read(path) == {name: [[index]] for index, name in enumerate(names)}
    assert read(path, columns=["a.b"]) == {"a.b": [[0]]}
    assert read(path, columns=["a"]) == {"a": [[5]]}
    with pytest.raises(Error, match=r"both be named 'a\.b'"):
        opened(save({"a.b": 1, "a": {"b": 2}}))


def test_fitted_features_with_new_data(tmp_path):
    fitted = from_rows([{"price": 0.5, "tags": ["a"], "e": [{"n": 1}]}]).describe()
    new = write_parquet(tmp_path / "t.parquet", {"price": [2], "e.n": [[3]], "extra": [1]})
    expected = {"price": [[2.0]], "tags": [[]], "e.n": [[3]]}
    assert lists(opened(new, fitted, allow_absent="tags")) == expected
    lines = write_jsonl(tmp_path / "t.jsonl", [{"price": 2, "e.n": [3]}])
    assert lists(opened(lines, fitted, allow_absent="tags")) == expected
    flat = opened(new).describe()
    nested = write_jsonl(tmp_path / "t.jsonl", [{"price": 2, "e": [{"n": 3}]}])
    assert lists(opened(nested, flat), ["e.n"])["e.n"] == [[3]]
    for columns in ({"Price": [1.0], "tags": [["a"]]}, {"other": [1]}):
        with pytest.raises(Error, match="no column 'price'"):
            opened(write_parquet(new, columns), fitted).only(["price"])


def test_tfmd_shapes(tmp_path):
    text = """
        feature {name: "v" type: INT shape {dim {size: 2}}}
        feature {name: "s" type: FLOAT shape {}}
    """
    schema = write(tmp_path / "schema.pbtxt", text)
    rows = [{"v": [1, 2], "s": 1}, {"v": [1, 2, 3], "s": [2]}, {"v": [3], "s": 3}, {"v": [5, 6]}]
    table = from_rows(rows, schema=schema, max_bad_rows=2, fill={"s": 9})
    assert table.features == {
        "v": Feature("dense", "int64", [2]),
        "s": Feature("dense", "float32", []),
    }
    assert preview(table, 9) == [{"v": [1, 2], "s": 1.0}, {"v": [5, 6], "s": 9.0}]
    assert rejected(table) == [(2, "v"), (3, "v")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"name": "a", "type": "TEXT"}]', "unknown type TEXT"),
        ('[{"name": "a"}]', "lacks 'type'"),
        ('[{"name": "a", "type": "INT64", "mode": "LIST"}]', "mode LIST"),
        ("[1", "not a usable schema"),
        ("a,b\n1,2", "neither JSON nor"),
    ],
)
def test_bad_schema_files(content, message, tmp_path):
    with pytest.raises(Error, match=message):
        from_rows([], schema=write(tmp_path / "schema", content))


@pytest.mark.parametrize("large", [2**53 + 1, 2**64 - 1])
def test_an_identifier_beside_floats_is_not_rounded(large, tmp_path):
    write_parquet(tmp_path / "p/1.parquet", {"x": [0.5]})
    write_parquet(tmp_path / "p/2.parquet", {"x": pa.array([large], pa.uint64())})
    lines = write_jsonl(tmp_path / "t.jsonl", [{"x": 0.5}, {"x": 1}, {"x": large}])
    for path in (tmp_path / "p", lines):
        with pytest.raises(Error, match=f"{large} would be rounded"):
            read(path)
        assert read(path, types={"x": "float32"})["x"][-1] == [float(large)]
    assert read(write(tmp_path / "t.csv", f"x\n0.5\n{large}\n"))["x"][-1] == [b"%d" % large]


def test_python_values():
    tokyo = datetime.timezone(datetime.timedelta(hours=9))
    rows = [
        {
            "b": b"\xff",
            "t": datetime.datetime(1970, 1, 1, 9, tzinfo=tokyo),
            "v": np.array([1, 2]),
            "f": 1,
        },
        {
            "b": "é",
            "t": datetime.datetime(1970, 1, 1, 0, 0, 1),
            "v": (np.int32(3),),
            "f": float("nan"),
        },
    ]
    expected = {
        "b": [[b"\xff"], ["é".encode()]],
        "t": [[0], [10**6]],
        "v": [[1, 2], [3]],
        "f": [[1.0], ["nan"]],
    }
    assert lists(from_rows(rows)) == expected


def test_a_misspelt_key_in_python_rows(tmp_path):
    with pytest.raises(Error, match="row 1, column 'm': is not in the schema"):
        lists(from_rows([{"m": 1}], schema=write_schema(tmp_path, n="INT64")))


def test_serving(tmp_path):
    schema = write_schema(tmp_path, label="REQUIRED INT64", tags="REPEATED STRING", n="INT64")
    description = from_rows([], schema=schema).describe()
    assert tables.RowReader(description)([{"n": 0}]).to_pydict() == {"tags": [[]], "n": [[0]]}
    assert tables.RowReader(description)([]).schema.names == ["label", "tags", "n"]
    for row, message in [
        ({"tags": "abc"}, "not a list"),
        ({"n": 1.7}, "not INT64"),
        ({"n": [1, 2]}, "not INT64"),
        ({"label": None}, "REQUIRED"),
        ("n", "must be dicts"),
    ]:
        with pytest.raises(Error, match=message):
            tables.RowReader(description)([row])


EVENT = st.none() | st.fixed_dictionaries(
    {},
    optional={
        "s": st.none() | st.text('aé\n"0', max_size=3),
        "v": st.none() | st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3),
    },
)


@given(st.lists(st.none() | st.lists(EVENT, max_size=3), max_size=6))
def test_readers_agree_with_a_plain_model(tmp_path_factory, column):
    column = [*column, [{"s": "x", "v": [1]}]]
    expected = {
        "e.s": [[((e or {}).get("s") or "").encode() for e in row or ()] for row in column],
        "e.v": [[(e or {}).get("v") or [] for e in row or ()] for row in column],
    }
    rows, folder = [{"e": events} for events in column], tmp_path_factory.mktemp("model")
    assert lists(from_rows(rows)) == expected
    assert read(write_jsonl(folder / "t.jsonl", rows)) == expected
    assert read(write_parquet(folder / "t.parquet", {"e": column})) == expected


@pytest.mark.parametrize(
    ("type", "text", "expected"),
    [
        ("TIMESTAMP", "1970-01-01 01:00:00+01", 0),
        ("TIMESTAMP", "1970-01-01T00:00:00.5Z", 500_000),
        ("TIMESTAMP", "Jan 1, 1970 12:00:01 AM", 10**6),
        ("DATE", "31.12.1969", -1),
        ("DATE", "1970/1/2", 1),
        ("DATE", "12/31/1969", -1),
        ("DATE", "2 Jan 1970", 1),
        ("DATE", "1970-01-02 00:00:00", 1),
        ("TIME", "1:00 PM", 13 * 3600 * 10**6),
        ("BOOL", "TRUE", 1),
        ("BOOL", "no", 0),
        ("INT64", "1.0e3", 1000),
        ("FLOAT64", "NaN", "nan"),
        ("FLOAT64", "-Infinity", float("-inf")),
        ("DATE", "01/02/2024", Error("--date-order")),
        ("DATE", "13/01/24", Error("four digits")),
        ("DATE", "March 2024", Error("not DATE")),
        ("DATE", "2024-02-30", Error("not DATE")),
        ("DATE", "2024-13-01", Error("not DATE")),
        ("DATE", "2024-01-01 10:00", Error("time of day")),
        ("TIMESTAMP", "2024-01-01 10:00 EST", Error("time zone")),
        ("TIMESTAMP", "1700000000", Error("not TIMESTAMP")),
        ("TIMESTAMP", 1700000000, Error("not TIMESTAMP")),
        ("INT64", "0x10", Error("not INT64")),
        ("INT64", "1_000", Error("not INT64")),
        ("INT64", "1.7", Error("not INT64")),
        ("FLOAT64", "1e999", Error("too large")),
        ("BYTES", "a*b", Error("base64")),
    ],
)
def test_spellings(type, text, expected, tmp_path):
    table = from_rows([{"x": text}], schema=write_schema(tmp_path, x=type))
    if isinstance(expected, Error):
        with pytest.raises(Error, match=str(expected)):
            lists(table)
    else:
        assert lists(table) == {"x": [[comparable(expected)]]}


def test_date_order(tmp_path):
    schema = write_schema(tmp_path, x="DATE")
    assert lists(from_rows([{"x": "01/02/1970"}], schema=schema, date_order="dmy")) == {"x": [[31]]}
    assert lists(from_rows([{"x": "01/02/1970"}], schema=schema, date_order="mdy")) == {"x": [[1]]}
    with pytest.raises(Error, match="--date-order"):
        lists(from_rows([{"x": "13/02/1970"}], schema=schema, date_order="mdy"))


def test_negative_intervals():
    assert spellings.interval_text(-13, -2, -3_661_000_001_000) == "P-1Y-1M-2DT-1H-1M-1.000001S"
    assert spellings.interval_text(0, 0, 10 * 10**9) == "P0Y0M0DT0H0M10S"


def test_preview_and_explain():
    table = from_rows([{"price": 0.1, "tags": ["é"], "grid": [[1], []]}, {}, {}], fill={"grid": 0})
    rows = [
        {"price": 0.1, "tags": ["é"], "grid": [[1], []]},
        {"price": None, "tags": [], "grid": []},
    ]
    assert json.loads(json.dumps(preview(table, 2))) == rows
    assert tables.explain(table).splitlines() == [
        "FEATURE  DTYPE    TENSOR                            SOURCE",
        "price    float32  SparseTensor [batch, None]        FLOAT64",
        "tags     string   SparseTensor [batch, None]        ARRAY<STRING>",
        "grid     int64    RaggedTensor [batch, None, None]  ARRAY<ARRAY<INT64>>, NULL becomes '0'",
    ]


def test_command_line_options():
    parser = argparse.ArgumentParser()
    tables.ReadOptions.add_arguments(parser, "reading")

    def parse(*words):
        return tables.ReadOptions.of(parser.parse_args(words))

    assert parse() == tables.ReadOptions()
    options = parse("--columns", "a, b", "--fill", "a=x=y", "--fill", "b=", "--separator", "tab")
    assert options == tables.ReadOptions(
        columns=["a", "b"], fill={"a": "x=y", "b": ""}, separator="\t"
    )
    for words in (
        ["--fill", "a"],
        ["--max-bad-rows", "-1"],
        ["--columns", ""],
        ["--encoding", "x"],
    ):
        with pytest.raises(Error, match=words[0]):
            parse(*words)


def test_imports_stay_light(tmp_path):
    script = """if True:
        import sys
        from tft_sparse import tables
        assert "pyarrow" not in sys.modules
        table = tables.open_table(sys.argv[1], tables.ReadOptions())
        next(table.read(table.plan(["a"], 1)[0], ["a"]))
        assert not {"tensorflow", "apache_beam", "grpc"} & set(sys.modules)
    """
    path = write_parquet(tmp_path / "t.parquet", {"a": [1]})
    subprocess.run([sys.executable, "-c", script, path], check=True)

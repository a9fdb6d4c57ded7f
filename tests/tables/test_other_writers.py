"""Files as pandas, Polars, DuckDB, NumPy, Spark and TensorFlow write them."""

import bz2
import lzma
import re
import zlib

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.tables.reading import lists, opened, read, rejected, write, write_jsonl, write_schema
from tests.tables.test_file_table import (
    EXPECTED as NUMBERED,
    ROWS as NUMBERED_ROWS,
    frame,
    tfrecord,
)
from tft_sparse.errors import Error

TEXTS = ["a b", "c,d", "it's", 'say "hi"', "x\\y", "[q]", "NULL", "", "é\nz"]
TABLE = {
    "id": [1, 2, 3],
    "text": ['say "hi", twice', None, "C:\\dir"],
    "items": [[10, 20], [], [40]],
    "scores": [[0.5, 2.0], [1.5], []],
    "tags": [TEXTS, [], ["c"]],
}
EXPECTED = {
    **TABLE,
    "id": [[1], [2], [3]],
    "text": [[b'say "hi", twice'], [], [b"C:\\dir"]],
    "tags": [[text.encode() for text in TEXTS], [], [b"c"]],
}


def with_arrays():
    return pd.DataFrame(
        {k: list(map(np.array, v)) if k.endswith("s") else v for k, v in TABLE.items()}
    )


def by_duckdb(path):
    duckdb.from_arrow(pa.table(TABLE)).query("t", f"COPY t TO '{path}'")


WRITERS = {
    "pandas.csv": lambda path: pd.DataFrame(TABLE).to_csv(path, index=False),
    "numpy.csv": lambda path: with_arrays().to_csv(path, index=False),
    "arrow_arrays.csv": lambda path: pa.table(TABLE).to_pandas().to_csv(path, index=False),
    "pandas.csv.bz2": lambda path: pd.DataFrame(TABLE).to_csv(path, index=False),
    "pandas.csv.xz": lambda path: pd.DataFrame(TABLE).to_csv(path, index=False),
    "records.json": lambda path: pd.DataFrame(TABLE).to_json(path, orient="records"),
    "pandas.parquet": pd.DataFrame(TABLE).to_parquet,
    "index.parquet": pd.DataFrame(TABLE, pd.RangeIndex(1, 4, name="id"))
    .drop(columns="id")
    .to_parquet,
    "index.feather": pd.DataFrame(TABLE, pd.RangeIndex(1, 4, name="id"))
    .drop(columns="id")
    .to_feather,
    "pandas.orc": pd.DataFrame(TABLE).to_orc,
    "polars.parquet": pl.DataFrame(TABLE).write_parquet,
    "polars.json": pl.DataFrame(TABLE).write_json,
    "polars.ndjson": pl.DataFrame(TABLE).write_ndjson,
    "polars.arrow": pl.DataFrame(TABLE).write_ipc,
    "polars.arrows": pl.DataFrame(TABLE).write_ipc_stream,
    "polars.avro": pl.DataFrame(TABLE).write_avro,
    **dict.fromkeys(("duck.csv", "duck.csv.zst", "duck.json", "duck.parquet"), by_duckdb),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_table_that_was_saved(name, tmp_path):
    WRITERS[name](path := str(tmp_path / name))
    assert read(path) == EXPECTED
    assert lists(opened(path, opened(pa.table(TABLE)).describe())) == EXPECTED


@pytest.mark.parametrize("orient", ["columns", "index", "table"])
def test_a_json_object_that_holds_a_table(orient, tmp_path):
    pd.DataFrame(TABLE).to_json(
        path := tmp_path / "t.json", orient=orient, indent=orient == "table"
    )
    with pytest.raises(Error, match="--json-rows 'whole'") as refusal:
        opened(path)
    layout = re.search(r"--json-rows '(\w+)'", str(refusal.value))[1]
    table = opened(path, json_rows=layout, columns=list(TABLE))
    assert lists(table) == lists(opened(path, table.describe())) == EXPECTED


def test_a_json_object_that_is_one_row(tmp_path):
    row, expected = {"n": 1, "e": [{"a": 2}]}, {"n": [[1]], "e.a": [[2]]}
    assert read(write_jsonl(tmp_path / "t.jsonl", [row])) == expected
    assert read(write_jsonl(tmp_path / "in/1.json", [row]), json_rows="whole") == expected
    assert lists(opened(tmp_path / "in", opened([row]).describe())) == expected
    write_jsonl(tmp_path / "in/2.json", [row, row])
    assert read(tmp_path / "in")["n"] == [[1]] * 3


SPARK = r"""id,text
1,"he said \"hi\", twice"
2,C:\dir
3,"a\\b,c"
4,"end\\\""
5,""
6,"\""
7,"x,\\"
"""
SPARK_TEXTS = [b'he said "hi", twice', b"C:\\dir", b"a\\b,c", b'end\\"', b"", b'"', b"x,\\"]


def test_sparks_escapes(tmp_path):
    table = opened(path := write(tmp_path / "part-00000-1f2e-c000.csv", SPARK))
    assert lists(table)["text"] == [[text] for text in SPARK_TEXTS]
    write(path, 'id,text\n3,"a\\\\b,c"\n')
    assert lists(opened(path, table.describe()))["text"] == [[b"a\\b,c"]]
    with pytest.raises(Error, match="--escape none"):
        opened(path)
    assert read(path, escape="none")["text"] == [[b"a\\\\b,c"]]


def test_an_escape_that_comes_late_names_its_option(tmp_path, small_parts):
    path = write(tmp_path / "t.csv", "id,text\n" + "0,a\n" * 500 + '1,"\\"hi\\" x"\n')
    assert read(path)["text"][-1] == [b'"hi" x']
    with pytest.raises(Error, match=r"line 502.*--escape '\\'"):
        read(path, schema=write_schema(tmp_path, text="STRING"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[[1, 2], []]", "[]", "[[3]]"], [[[1, 2], []], [], [[3]]]),
        (["[array([1]) array([2, 3])]", "[[1 2]\n [3 4]]"], [[[1], [2, 3]], [[1, 2], [3, 4]]]),
        (["[np.float64(0.5), nan, None]", "[ 1. -2.]"], [[0.5, "nan", "nan"], [1.0, -2.0]]),
        (["['1', '02']", "[]", None], [[b"1", b"02"], [], []]),
        (['["\\ud83d\\ude00", null]', "['\\x41']"], [["😀".encode(), b""], [b"A"]]),
        (["NA", " [1, 2]"], [[], [1, 2]]),
        (["[true, false]", "[ True]"], [[1, 0], [1]]),
        (["[deleted]", "[removed]"], [[b"[deleted]"], [b"[removed]"]]),
        (["[1, 2]", "a"], [[b"[1, 2]"], [b"a"]]),
    ],
)
def test_lists_in_cells(cells, expected, tmp_path):
    pd.DataFrame({"n": 1, "x": cells}).to_csv(path := tmp_path / "t.csv", index=False)
    assert read(path)["x"] == expected


@pytest.mark.parametrize(
    ("cell", "message"),
    [(str(np.arange(2000)), "items are lost"), ("[{'a': 1}]", "Parquet"), ("[1, [2]]", "deep")],
)
def test_cells_that_are_no_plain_lists(cell, message, tmp_path):
    pd.DataFrame({"n": 1, "x": ["[1, 2]", cell]}).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(Error, match=f"row 3, column 'x'.*{message}"):
        read(path)
    assert rejected(opened(path, max_bad_rows=1)) == [(3, "x")]
    assert read(path, list_separator="none")["x"] == [[b"[1, 2]"], [cell.encode()]]


def test_lists_with_a_separator(tmp_path):
    path = write(tmp_path / "t.csv", "id,kinds,scores\n1,a|b c,1|2\n2,,\n3,d,3\n")
    schema = write_schema(tmp_path, id="INT64", kinds="REPEATED STRING", scores="REPEATED INT64")
    expected = {
        "id": [[1], [2], [3]],
        "kinds": [[b"a", b"b c"], [], [b"d"]],
        "scores": [[1, 2], [], [3]],
    }
    with pytest.raises(Error, match=r"--list-separator '\|'"):
        read(path, schema=schema)
    assert read(path, schema=schema, list_separator="|") == expected
    assert read(path, list_separator="|") == expected


@pytest.mark.parametrize(
    "compress",
    [
        zlib.compress,
        bz2.compress,
        lzma.compress,
        lambda content: pa.compress(content, "zstd", asbytes=True),
        lambda content: pa.compress(content, "lz4", asbytes=True),
    ],
)
def test_compressions(compress, tmp_path, small_parts):
    tfrecord(path := tmp_path / "t.tfrecord", NUMBERED_ROWS)
    packed = compress(path.read_bytes())
    assert lists(opened(write(path, packed)), workers=2) == NUMBERED
    with pytest.raises(Error, match="Cannot read"):
        read(write(path, packed[:-3]))


def test_a_start_that_only_looks_compressed(tmp_path):
    assert read(write(tmp_path / "t.csv", "x^2,y\n4,2\n")) == {"x^2": [[4]], "y": [[2]]}
    tfrecord(path := tmp_path / "t.tfrecord", [{"s": "a" * 358}])
    assert path.read_bytes()[:2] == b"\x78\x01"
    assert read(path) == {"s": [[b"a" * 358]]}


def test_sequence_examples(tmp_path):
    import tensorflow as tf

    first, second = tf.train.SequenceExample(), tf.train.SequenceExample()
    for example in (first, second):
        example.context.feature["both"].int64_list.value.append(7)
    for name, steps in {"items": [[1, 2], [], [3]], "both": [[4]]}.items():
        for step in steps:
            second.feature_lists.feature_list[name].feature.add().int64_list.value.extend(step)
    path = write(
        tmp_path / "t.tfrecord", b"".join(frame(e.SerializeToString()) for e in (first, second))
    )
    expected = {
        "##SEQUENCE##.both": [[], [[4]]],
        "both": [[7], [7]],
        "items": [[], [[1, 2], [], [3]]],
    }
    assert read(path) == lists(opened(path, opened(path).describe())) == expected
    assert read(path, columns="items") == {"items": expected["items"]}


def test_folders_with_other_files_beside_the_rows(tmp_path):
    write_jsonl(tmp_path / "a/_year=2020/t.jsonl", [{"n": 1}])
    assert read(tmp_path / "a") == {"n": [[1]], "_year": [[2020]]}
    write_jsonl(tmp_path / "b/_t.jsonl", [{"n": 1}])
    tfrecord(tmp_path / "c/ds-train.tfrecord-00000-of-00001", [{"n": 1}])
    write(tmp_path / "c/dataset_info.json", "{}" + " " * 1000)
    for folder in "bc":
        with pytest.raises(Error, match="glob") as refusal:
            opened(tmp_path / folder)
        assert read(re.findall("'([^']*)'", str(refusal.value))[-1]) == {"n": [[1]]}

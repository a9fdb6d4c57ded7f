"""Every public data file against an independent reading of it."""

import base64
import csv
import json

import fastavro
import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.tables.reading import comparable, read
from tft_sparse.errors import Error


def as_list(value, float_type=np.float32):
    values = [] if value is None else value if isinstance(value, list) else [value]
    convert = {str: str.encode, float: lambda number: float(float_type(number))}
    return comparable([convert.get(type(item), lambda same: same)(item) for item in values])


def by_column(rows):
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        is_large = any(isinstance(x, float) and 2**24 <= abs(x) < np.inf for x in values)
        columns[name] = [as_list(x, np.float64 if is_large else np.float32) for x in values]
    return columns


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_movies(public_data):
    path = public_data / "movies/movies-2020s.json"
    assert read(path) == by_column(json.loads(path.read_text()))


def test_otto(public_data):
    path = public_data / "otto/sessions.jsonl"
    rows = [
        {
            "session": row["session"],
            **{f"events.{key}": [e[key] for e in row["events"]] for key in ("aid", "ts", "type")},
        }
        for row in json_lines(path)
    ]
    assert read(path) == by_column(rows)


def test_taxi_parquet_and_avro(public_data):
    path = public_data / "chicago_taxi/data.parquet"
    assert read(path) == by_column(pq.read_table(path).to_pylist())
    with open(path := path.with_suffix(".avro"), "rb") as stream:
        assert read(path) == by_column(list(fastavro.reader(stream)))


@pytest.mark.parametrize("schema", [None, "schema.pbtxt"])
def test_taxi_csv(public_data, schema):
    folder = public_data / "chicago_taxi"
    found = read(folder / "data.csv", schema=schema and folder / schema)
    with open(folder / "data.csv") as stream:
        rows = list(csv.DictReader(stream))
    assert set(found) == set(rows[0])
    for name, values in found.items():
        kind = next((type(row[0]) for row in values if row), bytes)
        parse = {bytes: str, int: int, float: float}[kind]
        assert values == [as_list(parse(row[name]) if row[name] else None) for row in rows]
    assert (found["trip_miles"].count([0.0]), found["trip_seconds"][1]) == (4091, [300])


@pytest.mark.parametrize(
    "name", ["chicago_taxi/examples.tfrecord.gz", "other_writers/dataflow_template.tfrecord"]
)
def test_tfrecords(public_data, name):
    import tensorflow as tf

    path = str(public_data / name)
    records = tf.data.TFRecordDataset(path, "GZIP" if name.endswith(".gz") else "").batch(10_000)
    rows = [
        {
            key: list(getattr(feature, kind).value) if (kind := feature.WhichOneof("kind")) else []
            for key, feature in tf.train.Example.FromString(record).features.feature.items()
        }
        for record in next(iter(records)).numpy()
    ]
    assert read(path) == by_column(rows)


@pytest.mark.parametrize("name", ["dev.tsv", "train.tsv"])
def test_goemotions(public_data, name):
    path, names = public_data / "goemotions" / name, ["text", "labels", "id"]
    with pytest.raises(Error, match="--column-names"):
        read(path)
    with open(path, newline="") as stream:
        rows = list(csv.DictReader(stream, names, delimiter="\t"))
    assert read(path, column_names=names) == by_column(rows)


def test_goemotions_labels(public_data):
    path = public_data / "goemotions/labels.txt"
    with pytest.raises(Error, match="--format"):
        read(path)
    expected = [[line] for line in path.read_bytes().split()]
    assert read(path, format="csv", column_names="label") == {"label": expected}


def test_parquet_testing(public_data):
    folder = public_data / "parquet_testing"
    with pytest.raises(Error, match="--fill int64_list="):
        read(folder / "list_columns.parquet")
    assert read(folder / "list_columns.parquet", fill={"int64_list": -1}) == {
        "int64_list": [[1, 2, 3], [-1, 1], [4]],
        "utf8_list": [[b"abc", b"efg", b"hij"], [], [b"efg", b"", b"hij", b"xyz"]],
    }
    assert read(folder / "null_list.parquet") == {"emptylist": [[]]}
    nested = read(folder / "nested_lists.snappy.parquet")
    assert (nested["a"][0], nested["b"]) == ([[[b"a", b"b"], [b"c"]], [[], [b"d"]]], [[1]] * 3)
    assert read(folder / "nonnullable.impala.parquet") == {
        "ID": [[8]],
        "Int_Array": [[-1]],
        "int_array_array": [[[-1, -2], []]],
        "Int_Map.key": [[b"k1"]],
        "Int_Map.value": [[-1]],
        "int_map_array.key": [[[], [b"k1"], [], []]],
        "int_map_array.value": [[[], [1], [], []]],
        "nested_Struct.a": [[-1]],
        "nested_Struct.B": [[-1]],
        "nested_Struct.c.D.e": [[[-1]]],
        "nested_Struct.c.D.f": [[[b"nonnullable"]]],
        "nested_Struct.G.key": [[]],
        "nested_Struct.G.value.h.i": [[]],
    }


@pytest.mark.parametrize("name", ["scalars.jsonl", "scalars_extreme.jsonl"])
def test_bigquery_scalars(public_data, name):
    def since_1970(text, unit="us"):
        return int(np.datetime64(text.removesuffix("Z"), unit).astype(np.int64))

    parsers = {
        **dict.fromkeys(("numeric_col", "bignumeric_col", "float64_col"), float),
        **dict.fromkeys(("bool_col", "int64_col", "rowindex"), int),
        **dict.fromkeys(("timestamp_col", "datetime_col"), since_1970),
        "date_col": lambda text: since_1970(text, "D"),
        "time_col": lambda text: since_1970(f"1970-01-01T{text}"),
        "bytes_col": base64.b64decode,
    }
    path = public_data / "bigquery_client" / name
    rows = [
        {key: None if value is None else parsers.get(key, str)(value) for key, value in row.items()}
        for row in json_lines(path)
    ]
    assert read(path, schema=path.with_name("scalars_schema.json")) == by_column(rows)
    if "extreme" in name:
        with pytest.raises(Error, match=r"float64_col.*--schema"):
            read(path)
    else:
        assert read(path) == by_column(json_lines(path))


def test_bigquery_characters(public_data):
    path = public_data / "bigquery_client/characters.jsonl"
    found, rows = read(path, schema=path.with_name("schema.json")), json_lines(path)
    assert found["Age"] == [[int(row["Age"])] for row in rows]
    assert found["Spells.Icon"] == [
        [base64.b64decode(s["Icon"]) for s in row["Spells"]] for row in rows
    ]
    assert found["Spells.LastUsed"][:2] == [[], [1446335996000000]]
    assert found["Spells.Properties.Power"][:2] == [[], [[1.0, 1.0, 11.0]]]
    assert found["TeaTime"][0] == [10 * 3600 * 10**6]

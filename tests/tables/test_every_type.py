"""One nested table with every BigQuery type gives the same features from every source."""

import datetime
import decimal
import json

import fastavro
import numpy as np
import pyarrow as pa
import pytest

from tests.tables.reading import comparable, lists, opened, write, write_jsonl, write_parquet
from tft_sparse import tables

MOMENT = datetime.datetime(2018, 12, 31, 12, 44, 31, 744957)
MICROSECONDS = 1546260271744957


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


# BigQuery type: Arrow type, Avro type, Python value, value in a JSON export, feature value.
SCALARS = {
    "INT64": (pa.int64(), "long", 2**53 + 1, str(2**53 + 1), 2**53 + 1),
    "FLOAT64": (pa.float64(), "double", 0.1, 0.1, float(np.float32(0.1))),
    "NUMERIC": (
        pa.decimal128(38, 9),
        logical("bytes", "decimal", precision=38, scale=9),
        decimal.Decimal("1.250000000"),
        "1.25",
        1.25,
    ),
    "BIGNUMERIC": (
        pa.decimal256(76, 38),
        logical("bytes", "decimal", precision=77, scale=38),
        decimal.Decimal("-0.5"),
        "-0.5",
        -0.5,
    ),
    "BOOL": (pa.bool_(), "boolean", False, False, 0),
    "STRING": (pa.string(), "string", "", "", b""),
    "BYTES": (pa.binary(), "bytes", b"\xff\x00", "/wA=", b"\xff\x00"),
    "JSON": (
        pa.string(),
        {"type": "string", "sqlType": "JSON"},
        '{"a":[1]}',
        {"a": [1]},
        b'{"a":[1]}',
    ),
    "GEOGRAPHY": (pa.string(), "string", "POINT(1 2)", "POINT(1 2)", b"POINT(1 2)"),
    "INTERVAL": (pa.string(), "string", *["P1Y2M3DT4H5M6.5S"] * 2, b"P1Y2M3DT4H5M6.5S"),
    "TIMESTAMP": (
        pa.timestamp("us", "UTC"),
        logical("long", "timestamp-micros"),
        MOMENT.replace(tzinfo=datetime.UTC),
        "2018-12-31 12:44:31.744957 UTC",
        MICROSECONDS,
    ),
    "DATETIME": (
        pa.timestamp("us"),
        logical("string", "datetime"),
        MOMENT,
        MOMENT.isoformat(),
        MICROSECONDS,
    ),
    "DATE": (pa.date32(), logical("int", "date"), datetime.date(1969, 12, 31), "1969-12-31", -1),
    "TIME": (
        pa.time64("us"),
        logical("long", "time-micros"),
        datetime.time(0, 0, 1, 5),
        "00:00:01.000005",
        1000005,
    ),
}
RANGE = pa.struct([("start", pa.date32()), ("end", pa.date32())])


def rows(spelling, start):
    full = {name: entry[spelling] for name, entry in SCALARS.items()}
    events = [{"tags": ["a", "b"], "price": None}, {"tags": [], "price": 2.0}]
    return [
        {"id": 0, **full, "events": events, "span": {"start": start, "end": None}},
        {"id": 1, "events": []},
    ]


EXPECTED = {
    "id": [[0], [1]],
    **{name: [[entry[4]], []] for name, entry in SCALARS.items()},
    "events.tags": [[[b"a", b"b"], []], []],
    "events.price": [["nan", 2.0], []],
    "span.start": [[1], []],
    "span.end": [[], []],
}
PYTHON_ROWS = rows(2, datetime.date(1970, 1, 2))
JSON_ROWS = rows(3, "1970-01-02")


def arrow_table():
    event = pa.struct([("tags", pa.list_(pa.string())), ("price", pa.float64())])
    scalars = [(name, entry[0]) for name, entry in SCALARS.items()]
    fields = [
        pa.field("id", pa.int64(), False),
        *scalars,
        ("events", pa.list_(event)),
        ("span", RANGE),
    ]
    return pa.Table.from_pylist(PYTHON_ROWS, pa.schema(fields))


def from_bigquery(folder, server):
    table = arrow_table()
    marked = pa.field("JSON", pa.string(), metadata={"ARROW:extension:name": "google:sqlType:json"})
    table = table.set_column(table.column_names.index("JSON"), marked, table["JSON"])
    interval = pa.array([(14, 3, 14706_500_000_000), None], pa.month_day_nano_interval())
    server.put(
        "p.d.t", table.set_column(table.column_names.index("INTERVAL"), "INTERVAL", interval)
    )
    return opened("bq://p.d.t")


def from_parquet(folder, server):
    return opened(write_parquet(folder / "t.parquet", arrow_table()))


def from_avro(folder, server):
    def record(name, **fields):
        described = [{"name": key, "type": type} for key, type in fields.items()]
        return {"type": "record", "name": name, "fields": described}

    day = ["null", logical("int", "date")]
    event = record("event", tags={"type": "array", "items": "string"}, price=["null", "double"])
    schema = record(
        "root",
        id="long",
        **{name: ["null", entry[1]] for name, entry in SCALARS.items()},
        events={"type": "array", "items": event},
        span=["null", record("span", start=day, end=day)],
    )
    with open(folder / "t.avro", "wb") as out:
        first = {**PYTHON_ROWS[0], "DATETIME": MOMENT.isoformat()}
        fastavro.writer(out, schema, [first, PYTHON_ROWS[1]], codec="snappy")
    return opened(folder / "t.avro")


def schema_file(folder):
    event = [
        {"name": "tags", "type": "STRING", "mode": "REPEATED"},
        {"name": "price", "type": "FLOAT"},
    ]
    fields = [
        {"name": "id", "type": "INTEGER", "mode": "REQUIRED"},
        *({"name": name, "type": name} for name in SCALARS),
        {"name": "events", "type": "RECORD", "mode": "REPEATED", "fields": event},
        {"name": "span", "type": "RANGE", "rangeElementType": {"type": "DATE"}},
    ]
    return write(folder / "schema.json", json.dumps(fields))


def from_json_lines(folder, server):
    return opened(write_jsonl(folder / "t.jsonl", JSON_ROWS), schema=schema_file(folder))


def from_json_lines_through_arrow(folder, server):
    quoted = [{**JSON_ROWS[0], "JSON": '{"a":[1]}'}, JSON_ROWS[1]]
    return opened(write_jsonl(folder / "t.jsonl", quoted), schema=schema_file(folder))


def from_json_array(folder, server):
    return opened(
        write(folder / "t.json", json.dumps(JSON_ROWS, indent=2)), schema=schema_file(folder)
    )


SOURCES = [
    from_bigquery,
    from_parquet,
    from_avro,
    from_json_lines,
    from_json_lines_through_arrow,
    from_json_array,
]


@pytest.mark.parametrize("source", SOURCES)
def test_same_features(source, tmp_path, bigquery):
    table = source(tmp_path, bigquery)
    assert lists(table) == EXPECTED
    depths = {name: feature.depth for name, feature in table.features.items()}
    assert depths == {**dict.fromkeys(EXPECTED, 1), "id": 0, "events.tags": 2}
    assert table.features == from_parquet(tmp_path, bigquery).features


@pytest.mark.parametrize("fitted_on", [from_bigquery, from_json_lines])
@pytest.mark.parametrize("new", ["t.parquet", "t.avro", "t.jsonl"])
def test_new_data_is_read_to_the_fitted_features(fitted_on, new, tmp_path, bigquery):
    for source in (from_parquet, from_avro, from_json_lines):
        source(tmp_path, bigquery)
    fitted = json.loads(json.dumps(fitted_on(tmp_path, bigquery).describe()))
    table = opened(tmp_path / new, fitted=fitted, bytes_as="base64")
    assert lists(table) == EXPECTED
    assert table.describe()["features"] == fitted["features"]


@pytest.mark.parametrize(
    ("source", "given"), [(from_parquet, PYTHON_ROWS), (from_json_lines, JSON_ROWS)]
)
def test_serving_gives_what_the_readers_give(source, given, tmp_path):
    description = source(tmp_path, None).describe()
    for index, row in enumerate(given):
        batch = tables.RowReader(description)([row])
        served = {name: comparable(values) for name, values in batch.to_pydict().items()}
        assert served == {name: [values[index]] for name, values in EXPECTED.items()}

"""One table in each form that a job or a loaded transform takes, by each format's own writer."""

import base64
import datetime
import json
import math

import deltalake
import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from pyarrow import feather, orc

TYPES = {
    "int": (pa.int64(), "long", "INTEGER", tf.int64),
    "float": (pa.float64(), "double", "FLOAT", tf.float32),
    "double": (pa.float64(), "double", "FLOAT", tf.float64),
    "bool": (pa.bool_(), "boolean", "BOOLEAN", tf.int64),
    "text": (pa.string(), "string", "STRING", tf.string),
    "bytes": (pa.binary(), "bytes", "BYTES", tf.string),
    "date": (pa.date32(), {"type": "int", "logicalType": "date"}, "DATE", tf.int64),
    "time": (
        pa.timestamp("us", "UTC"),
        {"type": "long", "logicalType": "timestamp-micros"},
        "TIMESTAMP",
        tf.int64,
    ),
}


def arrow(table):
    def field(each):
        kind = pa.struct(map(field, each.children)) if each.children else TYPES[each.type][0]
        kind = pa.list_(kind) if each.mode == "REPEATED" else kind
        return pa.field(each.name, kind, each.mode != "REQUIRED")

    return pa.Table.from_pylist(table.rows, pa.schema(map(field, table.fields)))


def in_memory(table):
    frame = arrow(table).to_pandas(integer_object_nulls=True)
    return {
        "dicts": table.rows,
        "arrow": arrow(table),
        "pandas": frame,
        "polars": pl.from_arrow(arrow(table)),
    }


def bigquery_schema(fields):
    return [
        {"name": field.name, "mode": field.mode}
        | (
            {"type": "RECORD", "fields": bigquery_schema(field.children)}
            if field.children
            else {"type": TYPES[field.type][2]}
        )
        for field in fields
    ]


def write(table, folder, format, as_base64):
    """With `as_base64`, text formats spell bytes as BigQuery's exports do."""
    path = folder / f"table.{format}"
    spelt = _as_json(table.rows, as_base64)
    if format == "parquet":
        pq.write_table(arrow(table), path)
    elif format == "feather":
        feather.write_feather(arrow(table), path)
    elif format == "orc":
        orc.write_table(arrow(table), path)
    elif format == "delta":
        deltalake.write_deltalake(path, arrow(table))
    elif format == "avro":
        with path.open("wb") as file:
            fastavro.writer(file, _avro_record("row", table.fields), table.rows)
    elif format == "json":
        path.write_text(json.dumps(spelt, indent=1))
    elif format == "jsonl":
        present = ({key: value for key, value in row.items() if value is not None} for row in spelt)
        path.write_text("\n".join(map(json.dumps, present)))
    elif format == "csv":
        lines = [list(spelt[0]), *(row.values() for row in spelt)]
        path.write_text("\n".join(",".join(map(_cell, line)) for line in lines))
    else:
        with tf.io.TFRecordWriter(str(path)) as writer:
            for each in examples(table):
                writer.write(each)
    return path


def _as_json(value, as_base64):
    if isinstance(value, dict):
        return {key: _as_json(item, as_base64) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item, as_base64) for item in value]
    if isinstance(value, bytes):
        return (base64.b64encode(value) if as_base64 else value).decode()
    if isinstance(value, datetime.date):
        return value.isoformat()
    return "Infinity" if value == math.inf else value


def _cell(value):
    """Quoted if it is text, so that "" is not NULL."""
    if isinstance(value, str | list):
        return '"{}"'.format(
            (value if isinstance(value, str) else json.dumps(value)).replace('"', '""')
        )
    return "" if value is None else json.dumps(value)


def _avro_record(name, fields):
    def type_of(field):
        kind = (
            _avro_record(f"{name}_{field.name}", field.children)
            if field.children
            else TYPES[field.type][1]
        )
        if field.mode == "REPEATED":
            kind = {"type": "array", "items": ["null", kind]}
        return kind if field.mode == "REQUIRED" else ["null", kind]

    return {
        "type": "record",
        "name": name,
        "fields": [{"name": f.name, "type": type_of(f)} for f in fields],
    }


def tensors(table):
    """Scalars keep their NULLs, as empty rows. Lists have none to keep."""
    return {
        leaf.name: tf.ragged.constant(
            [_sent(leaf, row) for row in table.rows], TYPES[leaf.type][3], max(leaf.lists, 1)
        )
        for leaf in table.leaves
    }


def examples(table):
    return [_example(table.leaves, row) for row in table.rows]


def _sent(leaf, row):
    return leaf.of(row) if leaf.lists else type(leaf)(leaf.fields).of(row)


def _example(leaves, row):
    stored = {}
    for leaf in leaves:
        values, key = _sent(leaf, row), leaf.name
        for level in range(1, leaf.lists):
            stored[f"{leaf.name}$row_lengths_{level}"] = _feature(list(map(len, values)), tf.int64)
            values, key = [item for each in values for item in each], f"{leaf.name}$ragged_values"
        if values:
            stored[key] = _feature(values, TYPES[leaf.type][3])
    return tf.train.Example(features={"feature": stored}).SerializeToString()


def _feature(values, dtype):
    if dtype == tf.float64:
        values, dtype = [repr(value).encode() for value in values], tf.string
    kinds = {tf.int64: "int64_list", tf.float32: "float_list", tf.string: "bytes_list"}
    return {kinds[dtype]: {"value": values}}

"""Reads whole tables for the tests, checking the promises of `FeatureRows` on the way."""

import json
import math
import pickle

import pyarrow as pa
import pyarrow.parquet as pq

from tft_sparse import tables


def opened(input, fitted=None, **options):
    return tables.open_table(input, tables.ReadOptions(**options), fitted=fitted)


def chunks(table, names=None, workers=1):
    names = list(table.features) if names is None else names
    table = pickle.loads(pickle.dumps(table))
    parts = pickle.loads(pickle.dumps(table.plan(names, workers)))
    found = [chunk for part in parts for chunk in table.read(part, names)]
    for chunk in found:
        assert chunk.batch.schema.names == names
        for name, array in zip(names, chunk.batch.columns, strict=True):
            assert array.type == table.features[name].arrow_type
            assert_compact(array)
        json.dumps([row.content for row in chunk.rejected], allow_nan=False)
    return found


def assert_compact(array):
    array.validate(full=True)
    assert (array.null_count, array.offset) == (0, 0)
    if pa.types.is_large_list(array.type):
        assert (array.offsets[0].as_py(), array.offsets[-1].as_py()) == (0, len(array.values))
        assert_compact(array.values)
    elif pa.types.is_large_binary(array.type) and len(array):
        assert array.buffers()[1][:8].to_pybytes() == bytes(8)


def lists(table, names=None, workers=1):
    """Each feature's rows as lists, with NaN spelt "nan" so that they compare."""
    result = {name: [] for name in names or table.features}
    for chunk in chunks(table, names, workers):
        for name, rows in chunk.batch.to_pydict().items():
            result[name] += comparable(rows)
    return result


def comparable(value):
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return "nan" if isinstance(value, float) and math.isnan(value) else value


def read(input, **options):
    return lists(opened(input, **options))


def rejected(table, workers=1):
    return [(r.row, r.column) for chunk in chunks(table, None, workers) for r in chunk.rejected]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_parquet(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def write_jsonl(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def write_schema(folder, **fields):
    """A BigQuery schema from keywords such as a="INT64" or b="REPEATED STRING"."""
    entries = []
    for name, spec in fields.items():
        mode, _, type = spec.rpartition(" ")
        entries.append({"name": name, "type": type, "mode": mode or "NULLABLE"})
    return write(folder / "schema.json", json.dumps(entries))

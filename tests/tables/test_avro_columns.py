"""The compiled decoder against fastavro's."""

import contextlib
import io
import random

import fastavro
import pytest

from tests.tables.reading import lists, opened
from tft_sparse.tables.formats import avro_columns, avro_files

TIMES = ("timestamp-millis", "timestamp-micros", "local-timestamp-micros", "time-micros")
SCALARS = [
    ("long", [0, -1, 2**63 - 1, -(2**63)]),
    ("int", [-(2**31), 64]),
    ("float", [0.5, float("nan")]),
    ("double", [0.1, -1e300]),
    ("boolean", [True, False]),
    ("string", ["", "é" * 70]),
    ("bytes", [b"", b"\xff\x00"]),
    ({"type": "int", "logicalType": "date"}, [-1, 20_000]),
    ({"type": "int", "logicalType": "time-millis"}, [0, 1234]),
    *(({"type": "long", "logicalType": name}, [0, 1234567]) for name in TIMES),
]


def random_type(rng, depth):
    """A type, and a function that gives values of it."""
    kind = rng.choice(["scalar", "enum", "array", "map", "record"] if depth else ["scalar"])
    name = f"t{rng.getrandbits(40)}"
    if kind == "record":
        fields = {f"f{n}": random_type(rng, depth - 1) for n in range(rng.randint(1, 3))}
        listed = [{"name": key, "type": each[0]} for key, each in fields.items()]
        own = {"type": kind, "name": name, "fields": listed}
    elif kind in ("array", "map"):
        items, item = random_type(rng, depth - 1)
        own = {"type": kind, "items" if kind == "array" else "values": items}
    elif kind == "enum":
        own, values = {"type": kind, "name": name, "symbols": ["A", "B"]}, ["A", "B"]
    else:
        own, values = rng.choice(SCALARS)
    branches = rng.choice([own, ["null", own], [own, "null"]])

    def value():
        if branches is not own and rng.random() < 0.3:
            return None
        if kind == "record":
            return {key: each[1]() for key, each in fields.items()}
        if kind in ("array", "map"):
            some = {f"k{n}": item() for n in range(rng.randrange(4))}
            return some if kind == "map" else list(some.values())
        return rng.choice(values)

    return branches, value


def record(**fields):
    listed = [{"name": name, "type": own} for name, own in fields.items()]
    return {"type": "record", "name": "row", "fields": listed}


@pytest.mark.parametrize("seed", range(12))
def test_both_decoders_give_the_same_features(seed, tmp_path, small_parts, monkeypatch):
    rng = random.Random(seed)
    fields = {f"c{n}": random_type(rng, 3) for n in range(6)}
    rows = [{name: each[1]() for name, each in fields.items()} for _ in range(100)]
    with open(path := tmp_path / "t.avro", "wb") as out:
        schema = record(**{name: each[0] for name, each in fields.items()})
        fastavro.writer(out, schema, rows, codec="deflate", sync_interval=300)
    table = opened(path, fill_int_lists=-7)
    expected = lists(table)
    monkeypatch.setattr(avro_files, "_SMALL_FILE", 0)
    monkeypatch.setattr(avro_files, "_rows", None)
    assert lists(table, workers=3) == expected


def test_other_schemas_go_to_fastavro(tmp_path, monkeypatch):
    monkeypatch.setattr(avro_files, "_SMALL_FILE", 0)
    with open(path := tmp_path / "t.avro", "wb") as out:
        fastavro.writer(out, record(u=["long", "string"]), [{"u": 1}, {"u": "a"}])
    assert lists(opened(path)) == {"u": [[b"1"], [b"a"]]}


def test_runs_of_items_with_their_sizes_and_damaged_rows():
    schema = fastavro.parse_schema(record(a={"type": "array", "items": ["null", "string"]}))
    decoder, content = avro_columns.Decoder(schema, {}), b"\x01\x06\x02\x02a\x04\x00\x02\x02b\x00"
    expected = fastavro.schemaless_reader(io.BytesIO(content), schema)
    assert decoder.decode(content, 1, ["a"]).to_pylist() == [expected] == [{"a": ["a", None, "b"]}]
    for damaged in (content[:-1], content + b"\x00", b"\xfe" * 9 + b"\x01", b"\x02\x02\x7e\x00"):
        with pytest.raises(ValueError, match="damaged"):
            decoder.decode(damaged, 1, ["a"])
    rng = random.Random(0)
    for _ in range(2000):  # Nothing may hang, or read outside the block.
        with contextlib.suppress(ValueError):
            assert len(decoder.decode(rng.randbytes(rng.randrange(12)), 2, ["a"])) == 2

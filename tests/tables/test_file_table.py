"""Listing, planning and reading files, whatever their format."""

import concurrent.futures
import gzip
import itertools
import json
import os
import struct

import fastavro
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from tests.output.object_store import counting
from tests.tables.reading import (
    chunks,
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
from tft_sparse.schema import limits
from tft_sparse.storage import files

ROWS = [{"n": n, "text": f"row {n}"} for n in range(500)]
EXPECTED = {"n": [[n] for n in range(500)], "text": [[b"row %d" % n] for n in range(500)]}


def parquet(path, rows):
    write_parquet(path, pa.Table.from_pylist(rows), row_group_size=200)


def parquet_in_many_groups(path, rows):
    write_parquet(path, pa.Table.from_pylist(rows), row_group_size=20)


def arrow(path, rows):
    pyarrow.feather.write_feather(pa.Table.from_pylist(rows), path, chunksize=20)


def orc(path, rows):
    pyarrow.orc.write_table(pa.Table.from_pylist(rows), path, stripe_size=100, batch_size=20)


def json_array(path, rows):
    write(path, json.dumps(rows, indent=1))


def csv(path, rows):
    write(path, "n,text\n" + "".join(f'{row["n"]},"{row["text"]}"\n' for row in rows))


def avro(path, rows):
    fields = [{"name": "n", "type": ["null", "long"]}, {"name": "text", "type": ["null", "string"]}]
    with open(path, "wb") as out:
        fastavro.writer(
            out, {"type": "record", "name": "r", "fields": fields}, rows, sync_interval=200
        )


def frame(record):
    from apache_beam.io.tfrecordio import _TFRecordUtil

    length = struct.pack("<Q", len(record))
    return b"".join(
        part + struct.pack("<I", _TFRecordUtil._masked_crc32c(part)) for part in (length, record)
    )


def examples(rows):
    from tfx_bsl.coders import example_coder

    types = {int: pa.int64(), float: pa.float32(), str: pa.binary(), bytes: pa.binary()}
    schema = pa.schema({key: pa.list_(types[type(value)]) for key, value in rows[0].items()})
    listed = [{key: [value] for key, value in row.items()} for row in rows]
    batch = pa.RecordBatch.from_pylist(listed, schema)
    return example_coder.RecordBatchToExamplesEncoder().encode(batch)


def tfrecord(path, rows):
    write(path, b"".join(map(frame, examples(rows))))


FORMATS = [
    (parquet, "parquet"),
    (parquet_in_many_groups, "parquet"),
    (arrow, "feather"),
    (orc, "orc"),
    (write_jsonl, "jsonl"),
    (json_array, "json"),
    (csv, "csv"),
    (avro, "avro"),
    (tfrecord, "tfrecord"),
]


@pytest.mark.parametrize(("writer", "extension"), FORMATS)
@pytest.mark.parametrize("workers", [1, 2, 7])
def test_one_large_file_is_split_with_every_row_once(
    writer, extension, workers, tmp_path, small_parts
):
    writer(path := tmp_path / f"data.{extension}", ROWS)
    table = opened(path)
    assert len(table.plan(["n"], workers)) == (1 if writer is json_array else workers)
    assert lists(table, workers=workers) == EXPECTED
    assert max(len(chunk.batch) for chunk in chunks(table)) <= 80
    assert table.rows in (500, None)


@pytest.mark.parametrize(("writer", "extension"), FORMATS)
def test_bad_rows_have_their_number_in_the_file(writer, extension, tmp_path, small_parts):
    rows = [{**row, "text": "x" if row["n"] in (3, 444) else "1"} for row in ROWS]
    writer(path := tmp_path / f"data.{extension}", rows)
    schema = write_schema(tmp_path, n="INT64", text="INT64")
    header = writer is csv
    with pytest.raises(
        Error, match=rf"data.{extension}, row {4 + header}, column 'text': 'x' is not INT64"
    ):
        read(path, schema=schema)
    table = opened(path, schema=schema, max_bad_rows=2)
    assert rejected(table, workers=3) == [(4 + header, "text"), (445 + header, "text")]
    # A pass that does not ask for the column at fault still leaves its rows out.
    assert lists(table, ["n"]) == {"n": [[n] for n in range(500) if n not in (3, 444)]}
    with pytest.raises(Error, match="--max-bad-rows 1 allows"):
        read(path, schema=schema, max_bad_rows=1)


@pytest.mark.parametrize(("writer", "extension"), FORMATS[4:])
def test_gzip_is_read_and_refused_when_cut(writer, extension, tmp_path, small_parts):
    writer(plain := tmp_path / "plain", ROWS)
    packed = gzip.compress(plain.read_bytes())
    path = write(tmp_path / f"DATA.{extension.upper()}.GZ", packed)
    assert lists(opened(path), workers=2) == EXPECTED
    for size in (len(packed) // 2, len(packed) - 3):
        with pytest.raises(Error, match="DATA"):
            read(write(path, packed[:size]))


@pytest.mark.parametrize(("writer", "extension"), [each for each in FORMATS if each[0] is not csv])
def test_format_shows_in_the_content_and_a_cut_file_is_refused(writer, extension, tmp_path):
    writer(path := tmp_path / "000000000000", ROWS)
    assert read(path) == EXPECTED
    with pytest.raises(Error, match="000000000000"):
        read(write(path, path.read_bytes()[:-7]))


def test_tiny_files_share_a_part_and_a_batch(tmp_path):
    for n in range(40):
        write_jsonl(tmp_path / f"day/{n:02}.jsonl", ROWS[n : n + 1])
    for litter in ("_SUCCESS", ".part.crc", "_temporary/0/x.jsonl", "day/empty.jsonl"):
        write(tmp_path / litter, "" if "empty" in litter else "litter")
    write(tmp_path / "out/manifest.json", "{}")
    table = tables.open_table(tmp_path, tables.ReadOptions(), exclude=lambda path: "/out/" in path)
    assert len(table.plan(["n"], 4)) == len(chunks(table)) == 1
    assert lists(table)["n"] == EXPECTED["n"][:40]
    assert read(f"{tmp_path}/*/0*.jsonl")["n"] == EXPECTED["n"][:10]


def test_long_rows_make_short_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_BYTES", 10_000)
    table = opened(write_parquet(tmp_path / "t.parquet", {"text": ["x" * 1000] * 100}))
    assert max(chunk.batch.get_total_buffer_size() for chunk in chunks(table)) <= 13_000
    assert lists(table) == {"text": [[b"x" * 1000]] * 100}


def test_parts_can_be_read_at_once(tmp_path, small_parts):
    table = opened(write_jsonl(tmp_path / "t.jsonl", ROWS))

    def numbers(part):
        return [n for chunk in table.read(part, ["n"]) for n in chunk.batch["n"].to_pylist()]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert [n for part in pool.map(numbers, table.plan(["n"], 4)) for n in part] == EXPECTED[
            "n"
        ]


def test_a_linked_folder_is_read_once_and_a_broken_link_is_refused(tmp_path):
    for folder in ("in/monday", "in/_logs", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "rows.jsonl").write_text(json.dumps({"from": folder}))
    (tmp_path / "in/latest").symlink_to(tmp_path / "in/monday")
    (tmp_path / "in/more").symlink_to(tmp_path / "elsewhere")
    assert sorted(read(tmp_path / "in")["from"]) == [[b"elsewhere"], [b"in/monday"]]
    (tmp_path / "in/gone.jsonl").symlink_to(tmp_path / "nowhere")
    with pytest.raises(Error, match="is a broken link"):
        opened(tmp_path / "in")


@pytest.mark.parametrize("writer", [parquet, write_jsonl])
def test_columns_in_folder_names(writer, tmp_path):
    root = tmp_path / "run=1"
    writer(root / "year=2024/zip=01234/part", ROWS[:1])
    writer(root / "year=2025/zip=__HIVE_DEFAULT_PARTITION__/part", ROWS[1:2])
    found = read(root, columns="n,year,zip")
    assert found == {"n": [[0], [1]], "year": [[2024], [2025]], "zip": [[b"01234"], []]}
    assert "run" not in opened(root).features


@pytest.mark.parametrize("change", [lambda path: write(path, '{"n": 1}\n'), os.remove])
def test_a_file_that_changes_is_noticed(change, tmp_path):
    table = opened(path := write_jsonl(tmp_path / "t.jsonl", ROWS))
    table.check_unchanged()
    change(path)
    for action in (table.check_unchanged, lambda: lists(table)):
        with pytest.raises(Error, match=r"t\.jsonl (changed|was removed) during the run"):
            action()


@pytest.mark.parametrize(
    ("input", "options", "message"),
    [
        ("absent.csv", {}, "does not exist"),
        ("*.avro", {}, "No files found"),
        ("", {}, "mixes formats"),
        ("notes/a.txt", {}, "--format"),
        ("notes/empty.jsonl", {}, "no columns"),
        ("t.jsonl", {"columns": "Text"}, "Did you mean 'text'"),
        ("t.parquet", {"columns": "txt"}, "Did you mean 'text'"),
        ("t.jsonl", {"fill": {"n": "x"}}, "--fill n: 'x' is not INT64"),
        ("t.jsonl", {"billing_project": "p"}, "--billing-project does not apply"),
        ("t.jsonl", {"allow_absent": "n"}, "is for --transform"),
        ("t.parquet", {"separator": ";"}, "--separator does not apply"),
        ("t.jsonl", {"format": "parquet"}, "Cannot read .*t.jsonl as Parquet"),
        ("t.jsonl", {"schema": "absent.json"}, "Cannot read the schema"),
    ],
)
def test_mistakes(input, options, message, tmp_path):
    write_jsonl(tmp_path / "t.jsonl", ROWS)
    parquet(tmp_path / "t.parquet", ROWS)
    if input:
        write(tmp_path / "notes/a.txt", "hello")
        write(tmp_path / "notes/empty.jsonl", "")
    with pytest.raises(Error, match=message):
        opened(tmp_path / input, **options)


def test_tfrecords_of_other_writers(tmp_path):
    no_kind, typed_empty = b"\n\x07\n\x05\n\x01n\x12\x00", b"\n\t\n\x07\n\x01n\x12\x02\x1a\x00"
    records = [*examples([{"n": 5}]), b"", no_kind, typed_empty, b"\xff", *examples([{"n": 0.5}])]
    table = opened(write(tmp_path / "t.tfrecord", b"".join(map(frame, records))), max_bad_rows=1)
    assert lists(table) == {"n": [[5.0], [], [], [], [0.5]]}
    assert rejected(table) == [(5, None)]
    with pytest.raises(Error, match="other messages"):
        read(write(tmp_path / "t.tfrecord", frame(records[0] + b"\x1a\x00")))


def test_avro_maps_unions_and_enums(tmp_path):
    fields = [
        {"name": "m", "type": {"type": "map", "values": "int"}},
        {"name": "u", "type": ["int", "double", "null"]},
        {"name": "e", "type": {"type": "enum", "name": "E", "symbols": ["A"]}},
        {"name": "again", "type": "E"},
    ]
    rows = [
        {"m": {"k": 0}, "u": 1, "e": "A", "again": "A"},
        {"m": {}, "u": 0.5, "e": "A", "again": "A"},
    ]
    with open(path := tmp_path / "t.avro", "wb") as out:
        fastavro.writer(
            out, {"type": "record", "name": "r", "fields": fields}, rows, codec="zstandard"
        )
    same = [[b"A"]] * 2
    assert read(path) == {
        "m.key": [[b"k"], []],
        "m.value": [[0], []],
        "u": [[1.0], [0.5]],
        "e": same,
        "again": same,
    }


@pytest.mark.parametrize(("writer", "extension"), FORMATS[1:])
def test_an_object_store(writer, extension, tmp_path, small_parts):
    writer(path := tmp_path / "t", ROWS)
    with counting():
        for name in ("t", "a/t", "a/b/t", "_temporary/t"):
            files.copy(str(path), f"objects://bucket/in/{name}.{extension}")
        for tail, count in {"": 3, "/": 3, "/*": 3, "/**/t.*": 3, f"/t.{extension}": 1}.items():
            found = lists(opened(f"objects://bucket/in{tail}"), workers=2)
            assert found == {name: rows * count for name, rows in EXPECTED.items()}
        assert len(read("objects://bucket")["n"]) == 1500
        with pytest.raises(Error, match="does not exist"):
            opened("objects://bucket/absent")


def test_a_tfrecord_file_inside_a_record_is_not_read_as_rows(tmp_path, small_parts):
    inner = b"".join(map(frame, examples(ROWS)))
    path = write(tmp_path / "t.tfrecord", b"".join(map(frame, examples([{"text": inner}]))))
    assert read(path) == {"text": [[inner]]}
    with pytest.raises(Error, match="records inside its records"):
        lists(opened(path), workers=2)


def test_row_groups_outside_a_part_are_not_read(tmp_path, small_parts, monkeypatch):
    parquet_in_many_groups(path := tmp_path / "t.parquet", ROWS)
    asked, original = [], pq.ParquetFile.iter_batches

    def spy(file, size, groups, fields, **keywords):
        asked.extend((group, *fields) for group in groups)
        return original(file, size, groups, fields, **keywords)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", spy)
    lists(opened(path), ["n"], workers=3)
    assert asked == [(group, "n") for group in range(25)]


@pytest.mark.parametrize(
    ("form", "nested"),
    [("plain", False), *itertools.product(["dictionary", "categories"], [False, True])],
)
def test_long_texts_behind_short_rows_are_not_decoded_all_at_once(
    form, nested, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "BATCH_BYTES", 100_000)
    texts = pa.array([None] * 20_000 + ["a", "z"] + ["x" * 10_000] * 1000)
    texts = texts.dictionary_encode() if form == "categories" else texts
    texts = pa.ListArray.from_arrays(range(len(texts) + 1), texts) if nested else texts
    pages = {"use_dictionary": False, "write_batch_size": 8} if form == "plain" else {}
    rows = pa.table({"x": texts})
    table = opened(
        rows if form == "categories" else write_parquet(tmp_path / "t.pq", rows, **pages)
    )
    before = pa.total_allocated_bytes()
    (part,) = table.plan(["x"], 1)
    assert max(pa.total_allocated_bytes() for _ in table.read(part, ["x"])) - before < 3 * 10**6

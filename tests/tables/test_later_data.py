"""Under --transform and at serving, data is read by the rules of the fit."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.tables.reading import (
    comparable,
    lists,
    opened,
    write,
    write_jsonl,
    write_parquet,
    write_schema,
)
from tft_sparse import tables
from tft_sparse.errors import Error


def fit(input, **options):
    return json.loads(json.dumps(opened(input, **options).describe()))


def served(description, request):
    batch = tables.RowReader(description)(request)
    return {name: comparable(rows) for name, rows in batch.to_pydict().items()}


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.csv", None])
def test_an_absent_column_is_refused_if_it_is_read(name, tmp_path):
    fitted, frame = fit([{"n": 1, "price": 0.5}]), pd.DataFrame({"n": [2], "prize": [1.5]})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_csv(tmp_path / "t.csv", index=False)
    later = tmp_path / name if name else frame
    with pytest.raises(Error, match=r"no column 'price'.*'prize'.*--allow-absent 'price'"):
        opened(later, fitted).only(["n", "price"])
    assert lists(opened(later, fitted).only(["n"]), ["n"]) == {"n": [[2]]}
    assert lists(opened(later, fitted, allow_absent="price")) == {"n": [[2]], "price": [[]]}


def test_a_column_that_is_renamed_from_one_file_to_the_next(tmp_path):
    fitted = fit([{"n": 1, "price": 0.5}])
    write_parquet(tmp_path / "1.parquet", {"n": [1]})
    write_parquet(tmp_path / "2.parquet", {"n": [2], "price": [1.5]})
    assert lists(opened(tmp_path, fitted))["price"] == [[], [1.5]]
    write_parquet(tmp_path / "3.parquet", {"n": [3], "cost": [2.5]})
    with pytest.raises(Error, match=r"no column 'price'.*cost"):
        lists(opened(tmp_path, fitted))
    assert lists(opened(tmp_path, fitted, allow_absent="price"))["price"] == [[], [1.5], []]


def test_a_list_of_records_that_is_always_empty_is_not_absent(tmp_path):
    later = write_jsonl(tmp_path / "t.jsonl", [{"e": []}])
    assert lists(opened(later, fit([{"e": [{"n": 1}]}]))) == {"e.n": [[]]}


@pytest.mark.parametrize("tail", ["", "/*.parquet", "/t.parquet"])
def test_a_partition_column_above_the_input(tail, tmp_path):
    write_parquet(tmp_path / "country=DE/t.parquet", {"n": [1]})
    later = opened(f"{tmp_path}/country=DE{tail}", fit(tmp_path))
    assert lists(later) == {"n": [[1]], "country": [[b"DE"]]}


@pytest.mark.parametrize(
    ("text", "options"), [("1.250;a\n", {"decimal": "comma"}), ("1.250;a\n0,5;b\n", {})]
)
def test_the_decimal_mark_is_stored(text, options, tmp_path):
    fitted = fit(write(tmp_path / "t.csv", "x;y\n" + text), **options)
    for later in ("x;y\n1.250;a\n", "x,y\n1.250,a\n"):
        assert lists(opened(write(tmp_path / "t.csv", later), fitted))["x"] == [[1250]]
    assert served(fitted, [{"x": "1.250"}, {"x": 2}])["x"] == [[1250], [2]]


def test_the_options_of_a_format_are_stored_for_that_format(tmp_path):
    options = {"column_names": "n,tags", "separator": "::", "list_separator": "|"}
    path = write(tmp_path / "t.dat", "1::é|b\n".encode("cp1252"))
    fitted = fit(path, encoding="cp1252", **options)
    expected = {"n": [[1]], "tags": [["é".encode(), b"b"]]}
    assert lists(opened(path, fitted)) == expected
    other = write_parquet(tmp_path / "t.parquet", {"n": [1], "tags": [["é", "b"]]})
    assert lists(opened(other, fitted)) == expected
    with pytest.raises(Error, match=r"looks like UTF-8.*--encoding utf-8"):
        opened(write(path, "tags::n\né|b::1\n"), fitted)
    assert lists(opened(path, fitted, encoding="utf-8")) == expected


def test_text_for_bytes_means_what_it_did_at_the_fit(tmp_path):
    fitted = fit(write_parquet(tmp_path / "t.parquet", {"x": [b"view"]}))
    words = write_jsonl(tmp_path / "words.jsonl", [{"x": "view"}])
    assert lists(opened(words, fitted)) == served(fitted, [{"x": "view"}]) == {"x": [[b"view"]]}
    export = write_jsonl(tmp_path / "export.jsonl", [{"x": "dmlldw=="}])
    with pytest.raises(Error, match="--bytes-as base64"):
        lists(opened(export, fitted))
    assert lists(opened(export, fitted, bytes_as="base64")) == {"x": [[b"view"]]}
    assert lists(opened(export, fitted, bytes_as="text")) == {"x": [[b"dmlldw=="]]}
    fitted = fit(export, schema=write_schema(tmp_path, x="BYTES"))
    assert (
        lists(opened(export, fitted)) == served(fitted, [{"x": "dmlldw=="}]) == {"x": [[b"view"]]}
    )


@pytest.mark.parametrize("options", [{}, {"types": {"zip": "string"}}])
def test_a_number_is_not_taken_for_text(options, tmp_path):
    fitted = fit(write(tmp_path / "t.csv", "zip,n\n01234,1\n"), **options)
    for request in ([{"zip": 1234}], pd.DataFrame({"zip": [1234]})):
        with pytest.raises(Error, match="1234 is not STRING"):
            served(fitted, request)
    later = write_parquet(tmp_path / "t.parquet", {"zip": [1234], "n": [1]})
    with pytest.raises(Error, match="--type zip=string"):
        lists(opened(later, fitted))
    assert lists(opened(later, fitted, types={"zip": "string"}))["zip"] == [[b"1234"]]


def test_a_number_is_text_if_it_was_at_the_fit(tmp_path):
    rows, schema = [{"id": 7}], write_schema(tmp_path, id="STRING")
    files = write_jsonl(tmp_path / "t.jsonl", rows), write_parquet(tmp_path / "t.pq", {"id": [7]})
    for source in (rows, *files):
        for options in ({"schema": schema}, {"types": {"id": "string"}}):
            assert served(fit(source, **options), [{"id": 7.0}]) == {"id": [[b"7"]]}


ROWS = [
    {"s": "a", "n": 20000003, "t": datetime.datetime(1970, 1, 1, 0, 0, 1), "l": ["x"]},
    {"s": None, "n": None, "t": None, "l": None},
]
FEATURES = {"s": [[b"a"], []], "n": [[20000003], []], "t": [[10**6], []], "l": [[b"x"], []]}


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.Table.from_pylist,
        pa.RecordBatch.from_pylist,
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows).astype({"s": "category"}),
        lambda rows: pd.DataFrame([rows[0], {}]).to_dict("records"),
        lambda rows: [rows[0], dict.fromkeys(rows[0], pd.NA)],
        lambda rows: [rows[0], dict.fromkeys(rows[0], np.float32("nan"))],
    ],
)
def test_every_form_of_a_table_in_memory(form):
    fitted = fit(ROWS)
    assert served(fitted, form(ROWS)) == lists(opened(form(ROWS), fitted)) == FEATURES
    others = {name: rows for name, rows in FEATURES.items() if name != "n"}
    assert lists(opened(form(ROWS)), list(others)) == others  # Among numbers, NaN is a float.


def test_a_frame_gives_what_its_parquet_file_gives(tmp_path, small_parts):
    frame = pd.DataFrame({"f": [0.5, np.nan] * 100, "v": [np.arange(2), np.arange(0)] * 100})
    frame.index.name = "id"
    frame.to_parquet(path := tmp_path / "t.parquet")
    assert len(opened(frame).plan(["f"], 3)) == 3
    assert lists(opened(frame), workers=3) == lists(opened(path), workers=3)
    assert lists(opened(frame))["id"] == [[n] for n in range(200)]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (pd.DataFrame({"n": [1, "a"]}), "one type.*column n"),
        (pd.DataFrame({"n": [2**53 + 1, None]}), "rounded already, to float64"),
        (pd.Series({"n": 1}), "must be dicts"),
        (7, "must be a path"),
    ],
)
def test_mistaken_requests(request_, message):
    with pytest.raises(Error, match=message):
        served(fit(ROWS), request_)

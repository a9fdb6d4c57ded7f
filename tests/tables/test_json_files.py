import json
from unittest import mock

import pytest
from hypothesis import given, strategies as st

from tests.tables.reading import lists, opened, read, rejected, write, write_jsonl, write_schema
from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.tables.formats import json_columns, json_rows, lines, parsed_blocks

ROWS = [{"id": 1, "tags": ["é", ""]}, {"id": 0, "tags": []}]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
EXPECTED = {"id": [[1], [0]], "tags": [["é".encode(), b""], []]}


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n".join(LINES) + "\r\n",
        "\r".join(LINES),
        "\n\n" + "\n \n".join(LINES) + "\n\n",
        "  " + "\n\t".join(LINES),
        json.dumps(ROWS),
        "\ufeff\n" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
        "[\n" + ",\n".join(LINES) + "\n]\n",
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_as_people_save_it(text, tmp_path):
    assert read(write(tmp_path / "DATA.JSON", text)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["\n".join(LINES), f"[{','.join(LINES)}]"])
def test_other_encodings_must_be_named(encoding, text, tmp_path):
    path = write(tmp_path / "t.json", text.encode(encoding))
    with pytest.raises(Error, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding) == EXPECTED


def test_inference_changes_no_value(tmp_path, small_parts):
    row = {"zip": "01234", "day": "2020-01-01", "id": 2**53 + 1, "n": 1, "late": None, "f": 0.5}
    write_jsonl(tmp_path / "1.jsonl", [row] * 200)
    write_jsonl(
        tmp_path / "2.jsonl",
        [*[row] * 200, {"n": 1.5, "late": [False], "new": {"x": 0}, "f": "NaN"}],
    )
    found = read(tmp_path)
    assert {name: (rows[0], rows[-1]) for name, rows in found.items()} == {
        "zip": ([b"01234"], []),
        "day": ([b"2020-01-01"], []),
        "id": ([2**53 + 1], []),
        "n": ([1.0], [1.5]),
        "late": ([], [0]),
        "f": ([0.5], ["nan"]),
        "new.x": ([], [0]),
    }


def test_clean_lines_stay_out_of_python(tmp_path, monkeypatch):
    rows = [{"id": str(n), "at": "2020-01-01 00:00:00 UTC", "v": [0.5, 1]} for n in range(300)]
    path, original, decoded = write_jsonl(tmp_path / "t.jsonl", rows), json_rows.from_lines, []

    def spy(*arguments):
        decoded.extend((block := original(*arguments)).rows)
        return block

    monkeypatch.setattr(json_rows, "from_lines", spy)
    assert len(read(path)["id"]) == 300
    schema = write_schema(tmp_path, id="INT64", at="TIMESTAMP", v="REPEATED FLOAT")
    assert read(path, schema=schema)["id"] == [[n] for n in range(300)]
    assert len(decoded) <= 4 * 64


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"n": "01"}', "'01' is not INT64.*--schema"),
        ('{"n": true}', "not INT64"),
        ('{"n": 18446744073709551615}', "too large for int64"),
        ('{"n": [1]}', "not INT64"),
        ('{"n": {"a": 1}}', "not INT64"),
        ('{"tags": "abc"}', "not a list"),
        ('{"tags": [1]}', "not STRING"),
        ('{"f": 1e309}', "too large for float64"),
        ('{"f": 99e308}', "too large for float64"),
        ('{"n": 1, "n": 2}', "twice"),
        ('{"n": 1} {"n": 2}', "not valid JSON"),
        ('{"n": ', "not valid JSON"),
        ("null", "not a JSON object"),
        ("[1]", "not a JSON object"),
        ('{"n":' + "[" * 100_000, "levels deep"),
    ],
    ids=lambda each: each[:20],
)
def test_bad_rows(line, message, tmp_path):
    good = '{"n": 1, "tags": ["a"], "f": 0.5}\n'
    path = write(tmp_path / "t.jsonl", f"{good}\n{good}{line}\n{good}")
    with pytest.raises(Error, match=rf"t\.jsonl, row 4.*{message}"):
        read(path)
    table = opened(path, max_bad_rows=1)
    assert [row for row, _ in rejected(table)] == [4]
    assert lists(table)["n"] == [[1]] * 3


def test_a_key_that_the_schema_lacks(tmp_path):
    path = write_jsonl(tmp_path / "t.jsonl", [{"price": 1}, {"prcie": 2}])
    schema = write_schema(tmp_path, price="FLOAT")
    with pytest.raises(Error, match="row 2, column 'prcie': is not in the schema"):
        read(path, schema=schema)
    assert read(path, schema=schema, columns="price") == {"price": [[1.0], []]}


@pytest.mark.parametrize(
    "text", ['[{"a": 1},\n{"a": 2}', '[{"a": 1}\n{"a": 2}]', '[{"a": 1}]\nx', '[{"a": 1},\n{a}]']
)
def test_a_broken_array_names_its_line(text, tmp_path):
    with pytest.raises(Error, match=r"t\.json, line 2"):
        read(write(tmp_path / "t.json", text))


TEXTS = st.text('a{}[],"\\\n é', max_size=6)


@given(
    st.lists(
        st.fixed_dictionaries({"s": TEXTS, "r": st.fixed_dictionaries({"s": TEXTS})}), min_size=1
    ),
    st.booleans(),
)
def test_an_array_gives_what_its_lines_give(tmp_path_factory, rows, indent):
    path = write(
        tmp_path_factory.mktemp("array") / "t.json", json.dumps(rows, indent=indent or None)
    )
    with (
        mock.patch.object(lines, "BLOCK_BYTES", 50),
        mock.patch.object(json_rows, "from_document", None),
    ):
        assert read(path) == read(rows)


def test_an_array_that_turns_irregular_gives_each_row_once(tmp_path, small_parts):
    rows = [{"n": n} for n in range(400)]
    table = opened(write(tmp_path / "t.json", json.dumps([*rows, 7, *rows])), max_bad_rows=1)
    assert lists(table) == read(rows * 2)
    assert rejected(table) == [(401, None)]


def test_a_text_longer_than_a_block_in_indented_objects(tmp_path, small_parts):
    text = 'a"\\' * 2000
    path = write(tmp_path / "t.json", json.dumps({"s": text}, indent=1) * 2)
    assert read(path) == {"s": [[text.encode()]] * 2}


def test_limits(tmp_path, monkeypatch, small_parts):
    path = tmp_path / "t.json"
    with pytest.raises(Error, match="64 levels deep"):
        opened(write(path, '{"a":' * 70 + "1" + "}" * 70))
    monkeypatch.setattr(limits, "MAX_FEATURES", 10)
    with pytest.raises(Error, match="more than 10 columns"):
        opened(write_jsonl(path, [{f"key{n}": n} for n in range(500)]))
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 1000)
    for text in ('{"a": "%s"}', '[{"a": "%s"}]'):
        with pytest.raises(Error, match="has a row of more than"):
            opened(write(path, text % ("x" * 5000)))


@pytest.mark.parametrize("most_bytes, is_kept", [(1 << 20, True), (0, False)])
def test_a_small_input_is_parsed_once(most_bytes, is_kept, tmp_path, monkeypatch):
    monkeypatch.setattr(parsed_blocks, "_MOST_BYTES", most_bytes)
    table = opened(write_jsonl(tmp_path / "t.jsonl", ROWS))
    with mock.patch.object(json_columns, "parse", wraps=json_columns.parse) as parse:
        assert lists(table) == EXPECTED
        assert lists(table, ["id"]) == {"id": EXPECTED["id"]}
    assert parse.called != is_kept


def test_rows_that_the_survey_parsed_never_stand_for_other_text(tmp_path):
    for name, id in {"a": 1, "b": 2, "c": 1}.items():
        write_jsonl(tmp_path / f"{name}.jsonl", [{"id": 0}, {"id": id}])
    assert read(tmp_path) == {"id": [[0], [1], [0], [2], [0], [1]]}


def test_blocks_parsed_before_a_column_widened_take_its_last_type(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    rows = [{"x": n} for n in range(40)] + [{"x": 0.5, "late": "a"}]
    assert read(write_jsonl(tmp_path / "t.jsonl", rows)) == {
        "x": [[row["x"]] for row in rows],
        "late": [[]] * 40 + [[b"a"]],
    }

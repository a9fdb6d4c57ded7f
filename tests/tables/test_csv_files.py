import csv

import pytest

from tests.tables.reading import lists, opened, read, rejected, write, write_schema
from tft_sparse.errors import Error
from tft_sparse.tables.formats import lines

CLEAN = 'id,name,price\n1,"Smith, Zoë",0.5\n2,,1250\n3,Li,\n'
EXPECTED = {
    "id": [[1], [2], [3]],
    "name": [["Smith, Zoë".encode()], [], [b"Li"]],
    "price": [[0.5], [1250.0], []],
}
SEMICOLONS = "id;name;price\n1;Smith, Zoë;0,5\n2;;1.250\n3;Li;\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN + "\n   \n",
        CLEAN.replace("\n", ",\n"),
        "Sales in March\n\n" + CLEAN,
        "Sales in March,,\n,,\n" + CLEAN,
        CLEAN.replace("id,name,price", " id ,name ,price "),
        CLEAN.replace("1250", '"1,250.00"'),
        "id; name; price\n1; Smith, Zoë; 0.5\n2; ; 1250\n3; Li; \n",
        CLEAN.replace("3,Li,", "id,name,price\n 3 ,Li,N/A"),
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "id;name;price\n1;Smith, Zoë;0.5\n2;;1250\n3;Li;\n",
        "id\tname\tprice\n1\tSmith, Zoë\t0.5\n2\t\t1250\n3\tLi\t\n",
        "id|name|price\n1|Smith, Zoë|0.5\n2||1250\n3|Li|\n",
    ],
)
def test_as_people_save_it(text, tmp_path):
    assert read(write(tmp_path / "DATA.CSV", text)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.partition("\n")[2], "--column-names", {"column_names": "id,name,price"}),
        ("Exported,today\n" + CLEAN, "--header-line", {"header_line": 2}),
        (
            CLEAN.replace("name", "id"),
            "two columns",
            {"header_line": 1, "column_names": "id,name,price"},
        ),
        ("Who,,What\n" + CLEAN, "--header-line", {"header_line": 2}),
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(content, message, options, tmp_path):
    path = write(tmp_path / "t.csv", content)
    with pytest.raises(Error, match=message):
        read(path)
    assert read(path, **options) == EXPECTED


@pytest.mark.parametrize(
    ("number", "point", "comma"), [("1.250", 1.25, 1250), ("1,250", 1250, 1.25)]
)
def test_a_mark_before_three_digits(number, point, comma, tmp_path):
    path = write(tmp_path / "t.csv", f"a;b\n{number};x\n7;y\n")
    for schema in (None, write_schema(tmp_path, a="FLOAT")):
        with pytest.raises(Error, match="--decimal"):
            read(path, schema=schema)
        assert read(path, schema=schema, decimal="point")["a"] == [[point], [7]]
        assert read(path, schema=schema, decimal="comma")["a"] == [[comma], [7]]


def test_inference_changes_no_value(tmp_path, small_parts):
    first = '1,1,1,1,true,NA,"",2020-01-01,\n'
    last = '01234,+49,18446744073709551616,1.5,FALSE,DE,"",2020-01-02,\n'
    path = write(
        tmp_path / "t.csv", "zip,phone,id,n,flag,country,empty,day,none\n" + first * 100 + last
    )
    assert {name: rows[0] + rows[-1] for name, rows in read(path).items()} == {
        "zip": [b"1", b"01234"],
        "phone": [b"1", b"+49"],
        "id": [b"1", b"18446744073709551616"],
        "n": [1.0, 1.5],
        "flag": [1, 0],
        "country": [b"NA", b"DE"],
        "empty": [b"", b""],
        "day": [b"2020-01-01", b"2020-01-02"],
        "none": [],
    }


@pytest.mark.parametrize("cell", ["#DIV/0!", "Total", "(4.75)", "4.75-", "\u22124", "$4", "1 250"])
def test_a_spreadsheets_odd_cell_does_not_make_numbers_text(cell, tmp_path):
    path = write(tmp_path / "t.csv", f"n,text\n1,a\n{cell},{cell}\n")
    with pytest.raises(Error, match="row 3, column 'n'"):
        read(path)
    assert read(path, columns="text") == {"text": [[b"a"], [cell.encode()]]}


def test_commas_in_numbers_without_semicolons(tmp_path):
    path = write(tmp_path / "t.tsv", "a\tb\n4,27\t1.250\n3\t2\n")
    assert read(path) == {"a": [[b"4,27"], [b"3"]], "b": [[1.25], [2.0]]}
    with pytest.raises(Error, match="--decimal"):
        read(write(path, "a\tb\n1,250\tx\n"))


def test_two_separators_that_fit_equally(tmp_path):
    path = write(tmp_path / "t.csv", "1;0,5\n2;1,5\n")
    with pytest.raises(Error, match="--separator"):
        read(path, column_names="a,b")
    assert read(path, column_names="a,b", separator=";") == {"a": [[1], [2]], "b": [[0.5], [1.5]]}


def test_cells_over_several_lines(tmp_path, small_parts):
    text = "n,text\n" + "".join(f'{n},"a\n""b"",\n{n}"\n' for n in range(200)) + '5,a 3" disk\n6\n'
    table = opened(write(tmp_path / "t.csv", text), max_bad_rows=1)
    expected = [[b'a\n"b",\n%d' % n] for n in range(200)] + [[b'a 3" disk']]
    assert lists(table, workers=4)["text"] == expected
    assert rejected(table) == [(603, None)]


@pytest.mark.parametrize("cell", ['"Stop" she said', '"never closed'])
def test_a_stray_quote_swallows_nothing(cell, tmp_path):
    path = write(tmp_path / "t.tsv", f"n\ttext\n1\t{cell}\n2\tnext\n")
    with pytest.raises(Error, match=r"line 2.*--quote none"):
        read(path)
    assert read(path, quote="none")["text"] == [[cell.encode()], [b"next"]]


def test_columns_are_matched_by_name_across_files(tmp_path):
    write(tmp_path / "1.csv", "a,b\n1,x\n")
    write(tmp_path / "2.csv", "c,a\nz,0.5\n")
    write(tmp_path / "3.csv", "a,b\n")
    assert read(tmp_path) == {"a": [[1.0], [0.5]], "b": [[b"x"], []], "c": [[], [b"z"]]}


def test_one_column(tmp_path):
    assert read(write(tmp_path / "t.tsv", "text\nyes, please\nno\n")) == {
        "text": [[b"yes, please"], [b"no"]]
    }


def test_schema(tmp_path):
    path = write(tmp_path / "t.csv", "zip,day,other\n007,1970-01-02,x\n8,,y\n")
    schema = write_schema(tmp_path, zip="REQUIRED INT64", day="DATE")
    assert read(path, schema=schema) == {"zip": [[7], [8]], "day": [[1], []]}
    assert read(tmp_path, schema=write_schema(tmp_path, Day="DATE")) == {"Day": [[1], []]}
    with pytest.raises(Error, match="no column 'days'"):
        read(path, schema=write_schema(tmp_path, zip="INT64", days="DATE"))
    with pytest.raises(Error, match="--list-separator"):
        read(path, schema=write_schema(tmp_path, other="REPEATED STRING"))


@pytest.mark.parametrize("options", [{}, {"header_line": 1}, {"column_names": "genres"}])
def test_one_column_whose_values_have_bars(options, tmp_path):
    path = write(tmp_path / "t.csv", "genres\nAction|Comedy\nDrama|War\nNoir|Epic\n")
    expected = [[b"Action|Comedy"], [b"Drama|War"], [b"Noir|Epic"]]
    assert read(path, **options) == {"genres": expected}


@pytest.mark.parametrize(
    "text",
    [
        "fine film\tgood\ndull plot\tbad\n",
        "u1,red\nu2,blue\nu17,green\n",
        "ann,NA\nbob,4\n",
        "ann,true\nbob,false\n",
        "1::F::25\n2::M::35\n",
        "text\nyes, please\nno, thanks\n",
    ],
)
def test_a_row_is_not_taken_for_the_header(text, tmp_path):
    with pytest.raises(Error, match=r"may not be a header.*--column-names"):
        read(write(tmp_path / "t.csv", text))


def test_a_separator_of_several_characters(tmp_path):
    path = write(tmp_path / "t.dat", '1::a: b::\n2::"c::d"::5\n3::e\n')
    table = opened(path, separator="::", column_names="n,s,m", max_bad_rows=1)
    assert lists(table) == {"n": [[1], [2]], "s": [[b"a: b"], [b"c::d"]], "m": [[], [5]]}
    assert rejected(table) == [(3, None)]


def test_a_decimal_comma_in_every_row(tmp_path):
    path = write(tmp_path / "t.csv", "id;price;tags\n1;19,5;a|b\n2;0,25;c\n")
    assert read(path) == {"id": [[1], [2]], "price": [[19.5], [0.25]], "tags": [[b"a|b"], [b"c"]]}


def test_a_row_of_nulls(tmp_path):
    assert read(write(tmp_path / "t.csv", "a,b\n1,2\n,\n3,4\n"))["a"] == [[1], [], [3]]
    for text, kept in (("a,b\n1,2\n,\n", [[1], []]), ("a\n\n1\n", [[], [1]])):
        path = write(tmp_path / "t.csv", text)
        with pytest.raises(Error, match=r"line \d has no values.*--empty-rows"):
            read(path)
        assert read(path, empty_rows="keep")["a"] == kept
        assert read(path, empty_rows="skip")["a"] == [[1]]


def test_a_file_is_not_divided_within_a_cell(tmp_path, small_parts, monkeypatch):
    monkeypatch.setattr(lines, "SAMPLE_BYTES", 100)
    schema, plain = write_schema(tmp_path, text="STRING"), "n,text\n" + "1,a\n" * 500

    def texts(count):
        path = write(tmp_path / "t.csv", plain + '2,"' + "3,b\n" * count + '"\n' + "1,a\n" * 500)
        assert lists(opened(path), workers=2)["text"][500] == [b"3,b\n" * count]
        return lists(opened(path, schema=schema), workers=2)["text"]

    assert texts(100)[500:502] == [[b"3,b\n" * 100], [b"a"]]
    with pytest.raises(Error, match="divided within it"):
        texts(5000)


def test_the_csv_modules_limit_is_left_alone(tmp_path):
    before = csv.field_size_limit(1000)
    try:
        assert read(write(tmp_path / "t.csv", f"n,text\n1,{'x' * 5000}\n"))["n"] == [[1]]
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(before)

"""--where, --query and --limit."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tft_sparse as tfs
from tests.steps.stepping import BY_USER, EVENTS, stepped
from tft_sparse.tables.steps import sql

DAYS = [datetime.date(2025, 5, 31), datetime.date(2025, 6, 1), datetime.date(2025, 6, 2)]
TABLE = pa.table(
    {
        "n": [0, 1, 2],
        "day": DAYS,
        "items": [["a"], [], ["b"]],
        "geo": [{"city": "Oslo"}, None, {"city": "Rome"}],
        "price": [0.1, 0.10000000001, 0.2],
        'odd "name"; --': [1, 2, 3],
    }
)


def write_lines(path, rows, tail=""):
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows) + tail)
    return path


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("day >= '2025-06-01' AND len(items) > 0", [2]),
        ("GEO.city <> 'Oslo' -- NULL does not pass", [2]),
        ("geo IS NULL", [1]),
        ("price > 0.1", [1, 2]),  # float32 could not tell the first two apart.
        ('"odd ""name""; --" = 2', [1]),
        ("true", [0, 1, 2]),
        ("day::DATE < current_date AND now() > TIMESTAMP '2025-07-01'", [0, 1, 2]),
    ],
)
def test_where_sees_the_sources_own_columns_even_those_left_out(tmp_path, where, expected):
    pq.write_table(TABLE, parquet := tmp_path / "it's [1].parquet")
    for input in (parquet, write_lines(tmp_path / "in.jsonl", TABLE.to_pylist()), TABLE):
        result = stepped(input, where=where, columns="n")
        assert result.rows == [{"n": [n]} for n in expected]
        assert (result.counts["rows_read"], result.counts["rows_filtered"]) == (
            3,
            3 - len(expected),
        )


def test_the_clock_stands_still_between_passes():
    now = sql.Expression("epoch_us(current_timestamp) + epoch_us(now())", "--where", "BIGINT")
    row = pa.record_batch({"n": [0]})
    assert now(row) == now(row)


def test_a_bad_row_does_not_show_a_column_that_only_sql_read():
    rows = [{"n": [None, 1], "ssn": "secret"}, {"n": [2], "ssn": "x"}]
    result = stepped(rows, where="ssn <> ''", columns="n", max_bad_rows=1)
    assert [(row.row, row.content) for row in result.rejected] == [(1, {"n": [None, 1]})]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "n >"}, "--where: Parser Error"),
        ({"where": "true; DROP TABLE x"}, "--where: Parser Error"),
        ({"where": "m > 1"}, r'(?s)--where: .*"m".*The columns are: n, day'),
        ({"where": "n > avg(n)"}, "aggregate"),
        ({"where": "row_number() OVER () < 2"}, "window"),
        ({"where": "random() < 0.5"}, r"random\(\) would give other values"),
        ({"where": "items[1]::INT > 0"}, "--where: Conversion Error"),
        ({"where": "n IN (FROM 'ids.csv')"}, "--where: "),
        ({"where": ""}, "takes a SQL expression"),
        ({"query": "SELEC 1"}, "--query: Parser Error"),
        ({"query": "SELECT m FROM input"}, '--query: .*"m"'),
        ({"query": "SELECT n FROM events"}, "--query: .*events"),
        ({"query": "SELECT items[1]::INT FROM input"}, "--query: Conversion Error"),
        ({"query": "SELECT 1; SELECT 2"}, "one SELECT"),
        ({"query": "CREATE TABLE t AS FROM input"}, "one SELECT"),
        ({"query": "SELECT to_days(n::INT) AS gap FROM input"}, r"'gap'.*epoch\("),
        ({"limit": 0}, "1 or more"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(tfs.Error, match=message):
        stepped(TABLE, **options)


def test_columns_that_differ_in_case_are_told_apart_or_refused():
    rows = [{"a": 1, "A": 2}, {"a": 2, "A": 1}]
    assert stepped(rows, where="A = 1").rows == [{"a": [2], "A": [1]}]
    with pytest.raises(tfs.Error, match="cannot tell two columns 'a' apart"):
        stepped(rows, where="a < A")


def test_no_extension_is_installed_or_loaded():
    settings = "FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert stepped(TABLE, query=settings, columns="value").column("value") == [["false"], ["false"]]


def test_a_query_comes_first_and_may_read_its_input_twice():
    busy = "SELECT user FROM input GROUP BY user HAVING count(*) > 1"
    query = f"SELECT user, item, ts * 10 AS ts FROM input JOIN ({busy}) USING (user);"
    result = stepped(EVENTS, query=query, where="ts < 30", columns="user,item", **BY_USER)
    assert result.rows == [{"user": ["u1"], "item": ["a", "b"]}]
    assert (result.steps["query_rows_read"], result.counts["rows_read"]) == (4, 3)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) AS n FROM input a NATURAL JOIN input b WHERE a.user <> ''",
        "SELECT count(DISTINCT e) AS n FROM input e WHERE user <> ''",
        "SELECT max(c) - 1 AS n FROM input AS e(a, b, c)",
        "SELECT count(*) AS n FROM input",
    ],
)
def test_a_query_gets_the_columns_that_it_reads_without_naming_them(query):
    assert stepped(EVENTS, query=query).rows == [{"n": [4]}]


def test_the_bad_rows_of_a_querys_input_are_accounted_for(tmp_path):
    path = write_lines(tmp_path / "in.jsonl", EVENTS, "{broken\n")
    result = stepped(path, query="SELECT max(ts) AS ts FROM input", max_bad_rows=1)
    assert (result.rows, [row.row for row in result.rejected]) == ([{"ts": [5]}], [5])
    assert (result.counts["rows_read"], result.counts["rows_rejected"]) == (2, 1)


@pytest.mark.parametrize(("where", "expected"), [(None, [0, 1, 2]), ("n % 4 = 3", [3, 7, 11])])
def test_a_limit_does_not_read_or_survey_the_rest(tmp_path, where, expected):
    write_lines(tmp_path / "a.jsonl", [{"n": n} for n in range(20)], "{broken\n")
    (tmp_path / "b.jsonl").write_bytes(b"\x1f\x8b\x08 is not gzip")
    result = stepped(tmp_path, limit=3, where=where)
    assert result.rows == [{"n": [n]} for n in expected]
    assert result.counts["rows_read"] == expected[-1] + 1


def test_a_bad_row_does_not_show_a_column_that_the_query_leaves_out():
    rows = [{"n": n, "ssn": "secret"} for n in (1, 2, "x")]
    result = stepped(rows, query="SELECT n FROM input", max_bad_rows=1)
    assert [row.content for row in result.rejected] == [{"n": "x"}]


def test_a_limit_surveys_as_far_as_its_rows_lie(tmp_path):
    write_lines(tmp_path / "a.jsonl", [{"n": 1}] * 3)
    write_lines(tmp_path / "b.jsonl", [{"n": 2.5, "late": "x"}] * 3)
    for where in ("n > 2", "late = 'x'"):
        assert stepped(tmp_path, limit=1, where=where).rows == [{"n": [2.5], "late": ["x"]}]


def test_a_bad_row_before_the_limit_still_stops_the_job(tmp_path):
    (path := tmp_path / "in.jsonl").write_text('{"n": 1}\n{broken\n{"n": 2}\n')
    with pytest.raises(tfs.Error, match=r"row 2.*pass --max-bad-rows N"):
        stepped(path, limit=2)

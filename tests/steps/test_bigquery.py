"""The steps on BigQuery, through Google's client and a stand-in server."""

import pyarrow as pa
import pytest

import tft_sparse as tfs
from tests.bigquery.conftest import bigquery as bigquery
from tests.steps.cases import cases, in_one_order
from tests.steps.stepping import stepped
from tft_sparse.tables.bigquery import queries


@pytest.fixture
def server(bigquery, monkeypatch):
    monkeypatch.setattr("tft_sparse.tables.table._SMALLEST_PART", 1000)
    return bigquery


def test_every_step_but_its_own_sql(server):
    (case,) = cases(1)
    # Ties go by the values here, so the times are made distinct.
    table = case.table.append_column("place", pa.array(range(len(case.table))))
    server.put("p.d.t", table)
    options = {**case.options, "where": None, "order_by": "ts,place"}
    found, expected = stepped("bq://p.d.t", **options), stepped(table, **options)
    assert found.counts == expected.counts
    for split, rows in expected.splits.items():
        assert in_one_order(found.splits[split]) == in_one_order(rows) != []


def test_a_limit_gives_that_many_rows(server):
    server.put("p.d.t", pa.table({"n": range(500)}))
    assert stepped("bq://p.d.t", limit=15).column("n") == [[n] for n in range(15)]


def test_a_query_runs_once_however_often_the_steps_open_it(server, tmp_path, monkeypatch):
    server.queries["SELECT 1"] = pa.table({"n": range(6), "fold": ["a", "b"] * 3})
    tfs.run([{"n": 1}], tmp_path / "fit")
    run, runs = queries.run, []
    monkeypatch.setattr(queries, "run", lambda *given: runs.append(given) or run(*given))
    options = {"query": "SELECT 1", "split": "a,b", "split_by": "fold"}
    later = tfs.run("bq://p", tmp_path / "later", transform=tmp_path / "fit", **options)
    assert (later.rows_written, len(runs)) == (6, 1)

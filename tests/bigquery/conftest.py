import pytest

from benchmarks.bigquery_server import BigQueryServer
from tft_sparse.tables.bigquery import sessions


@pytest.fixture
def bigquery(monkeypatch):
    monkeypatch.setattr(sessions, "_PAUSES", (0.001,) * 3)
    with BigQueryServer({}, rows_per_message=10) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server

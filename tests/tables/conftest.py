import pytest

from benchmarks.bigquery_server import BigQueryServer
from tft_sparse.schema import limits
from tft_sparse.tables import table
from tft_sparse.tables.formats import lines


@pytest.fixture
def small_parts(monkeypatch):
    """Makes small files divide into parts, blocks and batches as large ones do."""
    monkeypatch.setattr(table, "_SMALLEST_PART", 100)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 700)
    monkeypatch.setattr(limits, "BATCH_ROWS", 64)


@pytest.fixture
def bigquery(monkeypatch):
    with BigQueryServer({}, rows_per_message=10) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server

import pytest

from tft_sparse.schema import limits


@pytest.fixture
def small_pieces(monkeypatch):
    """A small table then has several parts, partitions, batches and staged files.

    Its larger partitions are sorted by DuckDB, and the others in memory.
    """
    monkeypatch.setattr("tft_sparse.tables.table._SMALLEST_PART", 3000)
    monkeypatch.setattr("tft_sparse.tables.steps.sorting._PARTITIONS_PER_PART", 1)
    monkeypatch.setattr("tft_sparse.tables.steps.sorting._DEALT_BYTES", 2000)
    monkeypatch.setattr("tft_sparse.tables.steps.ordering._HELD_BYTES", 2500)
    monkeypatch.setattr(limits, "BATCH_BYTES", 1500)
    monkeypatch.setattr(limits, "PART_BYTES", 8000)

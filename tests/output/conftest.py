import pytest

from tests.output import object_store
from tft_sparse.storage import remote


@pytest.fixture(params=["disk", "object store"])
def output(request, tmp_path, monkeypatch):
    """Where an output may go, on each kind of storage. The brackets must not act as a pattern."""
    if request.param == "disk":
        return str(tmp_path / "out[1]")
    monkeypatch.setattr(object_store, "OBJECTS", {})
    monkeypatch.setattr(remote, "PULSE_SECONDS", 0.001)
    return "objects://bucket/out[1]"

"""The passes are plain functions: a loop that starts no pipeline gets the Beam run's output."""

import apache_beam as beam
import pytest
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import rows_of, write_parquet
from tft_sparse.engines.loop import Loop
from tft_sparse.job.launcher import launch
from tft_sparse.job.options import Job

SPLITS = {"split": "train=3,eval=1", "split_key": "row"}


def chained(x):
    ids = tfs.compute_and_apply_vocabulary(x["tags"], name="tags", top_k=5)
    return {"row": x["row"], "z": tfs.scale_to_z_score(tfs.reduce_sum(ids)), "ids": ids}


def with_stock_steps(x):
    return {**chained(x), "stock": tft.compute_and_apply_vocabulary(x["tags"])}


@pytest.mark.parametrize("function", [chained, with_stock_steps])
def test_a_loop_gives_what_beam_gives(tmp_path, monkeypatch, function):
    tags = [[f"t{row * step % 11}" for step in range(row % 4)] for row in range(200)]
    source = write_parquet(tmp_path, {"row": range(200), "tags": tags})
    by_beam = tfs.run(source, tmp_path / "beam", function, **SPLITS)
    if function is chained:  # tft.vocabulary itself is made of Beam steps.
        monkeypatch.delattr(beam.Pipeline, "run")
    by_loop, _ = launch(Job(source, tmp_path / "loop", function, **SPLITS), Loop())
    assert (by_loop.features, by_loop.vocabularies) == (by_beam.features, by_beam.vocabularies)
    for split in by_beam.splits:
        assert rows_of(tmp_path / "loop", split) == rows_of(tmp_path / "beam", split) != []

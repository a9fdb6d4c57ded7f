import os

import pytest

from tests.output.outputs import contents, publish, stage
from tft_sparse.errors import Error
from tft_sparse.output import claim, layout
from tft_sparse.output.folder import OutputFolder
from tft_sparse.output.verify import verify
from tft_sparse.storage import files

on_object_store = pytest.mark.parametrize("output", ["object store"], indirect=True)


def test_a_second_run_is_refused_and_the_first_is_unharmed(output, monkeypatch):
    monkeypatch.setattr(claim, "SILENT_PULSES", 10_000)
    with OutputFolder(output) as first:
        arguments = stage(first, "first")
        for overwrite in (False, True):
            with pytest.raises(Error, match="Another run is writing"):
                publish(output, "second", overwrite=overwrite)
        first.commit(*arguments)
    assert verify(output).input == "first"


def test_the_lock_of_a_dead_run_and_its_leftovers_go(tmp_path):
    dead = OutputFolder(tmp_path).__enter__()
    stage(dead, "dead")
    os.close(dead._claim._descriptor)
    publish(tmp_path, "next")
    assert not (tmp_path / layout.WORK).exists()


@on_object_store
def test_a_silent_run_is_taken_over_and_cannot_commit_when_it_wakes(output, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(claim.Lease, "_beat", lambda self: None)
        asleep = OutputFolder(output, overwrite=True).__enter__()
    stage(asleep, "asleep")
    publish(output, "next")
    after = contents(output)
    assert not any(path.startswith(layout.WORK) for path in after)
    with pytest.raises(Error, match="lost its claim"):
        asleep.commit(*stage(asleep, "asleep"))
    asleep.__exit__(None, None, None)
    assert contents(output) == after


@on_object_store
def test_of_two_runs_that_start_together_the_slower_is_refused(output, monkeypatch):
    monkeypatch.setattr(claim.Lease, "_clear_dead_leases", lambda *_: None)
    with OutputFolder(output) as first:
        with pytest.raises(Error, match="Another run is writing"):
            publish(output, "second")
        first.commit(*stage(first, "first"))


def test_a_run_whose_folder_was_deleted_leaves_its_successor_alone(tmp_path):
    with OutputFolder(tmp_path) as first:
        files.delete_tree(f"{tmp_path}/{layout.WORK}")
        second = OutputFolder(tmp_path).__enter__()
        with pytest.raises(Error, match="lost its claim"):
            first.commit(*stage(first, "first"))
    second.commit(*stage(second, "second"))
    second.__exit__(None, None, None)
    assert verify(tmp_path).input == "second"

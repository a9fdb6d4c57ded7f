import os

import pytest

from tests.output.outputs import contents, publish, stage
from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.folder import OutputFolder
from tft_sparse.output.verify import verify
from tft_sparse.storage import files, remote

on_object_store = pytest.mark.parametrize("output", ["object store"], indirect=True)


def test_a_second_run_is_refused_and_the_first_is_unharmed(output, monkeypatch):
    monkeypatch.setattr(remote, "SILENT_PULSES", 10_000)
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
        patch.setattr(remote.Lease, "_beat", lambda self: None)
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
    monkeypatch.setattr(remote.Lease, "_clear_dead_leases", lambda *_: None)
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


def test_a_worker_commits_under_its_launchers_claim(output, monkeypatch):
    monkeypatch.setattr(remote, "SILENT_PULSES", 10_000)
    with OutputFolder(output) as launcher:
        arguments = stage(launcher, "rows")
        with pytest.raises(RuntimeError), OutputFolder(output, staging=launcher.staging):
            raise RuntimeError("the first attempt")
        with OutputFolder(output, staging=launcher.staging) as worker:
            worker.commit(*arguments)
        with pytest.raises(Error, match="Another run is writing"):
            publish(output, "rival", overwrite=True)
    assert verify(output).input == "rows"
    assert not any(path.startswith(layout.WORK) for path in contents(output))


def test_a_worker_outlives_its_launcher_unless_another_run_took_over(tmp_path):
    def orphan(output):
        launcher = OutputFolder(output).__enter__()
        os.close(launcher._claim._descriptor)
        return OutputFolder(output, staging=launcher.staging), stage(launcher, "orphan")

    worker, arguments = orphan(tmp_path / "a")
    with worker:
        worker.commit(*arguments)
    assert verify(tmp_path / "a").input == "orphan"

    worker, arguments = orphan(tmp_path / "b")
    with OutputFolder(tmp_path / "b"), pytest.raises(Error, match="Another run is writing"):
        worker.__enter__()

"""Clusters run a bundle again after a failure, and sometimes twice at once."""

import itertools

import pytest

from tests.clusters.jobs import ROWS, arguments, written
from tft_sparse.cli import main
from tft_sparse.job.write import WritePass
from tft_sparse.job.writer import Writer


@pytest.fixture
def failures(monkeypatch):
    """Makes a worker fail once, after it has written rows. Gives a list that notes the failure."""
    append, calls, failures = Writer._append, itertools.count(), []

    def append_and_fail_once(self, prepared):
        append(self, prepared)
        if next(calls) == 1:
            failures.append(OSError("the worker lost its connection"))
            raise failures[0]

    monkeypatch.setattr(Writer, "_append", append_and_fail_once)
    return failures


@pytest.mark.cluster
def test_a_failed_bundle_leaves_nothing_and_the_next_run_succeeds(
    folder, expected, tmp_path, failures, capsys
):
    assert main(arguments(folder, tmp_path / "out")) == 1
    assert "lost its connection" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert main(arguments(folder, tmp_path / "out")) == 0
    assert written(tmp_path / "out") == expected


def test_a_retried_bundle_adds_no_records(folder, expected, tmp_path, failures, monkeypatch):
    write = WritePass.map

    def write_with_retry(*arguments):
        try:
            return list(write(*arguments))
        except OSError:
            return list(write(*arguments))

    monkeypatch.setattr(WritePass, "map", write_with_retry)
    assert main(arguments(folder, tmp_path)) == 0
    assert failures
    assert written(tmp_path) == expected


def test_running_every_bundle_twice_adds_no_records(folder, expected, tmp_path, monkeypatch):
    append, rows = Writer._append, []

    def counted(self, prepared):
        rows.append(len(prepared.values["id"]))
        append(self, prepared)

    monkeypatch.setattr(Writer, "_append", counted)
    assert main(arguments(folder, tmp_path, "--direct_runner_bundle_repeat=1")) == 0
    assert sum(rows) == 2 * ROWS
    assert written(tmp_path) == expected

"""Dataflow, as far as it goes with no network."""

import pathlib
import re
import shlex
import socket
from unittest import mock

import pytest
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner

from tests.clusters.jobs import arguments
from tests.output import object_store
from tft_sparse.cli import main
from tft_sparse.engines.beam.runner import Runner
from tft_sparse.storage import files

ROOT = pathlib.Path(__file__).parents[2]
OFFLINE = ["--dry_run=true", "--no_auth", "--experiments=disable_logging_submission_environment"]


@pytest.fixture
def options(monkeypatch):
    """The Beam options of the documented launch command, as a dry run."""

    def no_network(*_, **__):
        pytest.fail("A dry run tried to reach the network.")

    monkeypatch.setattr(socket, "getaddrinfo", no_network)
    monkeypatch.setattr(socket.socket, "connect", no_network)
    page = (ROOT / "docs/production.md").read_text().replace("\\\n", "")
    return [*shlex.split(re.search(r"--runner DataflowRunner.*", page)[0]), *OFFLINE]


def test_the_documented_command_builds_a_graph(folder, options, monkeypatch, capsys):
    run, jobs = DataflowRunner.run_pipeline, []

    def run_and_keep(*arguments):
        result = run(*arguments)
        jobs.append(result.job)
        return result

    monkeypatch.setattr(DataflowRunner, "run_pipeline", run_and_keep)
    monkeypatch.setattr(object_store, "OBJECTS", {})
    files.copy(f"{folder}/in/0.parquet", source := "objects://bucket/in/0.parquet")
    assert main(arguments(folder, "objects://bucket/out", *options, input=source)) == 1
    assert "Dry run: the job graph was built" in capsys.readouterr().err
    assert list(object_store.OBJECTS) == [source]

    (job,) = jobs
    components = job.proto_pipeline.components
    steps = {step.unique_name for step in components.transforms.values()}
    assert {"Fit/Save", "Write/Write"} <= steps
    (environment,) = components.environments.values()
    assert b"$IMAGE" in environment.payload
    assert any(b"tft_sparse-" in sent.role_payload for sent in environment.dependencies)


def test_ctrl_c_cancels_the_job_on_the_cluster(options, monkeypatch):
    launched = mock.Mock(**{"wait_until_finish.side_effect": KeyboardInterrupt})
    monkeypatch.setattr(DataflowRunner, "run_pipeline", lambda *_: launched)
    with pytest.raises(KeyboardInterrupt):
        Runner(options).execute(lambda pipeline: None)
    launched.cancel.assert_called_once()


def test_a_local_path_is_refused_at_the_start(folder, options, tmp_path, capsys):
    assert main(arguments(folder, tmp_path, *options)) == 1
    assert "Dataflow's workers cannot see" in capsys.readouterr().err


@pytest.mark.parametrize("file", ["Dockerfile", "docs/production.md"])
def test_the_image_and_the_docs_name_the_pinned_beam_version(file):
    pinned = re.search(r"apache-beam==(.*)", (ROOT / "constraints.txt").read_text())[1]
    assert pinned in (ROOT / file).read_text()

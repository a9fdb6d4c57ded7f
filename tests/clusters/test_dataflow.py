"""Dataflow, as far as it goes with no network."""

import pathlib
import re
import shlex
import socket
from unittest import mock

import pytest
from apache_beam.options import pipeline_options
from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult, DataflowRunner

from tests.clusters.jobs import arguments
from tests.output import object_store
from tft_sparse.cli import main
from tft_sparse.engines.choosing import open_engine
from tft_sparse.engines.passes import Once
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
    return [*shlex.split(re.search(r"--runner DataflowRunner --project.*", page)[0]), *OFFLINE]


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
    assert {"analyzing/Map", "Save/Finish", "writing/Map"} <= steps
    (environment,) = components.environments.values()
    assert b"$IMAGE" in environment.payload
    assert any(b"tft_sparse-" in sent.role_payload for sent in environment.dependencies)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit, ConnectionError])
def test_a_launcher_that_stops_cancels_the_job_whose_page_it_showed(
    options, monkeypatch, tmp_path, capsys, stop
):
    launched = mock.create_autospec(DataflowPipelineResult, instance=True)
    launched.wait_until_finish.side_effect, launched.job_id.return_value = stop, "job-1"

    def launch(*_):
        # Until here it is a dry run, or Beam would look at the bucket while checking its options.
        engine.options.view_as(pipeline_options.TestOptions).dry_run = False
        return launched

    monkeypatch.setattr(DataflowRunner, "run_pipeline", launch)
    with pytest.raises(stop), open_engine(options) as engine:
        engine.run([Once("Nothing", len)], str(tmp_path))
    launched.cancel.assert_called_once()
    assert "/dataflow/jobs/europe-west1/job-1?project=my-project" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "workers"),
    [
        ("", 32),
        ("--num_workers=3", 12),
        ("--num_workers=3 --max_num_workers=100 --machine_type=n2-standard-16", 1600),
    ],
)
def test_the_plan_follows_the_workers_asked_for(options, more, workers):
    with open_engine([*options, *more.split()]) as engine:
        assert engine.workers == workers


def test_a_local_path_is_refused_at_the_start(folder, options, tmp_path, capsys):
    assert main(arguments(folder, tmp_path, *options)) == 1
    assert "Dataflow's workers cannot see" in capsys.readouterr().err


@pytest.mark.parametrize("file", ["Dockerfile", "docs/production.md"])
def test_the_image_and_the_docs_name_the_pinned_beam_version(file):
    pinned = re.search(r"apache-beam==(.*)", (ROOT / "constraints.txt").read_text())[1]
    assert pinned in (ROOT / file).read_text()


def test_a_query_whose_result_the_workers_could_not_read_is_refused_unpaid(
    options, monkeypatch, capsys
):
    monkeypatch.setattr(object_store, "OBJECTS", {})
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", "127.0.0.1:1")
    assert main(["run", "bq://p", "objects://bucket/out", "--query", "SELECT 1", *options]) == 1
    assert "--temp-dataset" in capsys.readouterr().err

"""Every runner writes the same rows, splits and vocabularies."""

import os
import pathlib
import subprocess

import pytest

from tests.clusters.jobs import arguments, written
from tests.clusters.servers import serving
from tft_sparse.cli import main
from tft_sparse.output.verify import verify

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("private_network")]

ON_JOB_SERVER = [
    "--runner=PortableRunner",
    "--job_endpoint=localhost:8099",
    "--environment_type=EXTERNAL",
    "--environment_config=localhost:50000",
    "--parallelism=2",
]


@pytest.fixture(scope="module")
def job_server(wheel_only, tmp_path_factory):
    """Flink if its jar is there, else Beam's portable job service; and a pool of workers.

    Gives the pool's log.
    """
    folder = tmp_path_factory.mktemp("servers")
    jar = os.environ.get("FLINK_JOB_SERVER_JAR", "")
    if os.path.isfile(jar):
        server = ["java", "-jar", jar, "--job-host=localhost", "--job-port=8099"]
    else:
        server = ["python", pathlib.Path(__file__).with_name("job_service.py"), "--port=8099"]
    pool = ["python", "-m", "apache_beam.runners.worker.worker_pool_main", "--service_port=50000"]
    with (
        serving(server, 8099, folder, env=wheel_only),
        serving(pool, 50000, folder, env=wheel_only),
    ):
        yield folder / "50000.log"


def test_threads(folder, expected, tmp_path):
    assert main(arguments(folder, tmp_path, "--direct_num_workers=3")) == 0
    assert written(tmp_path) == expected
    assert len(verify(tmp_path).splits["train"]) > 1


def test_processes(folder, expected, wheel_only, tmp_path):
    options = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
    command = ["tft-sparse", *arguments(folder, tmp_path / "out", *options)]
    subprocess.run(command, env=wheel_only, cwd=tmp_path, check=True)
    assert written(tmp_path / "out") == expected


def test_job_server(folder, expected, job_server, tmp_path):
    assert main(arguments(folder, tmp_path, *ON_JOB_SERVER)) == 0
    assert written(tmp_path) == expected
    assert len(verify(tmp_path).splits["train"]) > 1
    assert job_server.read_text().count("Starting worker with command") >= 2


def test_a_mistake_found_on_a_job_server_comes_back_short(job_server, tmp_path, capsys):
    (tmp_path / "in.jsonl").write_text('{"x": [1, 2], "y": [1, 2, 3]}\n')
    (tmp_path / "rate.py").write_text(
        "import tft_sparse as tfs\n"
        "preprocessing_fn = lambda inputs: {'rate': tfs.divide(inputs['x'], inputs['y'])}"
    )
    job = ["run", f"{tmp_path}/in.jsonl", f"{tmp_path}/out", f"--preprocessing={tmp_path}/rate.py"]
    assert main([*job, *ON_JOB_SERVER]) == 1
    complaint = capsys.readouterr().err
    assert "divide" in complaint
    assert len(complaint.splitlines()) < 6
    assert not (tmp_path / "out").exists()

"""Every runner writes the same rows, splits and vocabularies."""

import subprocess

import pytest

from tests.clusters.jobs import arguments, check_steps, written
from tests.clusters.servers import serving
from tft_sparse.cli import main
from tft_sparse.output.verify import verify

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("private_network")]

ON_PRISM = [
    "--runner=PortableRunner",
    "--job_endpoint=localhost:8099",
    "--environment_type=EXTERNAL",
    "--environment_config=localhost:50000",
    "--parallelism=2",
]


@pytest.fixture(scope="module")
def prism(wheel_only, tmp_path_factory):
    """Beam's Prism job server, and a pool of workers that see only the installed wheel."""
    folder = tmp_path_factory.mktemp("servers")
    server = ["prism", "-job_port=8099", "-serve_http=false"]
    pool = ["python", "-m", "apache_beam.runners.worker.worker_pool_main", "--service_port=50000"]
    with (
        serving(server, 8099, folder, env=wheel_only),
        serving(pool, 50000, folder, env=wheel_only),
    ):
        yield


def test_threads(folder, expected, tmp_path):
    assert main(arguments(folder, tmp_path, "--direct_num_workers=3")) == 0
    assert written(tmp_path) == expected
    assert len(verify(tmp_path).splits["train"]) > 1


def test_processes(folder, expected, wheel_only, tmp_path):
    options = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
    command = ["tft-sparse", *arguments(folder, tmp_path / "out", *options)]
    subprocess.run(command, env=wheel_only, cwd=tmp_path, check=True)
    assert written(tmp_path / "out") == expected


def test_prism(folder, expected, prism, tmp_path):
    assert main(arguments(folder, tmp_path, *ON_PRISM)) == 0
    assert written(tmp_path) == expected
    assert len(verify(tmp_path).splits["train"]) > 1


def test_the_steps_on_prism(prism, tmp_path):
    check_steps(
        tmp_path, beam_args=[*ON_PRISM[:2], "--environment_type=LOOPBACK", "--parallelism=2"]
    )


def test_a_mistake_found_on_prism_comes_back_short(prism, tmp_path, capsys):
    (tmp_path / "in.jsonl").write_text('{"x": [1, 2], "y": [1, 2, 3]}\n')
    (tmp_path / "rate.py").write_text(
        "import tft_sparse as tfs\n"
        "preprocessing_fn = lambda inputs: {'rate': tfs.divide(inputs['x'], inputs['y'])}"
    )
    job = ["run", f"{tmp_path}/in.jsonl", f"{tmp_path}/out", f"--preprocessing={tmp_path}/rate.py"]
    assert main([*job, *ON_PRISM]) == 1
    complaint = capsys.readouterr().err
    assert "divide" in complaint
    assert len(complaint.splitlines()) < 6
    assert not (tmp_path / "out").exists()

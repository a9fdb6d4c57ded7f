import contextlib
import json
import os
import pathlib
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.clusters.jobs import arguments, write_input, written
from tests.clusters.servers import serving
from tft_sparse.cli import main

ROOT = pathlib.Path(__file__).parents[2]


@pytest.fixture(scope="session")
def private_network():
    """Beam's servers listen on every interface, so there must be no way in from outside."""
    interfaces_up = subprocess.check_output(["ip", "-json", "link", "show", "up"])
    if [link["ifname"] for link in json.loads(interfaces_up) if link] != ["lo"]:
        pytest.fail("These tests need a network of their own: run `make test-clusters`.")


@pytest.fixture(scope="session")
def s3(private_network, tmp_path_factory):
    """A bucket on a SeaweedFS server, with the environment set to reach it."""
    import boto3

    folder = tmp_path_factory.mktemp("seaweedfs")
    key = {"accessKey": "synthetic", "secretKey": "synthetic"}
    user = {"name": "tests", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = "weed server -ip=127.0.0.1 -dir=. -master.volumeSizeLimitMB=64 -volume.max=32"
    command += " -filer.localSocket=filer.sock -s3 -s3.localSocket=s3.sock -s3.config=s3.json"
    with serving(command.split(), 8333, folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:8333")
        patch.setenv("AWS_ACCESS_KEY_ID", key["accessKey"])
        patch.setenv("AWS_SECRET_ACCESS_KEY", key["secretKey"])
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("no_proxy", "127.0.0.1")
        client = boto3.client("s3")
        # While the server starts, a request can take effect and still be tried again.
        with contextlib.suppress(client.exceptions.BucketAlreadyExists):
            client.create_bucket(Bucket="bucket")
        yield "s3://bucket"


@pytest.fixture(scope="session")
def wheel_only(tmp_path_factory):
    """The environment of a worker: the built wheel and its dependencies, but not this checkout."""
    (wheel,) = (ROOT / "build/wheel").glob("*.whl")
    folder = tmp_path_factory.mktemp("worker")
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-index", "--no-deps", wheel], check=True)
    # A folder named in a .pth file is searched, but its own .pth files, our editable install
    # among them, are not.
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    environment = {**os.environ, "PATH": f"{python.parent}:{os.environ['PATH']}", "PYTHONPATH": ""}
    where = ["python", "-c", "import tft_sparse; print(tft_sparse.__file__)"]
    assert subprocess.check_output(where, env=environment, cwd=folder).startswith(bytes(packages))
    return environment


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Holds the job's input and its preprocessing file."""
    write_input(path := tmp_path_factory.mktemp("job"))
    return path


@pytest.fixture(scope="session")
def expected(folder):
    """What one thread writes."""
    assert main(arguments(folder, folder / "one thread", "--direct_num_workers=1")) == 0
    return written(folder / "one thread")

import os
import subprocess
import time

import pytest

from tests.clusters.jobs import arguments, written
from tests.clusters.servers import started, wait_until
from tests.output.outputs import contents, publish, stage
from tft_sparse.cli import main
from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.folder import OutputFolder
from tft_sparse.output.verify import verify
from tft_sparse.storage import files

pytestmark = pytest.mark.cluster


def test_an_empty_file_is_stored(s3):
    files.write(f"{s3}/empty/first", b"")
    files.move([f"{s3}/empty/first"], [f"{s3}/empty/second"])
    assert contents(f"{s3}/empty") == {"second": b""}


def test_a_second_run_is_refused_and_overwrite_spares_other_files(s3):
    output = f"{s3}/commit"
    publish(output, "old", shards=3)
    files.write(f"{output}/notes.txt", b"mine")
    with OutputFolder(output, overwrite=True) as first:
        with pytest.raises(Error, match="Another run is writing"):
            publish(output, "second", overwrite=True)
        first.commit(*stage(first, "new", shards=1))
    manifest = verify(output)
    ours = {file.path for file in (*manifest.shards, *manifest.files)}
    assert manifest.input == "new"
    assert set(contents(output)) == {*ours, "manifest.json", "notes.txt"}


def test_a_whole_bucket_is_a_folder(s3):
    assert not files.exists(s3)


def test_a_mistyped_key_is_refused_at_the_start(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(Error, match=r"Cannot write to s3://bucket/out.*403"):
        OutputFolder(f"{s3}/out").__enter__()


def test_the_job_reads_and_writes_s3_straight_after_a_sigkill(s3, folder, expected, wheel_only):
    output = f"{s3}/job"
    for entry in files.walk(f"{folder}/in"):
        files.copy(entry.path, f"{s3}/in/{os.path.basename(entry.path)}")
    job = arguments(folder, output, input=f"{s3}/in")
    environment = {**os.environ, "PATH": wheel_only["PATH"]}

    with started(["tft-sparse", *job], env=environment) as killed:
        staging = f"{output}/{layout.WORK}/staging"
        wait_until(lambda: time.sleep(1) or files.walk(staging) or killed.poll() is not None)
        assert killed.poll() is None
    with pytest.raises(Error, match="not a finished output"):
        verify(output)

    assert main(job) == 0
    assert written(output) == expected
    assert files.walk(f"{output}/{layout.WORK}") == []
    # A new process has no Beam options yet.
    subprocess.run(["tft-sparse", "verify", output], env=environment, check=True)

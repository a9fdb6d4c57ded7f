"""Whatever stops a job, it leaves a whole output or a refused one, and the next run succeeds."""

import collections
import contextlib
import multiprocessing
import random
import shutil
import signal
import subprocess
import time

import pytest

from tests.clusters.jobs import arguments, written
from tests.clusters.servers import started, wait_until
from tests.output.outputs import contents, publish
from tft_sparse.cli import main
from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.verify import verify
from tft_sparse.storage import files

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("private_network")]


def state(output):
    try:
        return "old" if verify(output).input == "old" else "new"
    except Error as error:
        assert "not a finished output" in str(error)
        return "refused"


def test_sigkill_at_twenty_moments(folder, expected, tmp_path):
    # Jobs fork from a process that has done the imports, so that the moments fall in the work.
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["tft_sparse.cli", "tft_sparse.job.launcher", "tft_sparse.beam"])

    def run_for(seconds, output):
        job = forks.Process(target=main, args=[arguments(folder, output, "--overwrite")])
        job.start()
        start = time.monotonic()
        job.join(seconds)
        job.kill()
        job.join()
        return time.monotonic() - start

    duration = run_for(300, tmp_path / "undisturbed")
    assert written(tmp_path / "undisturbed") == expected
    moments = random.Random(0)
    states = collections.Counter()
    for trial in range(20):
        output = tmp_path / str(trial)
        if had_output := trial % 2:
            publish(output, "old")
        run_for(moments.uniform(0, duration), output)
        found = state(output)
        states[found] += 1
        if found == "new":
            assert written(output) == expected
        elif found == "refused" and had_output:
            assert (output / layout.JOURNAL).exists(), "only a cut swap may lose the old output"
        assert main(arguments(folder, output, *["--overwrite"] * (found != "refused"))) == 0
        assert written(output) == expected
        assert not (output / layout.WORK).exists()
    print(states)
    assert states["old"] and states["refused"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_leave_the_earlier_output(folder, wheel_only, tmp_path, number):
    publish(tmp_path, "old")
    before = contents(tmp_path)
    command = ["tft-sparse", *arguments(folder, tmp_path, "--overwrite")]
    # A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
    with started(
        ["env", "--default-signal", *command], env=wheel_only, stderr=subprocess.PIPE, text=True
    ) as job:
        wait_until(lambda: any(tmp_path.glob(f"{layout.WORK}/staging/*/shards/*")))
        job.send_signal(number)
        assert job.communicate(timeout=60)[1] == "tft-sparse: interrupted.\n"
    assert job.returncode == 130
    assert contents(tmp_path) == before
    assert not (tmp_path / layout.WORK).exists()


@contextlib.contextmanager
def small_disk(path, size):
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.95])
def test_a_full_disk(folder, expected, tmp_path, capsys, share):
    needed = sum(entry.size for entry in files.walk(f"{folder}/one thread"))
    with small_disk(tmp_path / "disk", 4 * needed) as disk:
        publish(output := disk / "out", "old")
        before = contents(output)
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - int(share * needed)))
        assert main(arguments(folder, output, "--overwrite")) == 1
        assert "is full. Free some space" in capsys.readouterr().err
        assert contents(output) == before

        (disk / "filler").unlink()
        assert main(arguments(folder, output, "--overwrite")) == 0
        assert written(output) == expected

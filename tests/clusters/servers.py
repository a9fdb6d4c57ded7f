"""Starting and stopping the servers that the cluster tests run against."""

import contextlib
import os
import signal
import socket
import subprocess
import time


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return result


def listens(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextlib.contextmanager
def started(command, **options):
    """A process in a group of its own, all of which ends with the block."""
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def serving(command, port, folder, host="127.0.0.1", **options):
    log = folder / f"{port}.log"
    with (
        log.open("w") as stream,
        started(command, cwd=folder, stdout=stream, stderr=stream, **options) as server,
    ):
        wait_until(lambda: listens(port, host) or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        yield

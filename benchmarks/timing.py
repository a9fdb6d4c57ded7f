"""Timing whole processes, start-up included."""

import dataclasses
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence

ROOT = pathlib.Path(__file__).parents[1]

# Our job shortens TensorFlow's import this way, so everything that it is compared with does too.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")


@dataclasses.dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    """The peak resident memory of the largest process."""
    printed: str = ""


def python(*arguments: object) -> Run:
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        # A child forked from a large process would report that process's peak as its own.
        report = subprocess.run(
            [sys.executable, "-S", "-c", _MEASURE, *command], stdout=out, stderr=err, cwd=ROOT
        )
        seconds = time.perf_counter() - started
        out.seek(0), err.seek(0)
        if report.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{err.read()[-3000:]}")
        printed, _, peak = out.read().rstrip().rpartition("\n")
    return Run(seconds, int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9, printed)


_MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


def command(*arguments: object) -> Run:
    return python("-m", "tft_sparse", *arguments)


def job(source: object, output: pathlib.Path, function: str | None, *options: object) -> Run:
    shutil.rmtree(output, ignore_errors=True)
    preprocessing = ["--preprocessing", f"benchmarks/ours.py:{function}"] if function else []
    return command("run", source, output, *preprocessing, *options)


def median(runs: Iterable[Run]) -> Run:
    seconds, gigabytes = zip(*((run.seconds, run.gigabytes) for run in runs), strict=True)
    return Run(statistics.median(seconds), max(gigabytes))


def table(*headings: str) -> None:
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def versus(name: str, peers: Sequence[Run], ours: Sequence[Run], *more: object) -> None:
    """A row with each side's median, their ratio, and the ratio of each round."""
    peer, own = median(peers), median(ours)
    each = ", ".join(f"{a.seconds / b.seconds:.2f}" for a, b in zip(peers, ours, strict=True))
    sides = (f"{run.seconds:.1f} s, {run.gigabytes:.1f} GB" for run in (peer, own))
    row(name, *sides, f"**{peer.seconds / own.seconds:.2f}x**", each, *more)

"""Large inputs: `tft-sparse run` against the Polars script, and on Spark against a local run."""

import pathlib
import shutil
from collections.abc import Callable, Sequence

import pyarrow.parquet as pq

from benchmarks import data, events, timing

WORKLOADS = ("clicks-8m", "events", "spark")
"""Spark listens on every network interface, so it runs only when it is named."""

_ON_SPARK = ("--runner=SparkRunner", "--spark_master_url=local-cluster[2,1,2048]")


def write_clicks(folder: pathlib.Path, rows: int) -> None:
    folder.mkdir(exist_ok=True)
    for seed in range(8):
        pq.write_table(data.clicks(rows // 8, seed), folder / f"{seed}.parquet")


def main(folder: pathlib.Path, workloads: Sequence[str], rounds: int, fraction: float) -> None:
    timing.table("Workload", "Peer", "Ours", "Ratio", "Each round")
    ours, peers = folder / "ours", folder / "peer"

    def polars(workload: str, source: pathlib.Path) -> timing.Run:
        shutil.rmtree(peers, ignore_errors=True)
        return timing.python("-m", "benchmarks.polars_peer", workload, source, peers)

    def race(name: str, peer: Callable[[], timing.Run], own: Callable[[], timing.Run]) -> None:
        runs = [(peer(), own()) for _ in range(rounds)]
        timing.python("-m", "benchmarks.agreement", ours, peers)
        timing.versus(name, *zip(*runs, strict=True))

    clicks, log = folder / "clicks-8m", folder / "log"
    if {"clicks-8m", "spark"} & set(workloads):
        write_clicks(clicks, int(fraction * 8_000_000))
    if "clicks-8m" in workloads:
        race(
            "clicks-8m",
            lambda: polars("clicks", clicks),
            lambda: timing.job(clicks, ours, "clicks"),
        )
    if "events" in workloads:
        events.write_log(log, int(fraction * 20_000_000))
        race("events", lambda: polars("events", log), lambda: events.run(log, ours))
    if "spark" in workloads:
        race(
            "spark",
            lambda: timing.job(clicks, ours, "clicks"),
            lambda: timing.job(clicks, peers, "clicks", *_ON_SPARK),
        )

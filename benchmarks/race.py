"""`tft-sparse run` against stock TFT, alternating, on the same cores."""

import contextlib
import os
import pathlib
import shutil
from collections.abc import Iterator, Sequence

from benchmarks import data, timing
from benchmarks.bigquery_server import BigQueryServer

WORKLOADS = ("clicks", "wide", "jsonl", "bigquery")


@contextlib.contextmanager
def _source(workload: str, folder: pathlib.Path, fraction: float) -> Iterator[object]:
    rows = int(fraction * {"wide": 100_000, "jsonl": 200_000}.get(workload, 1_000_000))
    table = data.wide(rows) if workload == "wide" else data.clicks(rows)
    if workload == "bigquery":
        with BigQueryServer({"project.dataset.clicks": table}) as server:
            os.environ.update(server.environment)
            yield "bq://project.dataset.clicks"
    else:
        write = data.write_jsonl if workload == "jsonl" else data.write_parquet
        write(table, folder / workload, 4)
        yield folder / workload


def main(
    folder: pathlib.Path,
    workloads: Sequence[str],
    modes: Sequence[str],
    rounds: int,
    fraction: float,
) -> None:
    """The first round tries stock TFT in each mode, and later rounds in the fastest."""
    timing.table("Workload", "Stock", "Ours", "Ratio", "Each round", "Stock's mode")
    ours_output, stock_output = folder / "ours", folder / "stock"
    for workload in workloads:
        with _source(workload, folder, fraction) as source:
            ours, stock = ({mode: [] for mode in modes} for _ in range(2))
            racing = list(modes)
            for _ in range(rounds):
                for mode in racing:
                    function = "wide" if workload == "wide" else "clicks"
                    ours[mode].append(timing.job(source, ours_output, function))
                    shutil.rmtree(stock_output, ignore_errors=True)
                    arguments = (workload, source, stock_output, mode)
                    stock[mode].append(timing.python("-m", "benchmarks.stock", *arguments))
                racing = [min(racing, key=lambda mode: stock[mode][0].seconds)]
            timing.python("-m", "benchmarks.agreement", ours_output, stock_output)
        (mode,) = racing
        timing.versus(workload, stock[mode], ours[mode], mode)

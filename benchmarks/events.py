"""Time and memory of the job on an event log, as the log grows: `python -m benchmarks.events`.

Each user's events are grouped, the last becomes the label, and the rest are padded ids.
"""

import argparse
import pathlib
import shutil
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import tft_sparse as tfs
from benchmarks import data, timing

STEPS = ("--group-by=user", "--order-by=ts", "--next=last")
WIDTH = 32
_FILE_EVENTS = 1_000_000


def preprocessing_fn(inputs):
    items = tfs.vocabulary([inputs["item"], inputs["next.item"]], name="items")
    return {
        "items": tfs.to_dense(tfs.apply_vocabulary(inputs["item"], items), WIDTH, keep="last"),
        "label": tfs.to_dense(tfs.apply_vocabulary(inputs["next.item"], items), 1),
    }


def write_log(folder: pathlib.Path, events: int) -> None:
    """Twenty events a user, in no order, and no two at one time."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    times = 1_700_000_000_000 + random.permutation(events)
    for start in range(0, events, _FILE_EVENTS):
        ts = times[start : start + _FILE_EVENTS]
        users = pa.array(random.integers(0, events // 20, len(ts))).cast(pa.string())
        log = {
            "user": pc.binary_join_element_wise("user_", users, ""),
            "item": data.zipf_tokens(random, len(ts), 100_000, "item_"),
            "ts": ts,
        }
        pq.write_table(pa.table(log), folder / f"{start // _FILE_EVENTS:05}.parquet")


def run(log: pathlib.Path, output: pathlib.Path, *options: str) -> timing.Run:
    shutil.rmtree(output, ignore_errors=True)
    return timing.command(
        "run", log, output, "--preprocessing=benchmarks.events:preprocessing_fn", *STEPS, *options
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("millions", nargs="*", type=float, default=[2, 20], help="of events")
    parser.add_argument("--rounds", type=int, default=3, help="runs to take the median of")
    arguments = parser.parse_args()
    timing.table("Events", "Grouped and shuffled")
    for millions in arguments.millions:
        with tempfile.TemporaryDirectory(prefix="tft_sparse-benchmark-") as scratch:
            log, output = pathlib.Path(scratch, "log"), pathlib.Path(scratch, "output")
            write_log(log, int(millions * 1e6))
            taken = timing.median(run(log, output, "--shuffle") for _ in range(arguments.rounds))
        timing.row(f"{millions:g}M", f"{taken.seconds:.1f} s, {taken.gigabytes:.1f} GB")


if __name__ == "__main__":
    main()

"""The second peer: what a user who cares only for speed would write, in Polars.

    python -m benchmarks.polars_peer WORKLOAD INPUT OUTPUT

It checks nothing, reads nothing back and saves no graph. It writes the same rows as our job.
"""

import collections
import concurrent.futures
import os
import sys

import google_crc32c
import numpy as np
import polars as pl
import pyarrow as pa
from tfx_bsl.coders import example_coder

BATCH_ROWS = 16_384
WIDTH = 32
THREADS = len(os.sched_getaffinity(0))


def vocabulary(tokens: pl.LazyFrame, name: str) -> pl.LazyFrame:
    counts = tokens.drop_nulls().group_by(name).len()
    return counts.sort(["len", name], descending=True).select(name)


def ids(name: str, tokens: pl.DataFrame) -> pl.Expr:
    """Ids start at 2."""
    known = pl.col(name).cast(pl.List(pl.Enum(tokens[name])))
    return known.to_physical().cast(pl.List(pl.Int64)) + 2


def padded(lists: pa.Array) -> pa.Array:
    """Each row's first values, and then zeros. NumPy does this faster than list expressions."""
    starts, values = lists.offsets.to_numpy(), lists.values.to_numpy()
    kept = np.arange(WIDTH) < np.diff(starts)[:, None]
    matrix = np.zeros(kept.shape, np.int64)
    matrix[kept] = values[(starts[:-1, None] + np.arange(WIDTH))[kept]]
    return pa.LargeListArray.from_arrays(np.arange(len(lists) + 1) * WIDTH, matrix.ravel())


def clicks(source: str) -> pl.LazyFrame:
    rows = pl.scan_parquet(source)
    price = pl.col("price").cast(pl.Float32).cast(pl.Float64)
    items, tags, moments = pl.collect_all(
        [
            *(vocabulary(rows.select(pl.col(name).explode()), name) for name in ("items", "tags")),
            rows.select(mean=price.mean(), deviation=price.std(ddof=0)),
        ],
        engine="streaming",
    )
    mean, deviation = moments.row(0)
    rate = pl.col("clicks").cast(pl.List(pl.Float32)) / pl.col("views").cast(pl.List(pl.Float32))
    return rows.select(
        ids("items", items),
        ids("tags", tags),
        rate=rate.list.eval(pl.element().fill_nan(0)),
        price=((price - mean) / deviation).fill_null(0).cast(pl.Float32),
        label="label",
    )


def events(source: str) -> pl.LazyFrame:
    log = pl.scan_parquet(source)
    items = vocabulary(log.select("item"), "item").collect(engine="streaming")
    item = pl.col("item").cast(pl.Enum(items["item"])).to_physical() + 2
    sessions = log.with_columns(item).group_by("user").agg(pl.col("item").sort_by("ts"))
    latest = pl.col("item").list.tail(WIDTH + 1).cast(pl.List(pl.Int64))
    return sessions.select(items=latest.list.head(latest.list.len() - 1), label=latest.list.last())


def masked(contents: list[bytes]) -> np.ndarray:
    crcs = np.fromiter(map(google_crc32c.value, contents), np.uint32, len(contents))
    return (crcs >> 15 | crcs << 17) + np.uint32(0xA282EAD8)


def write(rows: pl.DataFrame, path: str) -> None:
    columns = {}
    for column in rows.rechunk():
        array = column.to_arrow(compat_level=pl.CompatLevel.oldest())
        if not pa.types.is_large_list(array.type):
            array = pa.LargeListArray.from_arrays(np.arange(len(array) + 1), array)
        columns[column.name] = padded(array) if column.name == "items" else array
    records = example_coder.RecordBatchToExamplesEncoder().encode(pa.record_batch(columns))
    lengths = np.fromiter(map(len, records), "<u8", len(records))
    distinct, places = np.unique(lengths, return_inverse=True)
    headers = np.empty(len(records), [("length", "<u8"), ("crc", "<u4")])
    headers["length"], headers["crc"] = lengths, masked(distinct.view("V8").tolist())[places]
    pieces = [b""] * (3 * len(records))
    pieces[0::3], pieces[1::3] = headers.view("V12").tolist(), records
    pieces[2::3] = masked(records).view("V4").tolist()
    with open(path, "wb") as file:
        file.write(b"".join(pieces))


def main(workload: str, source: str, output: str) -> None:
    rows = {"clicks": clicks, "events": events}[workload]
    os.makedirs(f"{output}/data")
    running: collections.deque[concurrent.futures.Future] = collections.deque()
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        for number, batch in enumerate(rows(source).collect_batches(chunk_size=BATCH_ROWS)):
            running.append(pool.submit(write, batch, f"{output}/data/part-{number:05}"))
            if len(running) > 2 * THREADS:
                running.popleft().result()
        for each in running:
            each.result()


if __name__ == "__main__":
    main(*sys.argv[1:])

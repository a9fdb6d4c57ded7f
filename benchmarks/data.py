"""Seeded synthetic tables for the benchmarks."""

import json
import pathlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def zipf_tokens(random: np.random.Generator, count: int, distinct: int, prefix: str) -> pa.Array:
    """Tokens whose frequency falls as 1 / rank."""
    shares = np.cumsum(1 / np.arange(1, distinct + 1))
    ranks = np.searchsorted(shares, random.random(count) * shares[-1])
    return pc.binary_join_element_wise(prefix, pa.array(ranks).cast(pa.string()), "")


def offsets(random: np.random.Generator, rows: int, mean_length: float) -> np.ndarray:
    """Geometric row lengths: some rows are empty, and a few are many times the mean."""
    lengths = random.geometric(1 / (mean_length + 1), rows) - 1
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)


def clicks(rows: int, seed: int = 0, distinct: int = 1_000_000) -> pa.Table:
    random = np.random.default_rng(seed)
    events, tags = offsets(random, rows, 20), offsets(random, rows, 3)
    views = random.poisson(5, events[-1])
    lists = pa.ListArray.from_arrays
    return pa.table(
        {
            "items": lists(events, zipf_tokens(random, events[-1], distinct, "item_")),
            "clicks": lists(events, random.binomial(views, 0.2)),
            "views": lists(events, views),
            "tags": lists(tags, zipf_tokens(random, tags[-1], 5_000, "tag_")),
            "price": pa.array(random.lognormal(3, 1, rows), mask=random.random(rows) < 0.1),
            "label": random.integers(0, 2, rows),
        }
    )


def wide(rows: int, columns: int = 100) -> pa.Table:
    random = np.random.default_rng(0)
    table = {}
    for column, distinct in enumerate(np.geomspace(100, 100_000, columns).astype(int)):
        splits = offsets(random, rows, 2)
        tokens = zipf_tokens(random, splits[-1], distinct, f"c{column}_")
        table[f"f{column:03}"] = pa.ListArray.from_arrays(splits, tokens)
    return pa.table(table)


def write_parquet(table: pa.Table, folder: pathlib.Path, file_count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    step = -(-table.num_rows // file_count)
    for index in range(file_count):
        pq.write_table(table.slice(index * step, step), folder / f"{index:05}.parquet")


def write_jsonl(table: pa.Table, folder: pathlib.Path, file_count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    step = -(-table.num_rows // file_count)
    for index in range(file_count):
        rows = table.slice(index * step, step).to_pylist()
        (folder / f"{index:05}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

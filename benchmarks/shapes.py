"""The command line on inputs of many sizes, shapes and formats."""

import gzip
import pathlib
import shutil
from collections.abc import Callable, Sequence

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import data, timing

Writer = Callable[[pathlib.Path], None]
SCALE_TOKENS = 100_000


def _parquet(table: Callable[[], pa.Table], file_count: int = 1) -> Writer:
    return lambda folder: data.write_parquet(table(), folder, file_count)


def _one_long_file(millions: int) -> Writer:
    def write(folder: pathlib.Path) -> None:
        table = data.clicks(1_000_000, distinct=SCALE_TOKENS)
        with pq.ParquetWriter(folder / "all.parquet", table.schema) as writer:
            for _ in range(millions):
                writer.write_table(table)

    return write


def _items(lengths: np.ndarray, tokens: Callable[[int], pa.Array]) -> pa.Table:
    splits = np.concatenate([[0], np.cumsum(lengths)])
    return pa.table({"items": pa.LargeListArray.from_arrays(splits, tokens(splits[-1]))})


def _zipf(prefix: str = "item_") -> Callable[[int], pa.Array]:
    return lambda count: data.zipf_tokens(np.random.default_rng(1), count, SCALE_TOKENS, prefix)


def _distinct(count: int) -> pa.Array:
    numbers = pa.array(np.random.default_rng(1).permutation(count)).cast(pa.string())
    return pc.binary_join_element_wise("item_", numbers, "")


def _flat(rows: int) -> pa.Table:
    table = data.clicks(rows)
    items = _zipf()(rows)
    return pa.table({"items": items, "price": table["price"], "label": table["label"]})


def _numbers(columns: int, rows: int = 20_000) -> pa.Table:
    values = np.random.default_rng(1).random((columns, rows), np.float32)
    return pa.table({f"f{index:04}": column for index, column in enumerate(values)})


def _gzipped_jsonl(folder: pathlib.Path) -> None:
    data.write_jsonl(data.clicks(200_000), folder, 1)
    (plain,) = folder.iterdir()
    plain.with_suffix(".jsonl.gz").write_bytes(gzip.compress(plain.read_bytes(), 1))
    plain.unlink()


def _json_array(folder: pathlib.Path) -> None:
    data.write_jsonl(data.clicks(200_000), folder, 1)
    (plain,) = folder.iterdir()
    plain.with_suffix(".json").write_text("[" + ",\n".join(plain.read_text().splitlines()) + "]")
    plain.unlink()


def _avro(folder: pathlib.Path) -> None:
    lists = {"items": "string", "clicks": "long", "views": "long", "tags": "string"}
    types = {name: {"type": "array", "items": items} for name, items in lists.items()}
    types |= {"price": ["null", "double"], "label": "long"}
    fields = [{"name": name, "type": type} for name, type in types.items()]
    with open(folder / "all.avro", "wb") as file:
        schema = {"type": "record", "name": "row", "fields": fields}
        fastavro.writer(file, schema, data.clicks(200_000).to_pylist())


def _tfrecords(folder: pathlib.Path) -> None:
    data.write_parquet(data.clicks(200_000), folder / "in", 1)
    timing.job(folder / "in", folder / "out", None)
    for shard in (folder / "out/data").iterdir():
        shard.rename(folder / shard.name)
    shutil.rmtree(folder / "in"), shutil.rmtree(folder / "out")


def _large_rows_behind_nulls(folder: pathlib.Path) -> None:
    pq.write_table(pa.table({"items": [None] * 1000 + ["x" * 10**6] * 3000}), folder / "a.parquet")


def _clicks(rows: int, file_count: int = 1) -> Writer:
    return _parquet(lambda: data.clicks(rows), file_count)


def _lists(lengths: Callable[[], np.ndarray], tokens: Callable[[int], pa.Array]) -> Writer:
    return _parquet(lambda: _items(lengths(), tokens))


SHAPES: dict[str, tuple[Writer, str | None, *tuple[str, ...]]] = {
    "clicks, 1,000 rows": (_clicks(1000), "clicks"),
    "clicks, 200k rows, Parquet": (_clicks(200_000), "clicks"),
    "the same in 1,000 files": (_clicks(200_000, 1000), "clicks"),
    "the same as gzipped JSON Lines": (_gzipped_jsonl, "clicks"),
    "the same as a JSON array": (_json_array, "clicks"),
    "the same as Avro": (_avro, "clicks"),
    "the same as TFRecords": (_tfrecords, "clicks"),
    "the same, written with gzip": (_clicks(200_000), "clicks", "--compression=gzip"),
    "the same, split 80/20": (_clicks(200_000), "clicks", "--split=train=80,eval=20"),
    "CSV, 1M rows of 3 cells": (lambda f: pa.csv.write_csv(_flat(10**6), f / "a.csv"), "items"),
    "one file of 1M clicks rows, 100k tokens": (_one_long_file(1), "clicks"),
    "one file of 10M clicks rows, 100k tokens": (_one_long_file(10), "clicks"),
    "1M values in 50k rows": (_lists(lambda: np.full(50_000, 20), _zipf()), "items"),
    "1M values in one of 50k rows": (
        _lists(lambda: (np.arange(50_000) == 7) * 10**6, _zipf()),
        "items",
    ),
    **{
        f"one row of 10,000 among 16,000 short ones, {function}": (
            _lists(lambda: np.where(np.arange(16_001) == 9000, 10_000, 2), _zipf()),
            function,
        )
        for function in ("padded", "dense_on_the_way")
    },
    "3,000 rows of 1 MB behind 1,000 NULL rows": (_large_rows_behind_nulls, "text_length"),
    "2M rows, 99% empty": (_lists(lambda: np.arange(2 * 10**6) % 100 == 0, _zipf()), "items"),
    "4M int tokens": (
        _lists(lambda: np.full(200_000, 20), lambda n: _zipf("")(n).cast(pa.int64())),
        "items",
    ),
    "4M tokens of 200 bytes": (_lists(lambda: np.full(200_000, 20), _zipf("x" * 195)), "items"),
    "20M distinct tokens": (_lists(lambda: np.full(10**6, 20), _distinct), "items"),
    "wide, as 100 separate calls": (_parquet(lambda: data.wide(100_000), 4), "wide_apart"),
    "1,000 columns of 20k rows, as they are": (_parquet(lambda: _numbers(1000)), None),
    "1,000 columns of 200 rows": (_parquet(lambda: _numbers(1000, 200)), None),
    "10,000 columns of 200 rows": (_parquet(lambda: _numbers(10_000, 200)), None),
    "100 columns of 20k rows, each a z-score": (_parquet(lambda: _numbers(100)), "z_scores"),
}


def main(folder: pathlib.Path, patterns: Sequence[str], rounds: int) -> None:
    timing.table("Input", "Seconds", "GB")
    imported = timing.median(
        timing.python("-c", "import tensorflow_transform") for _ in range(rounds)
    )
    timing.row("nothing: importing TFT", f"{imported.seconds:.1f}", f"{imported.gigabytes:.2f}")
    source = folder / "input"
    for name, (write, *arguments) in SHAPES.items():
        if patterns and not any(pattern in name for pattern in patterns):
            continue
        shutil.rmtree(source, ignore_errors=True)
        source.mkdir()
        write(source)
        run = timing.median(timing.job(source, folder / "out", *arguments) for _ in range(rounds))
        timing.row(name, f"{run.seconds:.1f}", f"{run.gigabytes:.2f}")

"""The other ways that users call the package, on 200k rows of the clicks workload."""

import itertools
import pathlib
import statistics
import time
from collections.abc import Callable

from benchmarks import data, timing


def _seconds(call: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def main(folder: pathlib.Path, rounds: int) -> None:
    from tft_sparse.cli import process

    process.take_over(verbose=False)
    process.load_tensorflow()
    timing.table("Call", "Seconds")
    for name, call in _calls(folder):
        timing.row(name, f"{_seconds(call, rounds):.3g}")


def _calls(folder: pathlib.Path):
    import apache_beam as beam
    import tensorflow as tf
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam

    import tft_sparse as tfs
    from benchmarks import ours, stock

    source, output = folder / "interfaces", folder / "interfaces-out"
    table = data.clicks(200_000)
    data.write_parquet(table, source, 4)
    rows = table[:10].to_pylist()
    temporary = (str(folder / f"temp{number}") for number in itertools.count())

    def analyze(function):
        arguments = ["--runner=FnApiRunner", *stock.MODES["threads"]]
        with beam.Pipeline(argv=arguments) as pipeline, tft_beam.Context(next(temporary)):
            dataset = pipeline | beam.ptransform_fn(stock.parquet)(str(source), stock.ANALYZED)
            _ = dataset | tft_beam.AnalyzeDataset(function)

    def hand_tuned():
        spec = tft.TFTransformOutput(str(output)).transformed_feature_spec()
        for name in ("tags", "rate"):
            spec[name] = tf.io.RaggedFeature(spec[name].dtype, row_splits_dtype=tf.int64)
        shards = [str(path) for path in (output / "data").iterdir()]
        # Interleaving whole batches is many times faster than `num_parallel_reads`.
        records = tf.data.Dataset.from_tensor_slices(shards).interleave(
            lambda path: tf.data.TFRecordDataset(path, buffer_size=1 << 20).batch(512),
            num_parallel_calls=tf.data.AUTOTUNE,
        )
        parsed = records.map(lambda batch: tf.io.parse_example(batch, spec), tf.data.AUTOTUNE)
        return parsed.prefetch(tf.data.AUTOTUNE)

    def drain(dataset):
        return lambda: sum(1 for _ in dataset)

    yield "`tfs.run`, once imported", lambda: tfs.run(source, output, ours.clicks, overwrite=True)
    yield "stock `AnalyzeDataset` with our analyzers", lambda: analyze(ours.clicks)
    yield "stock `AnalyzeDataset` with stock analyzers", lambda: analyze(stock.clicks)
    yield "`tfs.testing.transform`, 10 rows", lambda: tfs.testing.transform(ours.clicks, rows)
    yield "`load_dataset`, one epoch", drain(tfs.load_dataset(output, batch_size=512))
    yield "hand-tuned `tf.data`, one epoch", drain(hand_tuned())
    yield "`load_transform`, loading", lambda: tfs.load_transform(output)
    transform = tfs.load_transform(output)
    transform(rows[:1])
    yield (
        "`load_transform`, 1,000 calls of one row",
        lambda: [transform(rows[:1]) for _ in range(1000)],
    )
    yield "`tft-sparse --help`", lambda: timing.command("--help")
    yield "`tft-sparse verify`", lambda: timing.command("verify", output)
    yield "`tft-sparse head OUTPUT`", lambda: timing.command("head", output)
    yield "`tft-sparse head INPUT`", lambda: timing.command("head", source)
    yield "`tft-sparse schema`", lambda: timing.command("schema", source)

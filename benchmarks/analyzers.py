"""Each analyzer beside the best correct stock spelling, in a plain tft_beam pipeline.

Run `python -m benchmarks.analyzers [NAME ...]`. A time covers analyzing and transforming
synthetic Arrow batches that are already in memory.
"""

import argparse
import functools
import gc
import logging
import pathlib
import statistics
import tempfile
import time
from collections.abc import Callable

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

import tft_sparse as tfs

BATCH_ROWS = 16_384
DISTINCT_BATCHES = 8
TOKENS = 5_000
KEYS = 1_000
FOLDS, SMOOTHING = 5, 20.0
EDGES = [0.25, 0.5, 1.0, 2.0, 4.0]

Inputs = dict[str, tf.SparseTensor]
Spelling = Callable[[Inputs], tf.Tensor | tf.SparseTensor]


@functools.cache
def batch(seed: int) -> pa.RecordBatch:
    """Parallel lists of floats and tokens, of mean length 20, and a key and a label a row."""
    random = np.random.default_rng(seed)
    splits = np.concatenate([[0], np.cumsum(random.poisson(20, BATCH_ROWS))])

    def lists(offsets: np.ndarray, values: np.ndarray) -> pa.Array:
        items = pa.array(values)
        if values.dtype.kind == "i":
            items = items.cast(pa.large_string()).cast(pa.large_binary())
        return pa.LargeListArray.from_arrays(offsets, items)

    return pa.record_batch(
        {
            "x": lists(splits, random.lognormal(size=splits[-1]).astype(np.float32)),
            "tokens": lists(splits, random.zipf(1.2, splits[-1]) % TOKENS),
            "key": lists(np.arange(BATCH_ROWS + 1), random.integers(KEYS, size=BATCH_ROWS)),
            "label": lists(np.arange(BATCH_ROWS + 1), random.random(BATCH_ROWS, np.float32)),
        }
    )


def columns_of(seed: int, columns: list[str]) -> pa.RecordBatch:
    return batch(seed % DISTINCT_BATCHES).select(columns)


def per_row(inputs: Inputs, scalar: tf.Tensor) -> tf.Tensor:
    return tf.fill(inputs["x"].dense_shape[:1], tf.cast(scalar, tf.float32))


def total(scalars: tuple[tf.Tensor, ...]) -> tf.Tensor:
    return tf.add_n([tf.cast(scalar, tf.float32) for scalar in scalars])


def stock_lengths(x: tf.SparseTensor) -> tf.Tensor:
    return tf.RaggedTensor.from_sparse(x).row_lengths()


def stock_statistics(x: tf.SparseTensor) -> tuple[tf.Tensor, ...]:
    values = tf.cast(x.values, tf.float64)
    return tft.size(values), tft.mean(values), tft.var(values), tft.min(values), tft.max(values)


def stock_scaled(scale: Callable, inputs: Inputs, keyed: bool = False) -> tf.SparseTensor:
    """In float64, without which large values come out wrong."""
    x = inputs["x"]
    if keyed:
        keys = tf.gather(inputs["key"].values, x.indices[:, 0])
        # Without a file name, stock compares every value with every key: many gigabytes a batch.
        scale = functools.partial(scale, key=keys, key_vocabulary_filename="keys")
    return x.with_values(tf.cast(scale(tf.cast(x.values, tf.float64)), tf.float32))


def stock_multi_hot(ids: tf.SparseTensor) -> tf.SparseTensor:
    hot = tf.sparse.bincount(ids, axis=-1, minlength=TOKENS + 1, binary_output=True)
    tft.experimental.annotate_sparse_output_shape(hot, [TOKENS + 1])
    return hot


def stock_tfidf(ids: tf.SparseTensor) -> tf.SparseTensor:
    columns, scores = tft.tfidf(ids, TOKENS + 1)
    indices = tf.stack([columns.indices[:, 0], columns.values], axis=1)
    result = tf.SparseTensor(indices, scores.values, [ids.dense_shape[0], TOKENS + 1])
    tft.experimental.annotate_sparse_output_shape(result, [TOKENS + 1])
    return result


def aligned(x: tf.SparseTensor) -> tf.SparseTensor:
    """With the check that ours make, which shows where a function needs no analysis."""
    with tf.control_dependencies([tf.RaggedTensor.from_sparse(x).row_splits]):
        return x.with_values(tf.identity(x.values))


def stock_buckets(x: tf.SparseTensor) -> tf.SparseTensor:
    """Stock gives NaN the last bucket."""
    ids = tft.apply_buckets(x.values, tf.constant([EDGES])) + 1
    return x.with_values(tf.where(tf.math.is_nan(x.values), tf.constant(0, tf.int64), ids))


def stock_count_encode(inputs: Inputs) -> tf.SparseTensor:
    tokens = inputs["tokens"]
    path = tft.vocabulary(tokens, store_frequency=True)

    def look_up(_: object, path: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        lines = tf.lookup.TextFileInitializer(path, tf.string, 1, tf.int64, 0, delimiter=" ")
        table = tf.lookup.StaticHashTable(lines, 0)
        return table.lookup(tokens.values), table.size()

    return tokens.with_values(tft.apply_vocabulary(tokens.values, path, lookup_fn=look_up))


def stock_target_encode(inputs: Inputs) -> tf.SparseTensor:
    """Sums by id and fold with `tft.sum`, which is far quicker than TFT's per-key analyzers."""
    ids = tft.compute_and_apply_vocabulary(inputs["tokens"], default_value=TOKENS)
    folds = tf.strings.to_hash_bucket_fast(inputs["key"].values, FOLDS)
    labels = tf.cast(inputs["label"].values, tf.float64)
    pairs, rows = tf.stack([tf.ones_like(labels), labels], axis=1), ids.indices[:, 0]
    cells = ids.values * FOLDS + tf.gather(folds, rows)
    by_id = tf.math.unsorted_segment_sum(tf.gather(pairs, rows), cells, (TOKENS + 1) * FOLDS)
    by_fold = tf.math.unsorted_segment_sum(pairs, folds, FOLDS)
    sums = tft.sum(tf.concat([by_fold, by_id], 0)[tf.newaxis], reduce_instance_dims=False)
    sums = tf.reshape(sums, [-1, FOLDS, 2])
    counts, totals = tf.unstack(tf.reduce_sum(sums, 1, keepdims=True) - sums, num=2, axis=2)
    means = (totals[1:] + SMOOTHING * totals[0] / counts[0]) / (counts[1:] + SMOOTHING)
    return ids.with_values(tf.cast(tf.gather(tf.reshape(means, [-1]), cells), tf.float32))


def stock_lookup(inputs: Inputs, path: str) -> tf.SparseTensor:
    with tf.init_scope():
        side = pq.read_table(path)
        keys, values = (tf.constant(column.to_numpy()) for column in side.columns)
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), 0.0)
    tokens = aligned(inputs["tokens"])
    return tokens.with_values(table.lookup(tokens.values))


def small_ids(inputs: Inputs) -> tf.SparseTensor:
    x = inputs["x"]
    return x.with_values(tf.minimum(tf.cast(x.values * 100, tf.int64), TOKENS))


def cases(folder: str) -> dict[str, tuple[Spelling, Spelling]]:
    """Our spelling and the stock one, by name."""
    vocabulary_path, side_path = f"{folder}/tokens.txt", f"{folder}/side.parquet"
    tokens = [str(token) for token in range(TOKENS)]
    pathlib.Path(vocabulary_path).write_text("\n".join(tokens))
    pq.write_table(pa.table({"id": tokens, "y": np.arange(TOKENS, dtype=np.float32)}), side_path)

    def our_ids(inputs: Inputs) -> tf.SparseTensor:
        return tfs.apply_vocabulary(inputs["tokens"], vocabulary_path)

    def stock_ids(inputs: Inputs) -> tf.SparseTensor:
        path = tf.constant(vocabulary_path)
        return tft.apply_vocabulary(inputs["tokens"], path, num_oov_buckets=1)

    return {
        "max_length": (
            lambda i: per_row(i, tfs.max_length(i["x"])),
            lambda i: per_row(i, tft.max(stock_lengths(i["x"]))),
        ),
        "length_quantile": (
            lambda i: per_row(i, tfs.length_quantile(i["x"], 0.95)),
            lambda i: per_row(i, tft.quantiles(stock_lengths(i["x"]), 20, 0.001)[0, -1]),
        ),
        "statistics": (
            lambda i: per_row(i, total(tfs.statistics(i["x"]))),
            lambda i: per_row(i, total(stock_statistics(i["x"]))),
        ),
        "quantile": (
            lambda i: per_row(i, tfs.quantile(i["x"], 0.5)),
            lambda i: per_row(i, tft.quantiles(i["x"].values, 2, 0.01)[0, 0]),
        ),
        "bucketize": (lambda i: tfs.bucketize(i["x"], 10), lambda i: tft.bucketize(i["x"], 10)),
        "scale_to_z_score": (
            lambda i: tfs.scale_to_z_score(i["x"]),
            functools.partial(stock_scaled, tft.scale_to_z_score),
        ),
        "scale_to_z_score(key=)": (
            lambda i: tfs.scale_to_z_score(i["x"], key=i["key"]),
            functools.partial(stock_scaled, tft.scale_to_z_score_per_key, keyed=True),
        ),
        "scale_to_0_1": (
            lambda i: tfs.scale_to_0_1(i["x"]),
            lambda i: tft.scale_to_0_1(i["x"]),
        ),
        "scale_to_0_1(key=)": (
            lambda i: tfs.scale_to_0_1(i["x"], key=i["key"]),
            functools.partial(stock_scaled, tft.scale_to_0_1_per_key, keyed=True),
        ),
        "vocabulary": (
            lambda i: tfs.apply_vocabulary(i["tokens"], tfs.vocabulary(i["tokens"], name="v")),
            lambda i: tft.apply_vocabulary(i["tokens"], tft.vocabulary(i["tokens"])),
        ),
        "compute_and_apply_vocabulary": (
            lambda i: tfs.compute_and_apply_vocabulary(i["tokens"], name="v"),
            lambda i: tft.compute_and_apply_vocabulary(i["tokens"]),
        ),
        "apply_vocabulary": (our_ids, stock_ids),
        "multi_hot": (lambda i: tfs.multi_hot(our_ids(i)), lambda i: stock_multi_hot(stock_ids(i))),
        "tfidf": (lambda i: tfs.tfidf(our_ids(i)), lambda i: stock_tfidf(stock_ids(i))),
        "bucketize(edges)": (
            lambda i: tfs.bucketize(i["x"], EDGES),
            lambda i: stock_buckets(aligned(i["x"])),
        ),
        "multi_hot(size=)": (
            lambda i: tfs.multi_hot(small_ids(i), size=TOKENS + 1),
            lambda i: stock_multi_hot(aligned(small_ids(i))),
        ),
        "count_encode": (lambda i: tfs.count_encode(i["tokens"]), stock_count_encode),
        "target_encode": (
            lambda i: tfs.target_encode(i["tokens"], i["label"], fold=i["key"]),
            stock_target_encode,
        ),
        "lookup": (
            lambda i: tfs.lookup(i["tokens"], side_path, key="id", columns=["y"])["y"],
            functools.partial(stock_lookup, path=side_path),
        ),
    }


def columns_for(name: str) -> list[str]:
    if name == "target_encode":
        return ["tokens", "key", "label"]
    if name in ("multi_hot", "tfidf", "count_encode", "lookup") or "vocabulary" in name:
        return ["tokens"]
    return ["x", "key"] if "key" in name else ["x"]


def seconds(spelling: Spelling, columns: list[str], batches: int) -> float:
    schema = batch(0).select(columns).schema
    representations = {name: schema_pb2.TensorRepresentation() for name in columns}
    for name, representation in representations.items():
        representation.varlen_sparse_tensor.column_name = name
    with tempfile.TemporaryDirectory() as folder:
        gc.collect()
        start = time.perf_counter()
        with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(folder):
            rows = pipeline | beam.Create(range(batches)) | beam.Map(columns_of, columns)
            _ = (rows, TensorAdapterConfig(schema, representations)) | (
                tft_beam.AnalyzeAndTransformDataset(
                    lambda inputs: {"y": spelling(inputs)}, output_record_batches=True
                )
            )
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the functions to time; all by default")
    parser.add_argument("--batches", type=int, default=12, help=f"of {BATCH_ROWS:,} rows each")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for seed in range(DISTINCT_BATCHES):
        batch(seed)
    with tempfile.TemporaryDirectory() as folder:
        spellings = cases(folder)
        if unknown := set(options.names) - set(spellings):
            parser.error(f"unknown {sorted(unknown)}; choose from {list(spellings)}")
        print(f"{options.batches * BATCH_ROWS:,} rows, median of {options.repeats}\n")
        print("| Function | Ours, s | Stock, s | Ratio |\n|---|---|---|---|")
        for name in options.names or spellings:
            columns = columns_for(name)
            runs = [
                [seconds(spelling, columns, options.batches) for spelling in spellings[name]]
                for _ in range(options.repeats)
            ]
            ours, stock = map(statistics.median, zip(*runs, strict=True))
            print(f"| `{name}` | {ours:.2f} | {stock:.2f} | {stock / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    # Beam pickles what __main__ defines by value, which would leave the batches' cache behind.
    from benchmarks import analyzers

    analyzers.main()

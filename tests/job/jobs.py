"""Running the job on small tables, and reading its output with stock TensorFlow."""

import glob

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.support import entries, lists


def write_parquet(folder, table, name="input.parquet"):
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), folder / name)
    return str(folder / name)


def run(folder, table, function=None, **options):
    tfs.run(write_parquet(folder, table), folder / "out", function, **options)
    return folder / "out"


def rows_of(output, split="data"):
    specs = tft.TFTransformOutput(str(output)).transformed_feature_spec()
    shards = sorted(glob.glob(f"{output}/{split}/part-*"))
    records = tf.data.TFRecordDataset(shards, "GZIP" if shards[0].endswith(".gz") else "")
    rows = []
    for batch in records.batch(1 << 14):
        columns = {
            name: (entries if isinstance(specs[name], tf.io.SparseFeature) else lists)(tensor)
            for name, tensor in tf.io.parse_example(batch, specs).items()
        }
        rows += [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    return rows

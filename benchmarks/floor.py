"""The least that a workload could take: its library calls alone, spread evenly over the cores.

python -m benchmarks.floor INPUT OUR_OUTPUT
"""

import glob
import sys
import tempfile
import time


def batches(source: str, text_only: bool):
    import pyarrow as pa
    import pyarrow.json
    import pyarrow.parquet as pq

    from tft_sparse import tables

    if source.startswith("bq://"):
        with tables.open_table(source, tables.ReadOptions()) as table:
            names = [n for n, f in table.features.items() if f.dtype == "string" or not text_only]
            for part in table.plan(names, 1):
                yield from (chunk.batch for chunk in table.read(part, names))
        return
    for path in glob.glob(f"{source}/*"):
        if path.endswith(".jsonl"):
            yield from pyarrow.json.open_json(path)
            continue
        file = pq.ParquetFile(path)
        names = [f.name for f in file.schema_arrow if f.type == pa.list_(pa.string())]
        yield from file.iter_batches(16_384, columns=names if text_only else None)


def work(source: str, output: str) -> None:
    """Read twice, count, look up, then parse, encode and write each record once."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import tensorflow as tf

    from tft_sparse.output import manifest
    from tft_sparse.records import columns, parsing, shards
    from tft_sparse.records.specs import parsing_spec
    from tft_sparse.rows import arrow_tensors

    written = manifest.read_manifest(output)
    tables = {}
    for name, vocabulary in written.vocabularies.items():
        lines = tf.lookup.TextFileInitializer(
            f"{output}/{vocabulary.path}", tf.string, -2, tf.int64, -1
        )
        tables[name] = tf.lookup.StaticHashTable(lines, -1)
    for batch in batches(source, text_only=True):
        for name in tables:
            pc.value_counts(batch[name].flatten())
    for batch in batches(source, text_only=False):
        for name, table in tables.items():
            table.lookup(arrow_tensors.to_vector(batch[name].flatten().cast(pa.large_binary())))
    specs = parsing_spec(written.features)
    with tempfile.NamedTemporaryFile() as copy:
        for shard in written.shards:
            for nrows, tensors in parsing.read_shard(f"{output}/{shard.path}", specs, 16_384):
                copy.writelines(shards.to_examples(columns.to_columns(tensors, specs, nrows)))


if __name__ == "__main__":
    started = time.perf_counter()
    import tensorflow_transform  # noqa: F401

    from tft_sparse.engines.beam.options import cores

    importing, before = time.perf_counter() - started, time.process_time()
    work(*sys.argv[1:])
    print(importing + (time.process_time() - before) / cores())

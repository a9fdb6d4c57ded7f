"""The baseline: each workload in stock TFT, as fast as we know how to write it.

    python -m benchmarks.stock WORKLOAD INPUT OUTPUT MODE

Parquet is read as Arrow batches, once per pass and with only that pass's columns. JSON Lines and
BigQuery come as row dicts, which is all that Beam's own readers give. There is no round trip.
"""

import glob
import json
import os
import sys

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.public import tfxio

BATCH_ROWS = 16_384
PADDING = -2
"""Stock ids are ours less two."""

CLICKS = {
    "items": tf.string,
    "clicks": tf.int64,
    "views": tf.int64,
    "tags": tf.string,
    "price": tf.float32,
    "label": tf.int64,
}
ANALYZED = ["items", "tags", "price"]
MODES = {
    "one worker": [],
    "threads": ["--direct_num_workers=0"],
    "processes": ["--direct_num_workers=0", "--direct_running_mode=multi_processing"],
}


def clicks(inputs: dict) -> dict:
    x = {
        name: tf.RaggedTensor.from_sparse(lists) if isinstance(lists, tf.SparseTensor) else lists
        for name, lists in inputs.items()
    }
    items = tft.compute_and_apply_vocabulary(x["items"], vocab_filename="items")
    counts, views = (tf.cast(x[name].values, tf.float32) for name in ("clicks", "views"))
    return {
        "items": items.to_tensor(PADDING, shape=[None, 32]),
        "tags": tft.compute_and_apply_vocabulary(x["tags"], vocab_filename="tags"),
        "rate": x["clicks"].with_values(tf.math.divide_no_nan(counts, views)),
        "price": tft.scale_to_z_score(x["price"]).to_tensor(0.0, shape=[None, 1])[:, 0],
        "label": x["label"].to_tensor(0, shape=[None, 1])[:, 0],
    }


def wide(inputs: dict) -> dict:
    return {
        name: tft.compute_and_apply_vocabulary(inputs[name], vocab_filename=name)
        for name in sorted(inputs)
    }


def _as_lists(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = {}
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        if not pa.types.is_list(column.type):
            present = column.is_valid().to_numpy(zero_copy_only=False)
            values = column.drop_null()
            if pa.types.is_floating(values.type):
                values = values.cast(pa.float32())
            column = pa.ListArray.from_arrays([0, *present.cumsum().tolist()], values)
        columns[name] = column
    return pa.record_batch(columns)


def _read_file(path: str, columns: list[str] | None):
    return map(_as_lists, pq.ParquetFile(path).iter_batches(BATCH_ROWS, columns=columns))


def _config(path: str, columns: list[str] | None, specs=None) -> tfxio.TensorAdapterConfig:
    schema = next(_read_file(path, columns)).schema
    representations = {
        name: schema_pb2.TensorRepresentation(ragged_tensor={"feature_path": {"step": [name]}})
        for name in schema.names
    }
    return tfxio.TensorAdapterConfig(schema, representations, specs)


def parquet(start, folder: str, columns: list[str] | None):
    paths = sorted(glob.glob(f"{folder}/*"))
    specs = tfxio.TensorAdapter(_config(paths[0], None)).TypeSpecs()
    batches = start | beam.Create(paths) | beam.FlatMap(_read_file, columns)
    return batches, _config(paths[0], columns, specs)


def _instance(row: dict) -> dict:
    price = row["price"]
    return {**row, "price": [] if price is None else [price], "label": [row["label"]]}


def _metadata() -> tft.DatasetMetadata:
    return tft.DatasetMetadata.from_feature_spec(
        {name: tf.io.VarLenFeature(dtype) for name, dtype in CLICKS.items()}
    )


def jsonl(start, folder: str, _):
    lines = start | beam.io.ReadFromText(f"{folder}/*")
    return lines | beam.Map(lambda line: _instance(json.loads(line))), _metadata()


def _read_stream(stream: str):
    from benchmarks.bigquery_server import storage_client

    client = storage_client(os.environ["BIGQUERY_STORAGE_EMULATOR_HOST"])
    for page in client.read_rows(stream).rows().pages:
        yield from map(_instance, page.to_arrow().to_pylist())


def bigquery(start, table: str, _):
    from benchmarks.bigquery_server import storage_client

    client = storage_client(os.environ["BIGQUERY_STORAGE_EMULATOR_HOST"])
    project, dataset, name = table.removeprefix("bq://").split(".")
    path = f"projects/{project}/datasets/{dataset}/tables/{name}"
    session = client.create_read_session(
        parent=f"projects/{project}", read_session={"table": path, "data_format": "ARROW"}
    )
    streams = start | beam.Create([stream.name for stream in session.streams])
    return streams | beam.FlatMap(_read_stream), _metadata()


def main(workload: str, source: str, output: str, mode: str) -> None:
    read = beam.ptransform_fn({"jsonl": jsonl, "bigquery": bigquery}.get(workload, parquet))
    function, analyzed = (wide, None) if workload == "wide" else (clicks, ANALYZED)
    with (
        beam.Pipeline(argv=["--runner=FnApiRunner", *MODES[mode]]) as pipeline,
        tft_beam.Context(f"{output}/temp", desired_batch_size=BATCH_ROWS),
    ):
        first_pass = pipeline | "Analyze" >> read(source, analyzed)
        transform_fn = first_pass | tft_beam.AnalyzeDataset(function)
        _ = transform_fn | tft_beam.WriteTransformFn(output)
        _ = (
            (pipeline | "Transform" >> read(source, None), transform_fn)
            | tft_beam.TransformDataset(output_record_batches=True)
            | tft_beam.EncodeTransformedDataset()
            | beam.io.WriteToTFRecord(f"{output}/data/part")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

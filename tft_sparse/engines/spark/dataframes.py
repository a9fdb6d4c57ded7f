"""A Spark DataFrame as INPUT. It is computed once, into files, so every pass sees the same rows."""

import functools
import itertools
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
from pyspark.sql.pandas.types import to_arrow_schema

from tft_sparse.engines.passes import StagedInput
from tft_sparse.engines.spark.tasks import Sender
from tft_sparse.storage import files


def writing(frame: Any, scratch: str, on_executors: Sender) -> Any:
    """A DataFrame whose rows, once collected, are the paths of the files written."""
    return frame.mapInArrow(
        on_executors(functools.partial(_write_partition, scratch)), "path string"
    )


def staged(frame: Any, scratch: str, written: Iterable[Any]) -> StagedInput:
    """Only the attempts that Spark kept are part of the input."""
    paths = {row.path for row in written}
    if not paths:
        paths = {_write(scratch, 0, to_arrow_schema(frame.schema.toNullable()), ())}
    return StagedInput(_folder(scratch), frozenset(paths))


def _folder(scratch: str) -> str:
    return files.join(scratch, "dataframe")


def _write_partition(scratch: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    batches = iter(batches)
    if (first := next(batches, None)) is not None:
        number = pyspark.TaskContext.get().partitionId()
        path = _write(scratch, number, first.schema, itertools.chain([first], batches))
        yield pa.record_batch({"path": [path]})


def _write(scratch: str, number: int, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> str:
    # Spark's own Parquet files let every column be NULL, and the features should be the same.
    schema = pa.schema(field.with_nullable(True) for field in schema)
    path = files.join(_folder(scratch), f"{number:09}-{uuid.uuid4().hex}.parquet")
    with files.open_write(path) as stream, pq.ParquetWriter(stream, schema) as writer:
        for batch in batches:
            writer.write_batch(pa.RecordBatch.from_arrays(batch.columns, schema=schema))
    return path

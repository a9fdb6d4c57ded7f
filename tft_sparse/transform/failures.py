"""Short messages for failures while a transform runs."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import checks


def reason(error: tf.errors.OpError, context: str) -> str:
    """The message of one of our checks; or else `context`, and TensorFlow's without its stack."""
    if ours := checks.message_of(error):
        return ours.removeprefix("tfs: ")
    cause = re.split(r"\s*\[(?:\[|Op:)", error.message)[0].strip().rpartition("\n")[2]
    node = re.search(r"\{\{node (\S+)\}\}", error.message)
    place = f" in the op {node[1]}" if node else ""
    return f"{context}{place}: {cause.rpartition('}} ')[2][:600]}"


def explained(
    error: tf.errors.OpError,
    run: Callable[[pa.RecordBatch], Any],
    batch: pa.RecordBatch,
    columns: Sequence[str],
) -> Error:
    """What to raise for `run(batch)`'s error. Users never see a batch, so it shows the row."""

    def error_of(rows: pa.RecordBatch) -> tf.errors.OpError | None:
        try:
            run(rows)
        except tf.errors.OpError as error:
            return error
        return None

    start, stop = 0, len(batch)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if error_of(batch[start:middle]) else (middle, stop)
    # The row that a message names must be the one shown, so take it from the rows up to that one.
    first = columns and error_of(batch[start:stop]) and error_of(batch[:stop])
    message = reason(first or error, "preprocessing_fn failed on the data")
    if not first:
        return Error(message)
    cells = (
        f"{name}={str(batch[name][start].values[:8].to_pylist())[:60]}" for name in columns[:8]
    )
    return Error(f"{message}\nThat row of its batch starts: {', '.join(cells)}")

"""Short messages for failures while a transform runs."""

import contextlib
import re
from collections.abc import Iterator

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


@contextlib.contextmanager
def explained(batch: pa.RecordBatch) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        message = reason(error, "preprocessing_fn failed on the data")
        raise Error(_with_row(message, batch)) from None


def _with_row(message: str, batch: pa.RecordBatch) -> str:
    """Our checks count rows within a batch that the user never sees, so show what it holds."""
    row = re.search(r"^tfs\..*?\brow (\d+)", message)
    if row is None or int(row[1]) >= len(batch):
        return message
    cells = (
        f"{name}={str(batch[name][int(row[1])].values[:8].to_pylist())[:60]}"
        for name in batch.column_names[:8]
    )
    return f"{message}\nThat row of its batch starts: {', '.join(cells)}"

"""Short messages for failures while a transform runs."""

import contextlib
import re
from collections.abc import Iterator

import pyarrow as pa
import tensorflow as tf

from tft_sparse.errors import Error


@contextlib.contextmanager
def explained(batch: pa.RecordBatch) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise Error(_message(error.message, batch)) from None


def _message(raw: str, batch: pa.RecordBatch) -> str:
    ours = re.search(r"could not correctly convert string: (tfs[.:].*)", raw)
    if ours is None:
        cause = re.split(r"\s*\[\[", raw)[0].strip().splitlines()[-1]
        node = re.search(r"\{\{node (\S+)\}\}", raw)
        place = f" in the op {node[1]}" if node else ""
        return f"preprocessing_fn failed on the data{place}: {cause[:600]}"
    # The row is counted within a batch that the user never sees, so show what it holds.
    row = re.search(r"\brow (\d+)", ours[1])
    if row is None or int(row[1]) >= len(batch):
        return ours[1]
    cells = (
        f"{name}={str(batch[name][int(row[1])].values[:8].to_pylist())[:60]}"
        for name in batch.column_names[:8]
    )
    return f"{ours[1]}\nThat row of its batch starts: {', '.join(cells)}"

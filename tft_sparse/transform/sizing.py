"""How many rows of a batch a graph can take at once.

Padding makes every row as long as the longest, so a small batch can become gigabytes, in an output
or on the way to one. Neither the batch's size nor the graph's shapes show that. So the graph is
run on the batch's largest rows, alone and with a few ordinary ones, and its tensors are measured.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tft_sparse.rows.arrow_tensors import row_splits
from tft_sparse.schema.arrow_compat import string_buffers

ALWAYS_FITS = 16
"""Measuring would take about as many rows as this."""
_TENSOR_BYTES = 32 << 20
_TOTAL_BYTES = 512 << 20
_LARGE_ROWS = 6
_ORDINARY_ROWS = 4
_STRING_BYTES = 24

_LENGTHENING = (
    *("Bincount", "BroadcastTo", "Cross", "Fill", "NGrams", "Pad"),
    *("Range", "Scatter", "Segment", "SparseToDense", "Tile"),
)
"""Parts of the names of the ops that can make a vector longer than any of their inputs."""
_UNCOPIED = ("Const", "ExpandDims", "Identity", "Placeholder", "ReadVariableOp", "Reshape")


def growing_tensors(ops: Iterable[tf.Operation]) -> list[tf.Tensor]:
    """The tensors that may hold many more values than the inputs do."""

    def may_grow(op: tf.Operation, shape: tf.TensorShape) -> bool:
        if shape.is_fully_defined():
            return False
        if any(word in op.type for word in _LENGTHENING):
            return True
        width = shape[1:].num_elements()
        return width is None or width > 2  # Narrower ones are vectors and sparse indices.

    return [
        tensor
        for op in ops
        if op.type not in _UNCOPIED
        for tensor in op.outputs
        if tensor.dtype not in (tf.resource, tf.variant) and may_grow(op, tensor.shape)
    ]


class Sizer:
    def __init__(
        self, probe: Callable[[pa.RecordBatch], list[tf.Tensor]], columns: Sequence[str]
    ) -> None:
        """`probe` computes a graph's `growing_tensors` from these columns."""
        self._probe, self._columns = probe, columns
        self._roomy: set[tuple[int, ...]] = set()
        """The orders of magnitude of batches that fitted with room to spare."""

    def rows_that_fit(self, batch: pa.RecordBatch) -> int:
        sizes = [_row_sizes(batch[name]) for name in self._columns]
        largest = sorted(((int(size.max()), int(size.argmax())) for size in sizes), reverse=True)
        totals = len(batch), sum(size for size, _ in largest), sum(int(s.sum()) for s in sizes)
        magnitudes = tuple(total.bit_length() for total in totals)
        if magnitudes in self._roomy:
            return len(batch)
        large = list(dict.fromkeys(row for _, row in largest))[:_LARGE_ROWS] or [0]
        ordinary = np.linspace(0, len(batch), _ORDINARY_ROWS + 2).astype(int)[1:-1].tolist()
        try:
            grown = self._bytes(batch.take(large + ordinary)) - self._bytes(batch.take(large))
        except tf.errors.OpError:
            return len(batch)  # The run itself will fail likewise, and report it.
        per_row = np.maximum(grown / _ORDINARY_ROWS, 1)
        fit = int(min(_TENSOR_BYTES / per_row.max(), _TOTAL_BYTES / per_row.sum()))
        if fit >= 4 * len(batch):
            self._roomy.add(magnitudes)
        slices = -(-len(batch) // max(fit, 1))
        return -(-len(batch) // slices)

    def _bytes(self, batch: pa.RecordBatch) -> np.ndarray:
        return np.array([_tensor_bytes(tensor) for tensor in self._probe(batch)])


def _tensor_bytes(tensor: tf.Tensor) -> int:
    count = tensor.shape.num_elements()
    if tensor.dtype != tf.string:
        return count * tensor.dtype.size
    return count * _STRING_BYTES + int(tf.strings.length(tensor).numpy().sum(dtype=np.int64))


def _row_sizes(column: pa.Array) -> np.ndarray:
    """How many lists, values and bytes of text each row holds."""
    bounds = row_splits(column)
    sizes = np.diff(bounds)
    while pa.types.is_large_list((column := column.flatten()).type):
        bounds = row_splits(column)[bounds]
        sizes = sizes + np.diff(bounds)
    if pa.types.is_large_binary(column.type) and len(column):
        offsets, _ = string_buffers(column)
        sizes = sizes + np.diff(offsets[bounds])
    return sizes

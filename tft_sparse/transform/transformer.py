"""Runs a saved transform on Arrow batches."""

import contextlib
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.records import columns
from tft_sparse.records.specs import Spec, parsing_spec
from tft_sparse.storage import files
from tft_sparse.transform import failures, folders, graphs, outputs
from tft_sparse.transform.batch_function import BatchFunction
from tft_sparse.transform.saved import SavedTransform

_loaded: weakref.WeakValueDictionary[str, SavedTransform] = weakref.WeakValueDictionary()
"""The launcher loads a reused transform to learn its columns, and local workers then share it."""


def load(fitted: folders.Fitted) -> SavedTransform:
    if (saved := _loaded.get(fitted.folder)) is None:
        # The copy must last: a table that is filled inside the graph reads it on every call.
        with contextlib.ExitStack() as copy:
            local = copy.enter_context(tempfile.TemporaryDirectory(prefix="tft_sparse-"))
            folders.copy_tree(files.join(fitted.folder, folders.MODEL), local)
            saved = _loaded[fitted.folder] = SavedTransform(local)
            weakref.finalize(saved, copy.pop_all().close)
    return saved


class Transformer:
    """The saved transform, from Arrow to Arrow. One per process serves every thread."""

    def __init__(self, fitted: folders.Fitted) -> None:
        self.fitted = fitted
        self.specs = parsing_spec(fitted.features)
        self._saved = load(fitted)
        self._graph = self._saved.function.graph
        self._function = BatchFunction(
            self._saved.function, self._saved.inputs, fitted.columns, self._graph.outputs
        )
        self.columns = self._function.columns

    def pieces(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Slices that stay small even when the transform pads every row."""
        return self._function.slices(batch)

    def __call__(self, batch: pa.RecordBatch) -> columns.Columns:
        try:
            flat = self._function(batch)
        except tf.errors.OpError as error:
            self._refuse_rounding(batch)
            raise failures.explained(error, self._function, batch, self.columns) from None
        parts = iter(flat)
        tensors = {
            name: _joined([next(parts) for _ in symbolic], self.specs[name])
            for name, symbolic in self._saved.outputs.items()
        }
        return columns.to_columns(tensors, self.specs, len(batch))

    def _refuse_rounding(self, batch: pa.RecordBatch) -> None:
        """The graph stops at the first output that float32 would change; this names them all."""
        ops = (op for op in self._graph.get_operations() if op.name.endswith(outputs.WOULD_ROUND))
        sources = graphs.Dependencies({op: op.outputs for op in ops}, follow_control=False)
        flags = {
            name: op.outputs[0]
            for name, tensors in self._saved.outputs.items()
            for op in sources.of(tensors)
        }
        with contextlib.suppress(tf.errors.OpError):  # Another check has failed before these.
            found = zip(flags, self._function.of(list(flags.values()))(batch), strict=True)
            names = [name for name, changed in found if changed.numpy().any()]
            if len(names) > 1:
                raise Error(outputs.rounding_message(names)) from None


def _joined(parts: list[tf.Tensor], spec: Spec) -> Any:
    if isinstance(spec, tf.io.FixedLenFeature):
        return parts[0]
    if isinstance(spec, tf.io.RaggedFeature):
        return tf.RaggedTensor.from_nested_row_splits(parts[0], parts[1:], validate=False)
    # A SparseTensor would spend longer on checking shapes than a small batch takes to run.
    return tf.compat.v1.SparseTensorValue(*parts)

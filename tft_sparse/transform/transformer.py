"""Runs a saved transform on Arrow batches."""

import contextlib
import functools
import tempfile
import weakref
from collections.abc import Iterator

import pyarrow as pa
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.records import columns
from tft_sparse.records.batch_check import Transform
from tft_sparse.records.specs import parsing_spec
from tft_sparse.storage import files
from tft_sparse.transform import failures, folders, graphs, outputs
from tft_sparse.transform.batch_function import BatchFunction
from tft_sparse.transform.quick_outputs import QuickOutputs, joined
from tft_sparse.transform.saved import SavedTransform
from tft_sparse.transform.shortcuts import Shortcuts

_FEW_ROWS = 16
"""Up to here, preparing shortcuts takes longer than they save."""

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
        self._function = BatchFunction(self._shortcuts(derived=False), self._graph.outputs)
        self.columns = self._function.columns

    def _shortcuts(self, *, derived: bool) -> Shortcuts:
        saved = self._saved
        return Shortcuts(saved.function, saved.inputs, self.fitted.columns, derived=derived)

    @functools.cached_property
    def _quick(self) -> QuickOutputs:
        return QuickOutputs(self._shortcuts(derived=True), self._saved.outputs, self.specs)

    def pieces(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Slices that stay small even when the transform pads every row."""
        return self._function.slices(batch)

    def suited_to(self, batch: pa.RecordBatch) -> Transform:
        """The quicker way to transform this batch."""
        return self._by_shortcuts if len(batch) > _FEW_ROWS else self.as_served

    def _by_shortcuts(self, batch: pa.RecordBatch) -> columns.Columns:
        with contextlib.suppress(tf.errors.OpError):  # The whole graph will explain it.
            return self._quick(batch)
        return self.as_served(batch)

    def as_served(self, batch: pa.RecordBatch) -> columns.Columns:
        """By the whole graph, with no shortcut."""
        try:
            flat = self._function(batch)
        except tf.errors.OpError as error:
            self._refuse_rounding(batch)
            raise failures.explained(error, self._function, batch, self.columns) from None
        tensors = joined(flat, self._saved.outputs, self.specs)
        return columns.to_columns(tensors, self.specs, len(batch))

    def _refuse_rounding(self, batch: pa.RecordBatch) -> None:
        """The graph stops at the first output that float32 would change; this names them all."""
        ops = (op for op in self._graph.get_operations() if op.name.endswith(outputs.UNROUNDED))
        sources = graphs.Dependencies({op: op.outputs for op in ops}, follow_control=False)
        exact = {
            name: op.outputs[0]
            for name, tensors in self._saved.outputs.items()
            for op in sources.of(tensors)
        }
        with contextlib.suppress(tf.errors.OpError):  # Another check has failed before these.
            found = zip(exact, self._function.of(list(exact.values()))(batch), strict=True)
            names = [name for name, values in found if outputs.would_round(values).numpy().any()]
            if len(names) > 1:
                raise Error(outputs.rounding_message(names)) from None

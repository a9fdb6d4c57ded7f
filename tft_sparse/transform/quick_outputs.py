"""A saved transform's outputs for a batch, with the input's own rows and values left in Arrow."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tft_sparse.records import columns
from tft_sparse.records.specs import Spec
from tft_sparse.rows.arrow_tensors import from_vector, row_splits
from tft_sparse.transform.batch_function import BatchFunction
from tft_sparse.transform.shortcuts import Shortcuts

Outputs = Mapping[str, list[tf.Tensor]]
"""The graph's tensors that make up each output."""


class QuickOutputs:
    def __init__(self, shortcuts: Shortcuts, outputs: Outputs, specs: Mapping[str, Spec]) -> None:
        self._specs = specs
        self._rows_of: dict[str, str] = {}
        """For the lists that keep a column's rows, that column."""
        self._fetched: dict[str, list[tf.Tensor]] = dict(outputs)
        effects: dict[tf.Operation, None] = {}

        def form_of(tensor: tf.Tensor) -> tuple[str, str] | None:
            while tensor.op.type == "Identity":
                effects.update(dict.fromkeys(tensor.op.control_inputs))
                tensor = tensor.op.inputs[0]
            return shortcuts.forms.get(tensor.op)

        for name, parts in outputs.items():
            if isinstance(specs[name], tf.io.VarLenFeature):
                indices, values, shape = map(form_of, parts)
                column = indices[0] if indices else ""
                if (indices, shape) == ((column, "indices"), (column, "dense_shape")):
                    self._rows_of[name] = column
                    self._fetched[name] = [] if values == (column, "values") else parts[1:2]
        fetches = [part for parts in self._fetched.values() for part in parts]
        self._function = BatchFunction(shortcuts, fetches, list(effects))
        self._other_specs = {n: spec for n, spec in specs.items() if n not in self._rows_of}

    def __call__(self, batch: pa.RecordBatch) -> columns.Columns:
        tensors = joined(self._function(batch), self._fetched, self._other_specs)
        found = columns.to_columns(tensors, self._other_specs, len(batch))
        for name, column in self._rows_of.items():
            lists = batch[column]
            if tensors[name]:
                splits, values = row_splits(lists), from_vector(*tensors[name])
                lists = columns.as_lists(name, splits, values)
            found[name] = {name: lists}
        return {name: found[name] for name in self._specs}


def joined(
    flat: Iterable[tf.Tensor], outputs: Outputs, specs: Mapping[str, Spec]
) -> dict[str, Any]:
    """Each output, from all their parts end to end. One without a spec stays a list of parts."""
    parts = iter(flat)
    return {
        name: _joined([next(parts) for _ in symbolic], specs.get(name))
        for name, symbolic in outputs.items()
    }


def _joined(parts: list[tf.Tensor], spec: Spec | None) -> Any:
    if spec is None:
        return parts
    if isinstance(spec, tf.io.FixedLenFeature):
        return parts[0]
    if isinstance(spec, tf.io.RaggedFeature):
        return tf.RaggedTensor.from_nested_row_splits(parts[0], parts[1:], validate=False)
    # A SparseTensor would spend longer on checking shapes than a small batch takes to run.
    return tf.compat.v1.SparseTensorValue(*parts)

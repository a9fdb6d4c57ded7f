"""Runs part of a traced function on Arrow batches, in slices that fit in memory."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.transform import arrow_inputs, graphs, representations, sizing
from tft_sparse.upstream.tf_functions import Subgraph, upstream


class BatchFunction:
    """Computes `fetches`, and nothing that they do not depend on. Any thread may call it."""

    def __init__(
        self,
        function: Any,
        placeholders: Mapping[str, list[tf.Tensor]],
        columns: representations.Columns,
        fetches: Sequence[tf.Tensor],
    ) -> None:
        """`function` is a concrete function, with these placeholders for its inputs."""
        self._function, self._placeholders, self._columns = function, placeholders, columns
        self._fetches = fetches
        names, inputs = graphs.inputs_of(fetches, placeholders), representations.inputs(columns)
        if absent := [name for name in names if name not in inputs]:
            raise Error(f"The transform needs columns that are not being read: {absent[:20]}.")
        self._inputs = [inputs[name] for name in names]
        self.columns = list(dict.fromkeys(name for each in self._inputs for name in each.sources))
        self._captured = function.captured_inputs
        captures = function.graph.inputs[len(function.graph.inputs) - len(self._captured) :]
        self._feeds = [*(part for name in names for part in placeholders[name]), *captures]

    @functools.cached_property
    def _subgraph(self) -> Subgraph:
        return Subgraph(self._function.graph, self._feeds, self._fetches)

    def __call__(self, batch: pa.RecordBatch) -> list[tf.Tensor]:
        if not self._fetches:
            return []
        arguments = arrow_inputs.arguments(batch, self._inputs, self._columns)
        return self._subgraph(arguments + self._captured)

    def of(self, fetches: Sequence[tf.Tensor]) -> "BatchFunction":
        """The same for other tensors of this graph."""
        return BatchFunction(self._function, self._placeholders, self._columns, fetches)

    def slices(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """The batch, cut so that no tensor made from one slice grows too large."""
        step = len(batch)
        if step > sizing.ALWAYS_FITS and self._sizer is not None:
            step = self._sizer.rows_that_fit(batch)
        return (batch[start : start + step] for start in range(0, len(batch), max(step, 1)))

    @functools.cached_property
    def _sizer(self) -> sizing.Sizer | None:
        if not (growing := sizing.growing_tensors(upstream(self._fetches))):
            return None
        probe = self.of(growing)
        return sizing.Sizer(probe, probe.columns)

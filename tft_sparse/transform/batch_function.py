"""Runs part of a traced function on Arrow batches, in slices that fit in memory."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tft_sparse.schema.features import Feature
from tft_sparse.transform import arrow_inputs, graphs, sizing
from tft_sparse.upstream.tf_functions import Subgraph, upstream


class BatchFunction:
    """Computes `fetches`, and nothing that they do not depend on. Any thread may call it."""

    def __init__(
        self,
        function: Any,
        inputs: Mapping[str, list[tf.Tensor]],
        features: Mapping[str, Feature],
        fetches: Sequence[tf.Tensor],
    ) -> None:
        """`inputs` are the placeholders of `function`, a concrete function."""
        self._function, self._inputs, self._features = function, inputs, features
        self._fetches = fetches
        self._fed = graphs.inputs_of(fetches, inputs)
        self.columns = self._fed
        arguments = function.graph.inputs
        captures = arguments[len(arguments) - len(function.captured_inputs) :]
        self._feeds = [*(x for name in self._fed for x in inputs[name]), *captures]
        self._captured = function.captured_inputs

    @functools.cached_property
    def _subgraph(self) -> Subgraph:
        return Subgraph(self._function.graph, self._feeds, self._fetches)

    def __call__(self, batch: pa.RecordBatch) -> list[tf.Tensor]:
        if not self._fetches:
            return []
        given = arrow_inputs.components(batch, {name: self._features[name] for name in self._fed})
        return self._subgraph([*(x for name in self._fed for x in given[name]), *self._captured])

    def of(self, fetches: Sequence[tf.Tensor]) -> "BatchFunction":
        """The same for other tensors of this graph."""
        return BatchFunction(self._function, self._inputs, self._features, fetches)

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

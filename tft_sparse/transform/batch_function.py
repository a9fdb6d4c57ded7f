"""Runs part of a traced function on Arrow batches, in slices that fit in memory."""

import functools
from collections.abc import Iterator, Sequence

import pyarrow as pa
import tensorflow as tf

from tft_sparse.transform import sizing
from tft_sparse.transform.arrow_inputs import Tensors
from tft_sparse.transform.shortcuts import Maker, Shortcuts
from tft_sparse.upstream.tf_functions import Subgraph, upstream


class BatchFunction:
    """Computes `fetches`, and nothing that they do not depend on. Any thread may call it."""

    def __init__(
        self,
        shortcuts: Shortcuts,
        fetches: Sequence[tf.Tensor],
        effects: Sequence[tf.Operation] = (),
    ) -> None:
        """`effects` are ops that must run as well, such as a function's own assertions."""
        self._shortcuts, self._fetches, self._effects = shortcuts, fetches, effects
        self.columns = shortcuts.columns_behind([*fetches, *effects])

    @functools.cached_property
    def _compiled(self) -> tuple[Subgraph, list[Maker]]:
        makers = self._shortcuts.makers
        given = [op for op in upstream([*self._fetches, *self._effects], makers) if op in makers]
        feeds = [op.outputs[0] for op in given]
        subgraph = Subgraph(self._shortcuts.graph, feeds, self._fetches, self._effects)
        return subgraph, [makers[op] for op in given]

    def __call__(self, batch: pa.RecordBatch) -> list[tf.Tensor]:
        if not (self._fetches or self._effects):
            return []
        (subgraph, makers), tensors = self._compiled, Tensors(batch, self._shortcuts.columns)
        return subgraph([make(tensors) for make in makers])

    def of(self, fetches: Sequence[tf.Tensor]) -> "BatchFunction":
        """The same for other tensors of this graph."""
        return BatchFunction(self._shortcuts, fetches)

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

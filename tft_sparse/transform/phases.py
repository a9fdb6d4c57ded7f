"""Which analyzers can share a pass over the data, and how to compute their inputs."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import arrow_tensors, lineage
from tft_sparse.transform import failures, graphs
from tft_sparse.transform.analyzer_calls import UNSTEADY, Analyzer
from tft_sparse.transform.batch_function import BatchFunction
from tft_sparse.transform.shortcuts import Shortcuts
from tft_sparse.transform.tracing import Trace
from tft_sparse.upstream import tf_functions

Inputs = list[tuple[Any, ...]]
"""For each of some analyzers, its inputs from one batch."""


def phases(trace: Trace) -> list[list[Analyzer]]:
    """Each pending analyzer in the first pass that comes after every result it depends on."""
    pending = [analyzer for analyzer in trace.analyzers if analyzer.is_pending]
    needs = graphs.Dependencies({each: each.stand_ins for each in pending}, follow_control=True)
    phase_of: dict[Analyzer, int] = {}
    for each in pending:
        phase_of[each] = 1 + max((phase_of[other] for other in needs.of(each.inputs)), default=-1)
    count = max(phase_of.values(), default=-1) + 1
    return [[each for each in pending if phase_of[each] == phase] for phase in range(count)]


class Feeder:
    """Computes from batches the inputs of the analyzers that a trace is ready to run."""

    def __init__(self, trace: Trace, recipes: Sequence[list[bytes]]) -> None:
        """`recipes` are those of the analyzers, combiners aside, that the pass was built for."""
        self._trace = trace  # Its tables and files must outlive the function below.
        # Sorted, so that every worker lists the same analyzers in the same places.
        ready = sorted(next(iter(phases(trace)), []), key=lambda analyzer: analyzer.keys)
        self.combining = list({tuple(a.keys): a for a in ready if a.combiner}.values())
        self.planned = _matching(recipes, ready + [a for a in trace.analyzers if not a.is_pending])
        value_columns = {
            trace.inputs[name][column.feature.kind == "list"].ref(): name
            for name, column in trace.columns.items()
            if column.tensors is None
        }
        self._columns: dict[str, list[str]] = {}
        """Tokens that are columns' own values go to the counter without becoming tensors."""
        self._computed: dict[str, tf.Tensor] = {}
        for analyzer in self.combining + self.planned:
            for tensor in analyzer.inputs:
                pieces = [piece.ref() for piece in _origins(tensor)]
                if analyzer.counts_tokens and all(piece in value_columns for piece in pieces):
                    self._columns[tensor.name] = [value_columns[piece] for piece in pieces]
                else:
                    self._computed[tensor.name] = tensor
        fetches = list(self._computed.values())
        shortcuts = Shortcuts(trace.function, trace.inputs, trace.columns, derived=True)
        self._function = BatchFunction(shortcuts, fetches)
        self.columns = sorted(set(self._function.columns).union(*self._columns.values()))

    @property
    def keys(self) -> tuple[str, ...]:
        """Of all the results that the pass will give."""
        return tuple(key for analyzer in self.combining + self.planned for key in analyzer.keys)

    def __call__(self, batch: pa.RecordBatch) -> Iterator[tuple[Inputs, Inputs]]:
        """For each slice of the batch, the inputs of `combining` and of `planned`."""
        for rows in self._function.slices(batch):
            try:
                computed = dict(zip(self._computed, self._function(rows), strict=True))
            except tf.errors.OpError as error:
                raise failures.explained(error, self._function, rows, self.columns) from None
            combining = [self._inputs(analyzer, rows, computed) for analyzer in self.combining]
            yield combining, [self._inputs(analyzer, rows, computed) for analyzer in self.planned]

    def _inputs(
        self, analyzer: Analyzer, batch: pa.RecordBatch, computed: Mapping[str, tf.Tensor]
    ) -> tuple[Any, ...]:
        """Arrow arrays for our vocabularies, else NumPy arrays."""
        if not analyzer.counts_tokens:
            return tuple(computed[tensor.name].numpy() for tensor in analyzer.inputs)
        return tuple(
            _values_of(batch, self._columns[tensor.name])
            if tensor.name in self._columns
            else arrow_tensors.from_vector(computed[tensor.name])
            for tensor in analyzer.inputs
        )


def _values_of(batch: pa.RecordBatch, columns: Sequence[str]) -> pa.Array:
    values = [batch[name].flatten(recursive=True) for name in columns]
    return pa.concat_arrays(values) if values[1:] else values[0]


def _matching(recipes: Sequence[list[bytes]], analyzers: Sequence[Analyzer]) -> list[Analyzer]:
    """For each recipe, the next analyzer that has it."""
    waiting: dict[tuple[bytes, ...], collections.deque[Analyzer]] = collections.defaultdict(
        collections.deque
    )
    for analyzer in analyzers:
        waiting[tuple(analyzer.recipe)].append(analyzer)
    try:
        return [waiting[tuple(recipe)].popleft() for recipe in recipes]
    except IndexError:
        raise Error(UNSTEADY) from None


def _origins(tensor: tf.Tensor) -> list[tf.Tensor]:
    """The first tensors that have the same values end to end, if no real check lies between."""
    while tf.is_symbolic_tensor(tensor):
        declared = lineage.declared(tensor)
        if declared and declared[0] == "identity" and not _reads_data(tensor.op.inputs[1:]):
            tensor = declared[1][0]
        elif tensor.op.type in ("Identity", "Reshape"):
            tensor = tensor.op.inputs[0]
        elif tensor.op.type == "ConcatV2" and tensor.shape.rank == 1:
            return [origin for piece in tensor.op.inputs[:-1] for origin in _origins(piece)]
        else:
            break
    return [tensor]


def _reads_data(tensors: Sequence[tf.Tensor]) -> bool:
    return any(op.type == "Placeholder" for op in tf_functions.upstream(tensors))

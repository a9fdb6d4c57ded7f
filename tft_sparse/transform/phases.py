"""Which analyzers can share a pass over the data, and how to compute their inputs."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tft_sparse.analyzers.vocabularies.vocabulary_counts import WriteVocabularies
from tft_sparse.rows import arrow_tensors
from tft_sparse.schema.features import Feature
from tft_sparse.transform import arrow_inputs, graphs
from tft_sparse.transform.tracing import Trace
from tft_sparse.upstream import tft_graphs


def phases(trace: Trace) -> list[list[tft_graphs.Analyzer]]:
    """Each analyzer in the first pass that comes after every result it depends on."""
    stand_ins = {index: a.results for index, a in enumerate(trace.analyzers)}
    needs = graphs.Dependencies(stand_ins, follow_control=True)
    phase_of: list[int] = []
    for analyzer in trace.analyzers:
        phase_of.append(1 + max((phase_of[i] for i in needs.of(analyzer.inputs)), default=-1))
    return [
        [analyzer for analyzer, own in zip(trace.analyzers, phase_of, strict=True) if own == phase]
        for phase in range(max(phase_of, default=-1) + 1)
    ]


def counts_tokens(analyzer: tft_graphs.Analyzer) -> bool:
    return isinstance(analyzer.last_step, WriteVocabularies)


class Feeder:
    """Computes the inputs of some analyzers, given by name, from a batch."""

    def __init__(self, trace: Trace, names: Sequence[str], features: dict[str, Feature]) -> None:
        self._trace = trace  # Its tables and files must outlive the pruned function.
        self._analyzers = {a.name: a for a in trace.analyzers if a.name in names}
        value_columns = {values.ref(): name for name, values in trace.input_values.items()}
        self._columns: dict[str, str] = {}
        """Tokens that are a column's own values go to the counter without becoming tensors."""
        self._computed: dict[str, tf.Tensor] = {}
        for analyzer in self._analyzers.values():
            for tensor in analyzer.inputs:
                column = value_columns.get(_origin(tensor).ref())
                if column is not None and counts_tokens(analyzer):
                    self._columns[tensor.name] = column
                else:
                    self._computed[tensor.name] = tensor
        needs = graphs.Dependencies(trace.inputs, follow_control=True)
        self._fed = {name: features[name] for name in sorted(needs.of(self._computed.values()))}
        self.columns = sorted({*self._fed, *self._columns.values()})
        feeds = graphs.flat({name: trace.inputs[name] for name in self._fed})
        if self._computed:
            self._function = tft_graphs.prune(trace.graph, feeds, list(self._computed.values()))

    def __call__(self, batch: pa.RecordBatch) -> dict[str, tuple[Any, ...]]:
        """Each analyzer's inputs: Arrow arrays for our vocabularies, else NumPy arrays."""
        computed = {}
        if self._computed:
            arguments = graphs.flat(arrow_inputs.components(batch, self._fed))
            computed = dict(zip(self._computed, self._function(*arguments), strict=True))

        def value(tensor: tf.Tensor, arrow: bool) -> Any:
            if not arrow:
                return computed[tensor.name].numpy()
            if tensor.name in self._columns:
                return batch[self._columns[tensor.name]].flatten(recursive=True)
            return arrow_tensors.from_vector(computed[tensor.name])

        return {
            name: tuple(value(tensor, counts_tokens(analyzer)) for tensor in analyzer.inputs)
            for name, analyzer in self._analyzers.items()
        }


def _origin(tensor: tf.Tensor) -> tf.Tensor:
    """The first tensor with the same values in the same order."""
    while tf.is_symbolic_tensor(tensor) and tensor.op.type in ("Identity", "Reshape"):
        tensor = tensor.op.inputs[0]
    return tensor

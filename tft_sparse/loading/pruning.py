"""Runs some outputs of a saved transform, and nothing that only its other outputs need.

Calling the saved function will not do. TensorFlow counts a table lookup as a side effect, so it
runs the label's lookup, and every check before it, on a request that has no label. Here the ops
behind the chosen outputs are copied into the caller's graph instead.
"""

import functools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.loading.features import count_rows
from tft_sparse.transform import graphs
from tft_sparse.transform.saved import SavedTransform

_OPTIONAL = "/optional_per_row"
"""Ends the name of a vector that is -1 in each row if a request lacks the inputs behind it."""


class Pruner:
    def __init__(self, saved: SavedTransform) -> None:
        self._function, self._inputs, self._outputs = saved.function, saved.inputs, saved.outputs
        ops = saved.function.graph.get_operations()
        self._optional = [op.outputs[0] for op in ops if op.name.endswith(_OPTIONAL)]
        self._sources = graphs.Dependencies(self._inputs, follow_control=False)

    @functools.cached_property
    def reads(self) -> dict[str, frozenset[str]]:
        """The inputs that each output is computed from."""
        return {name: self._sources.of(tensors) for name, tensors in self._outputs.items()}

    @functools.cached_property
    def needs(self) -> dict[str, frozenset[str]]:
        """Those of `reads` that each output cannot do without."""
        if not self._optional:
            return self.reads
        stops: dict[str | None, Any] = {None: self._optional}
        stops.update(self._inputs)
        sources = graphs.Dependencies(stops, follow_control=False)
        return {name: self.reads[name] & sources.of(y) for name, y in self._outputs.items()}

    def run(self, inputs: Mapping[str, Any], outputs: Collection[str]) -> dict[str, Any]:
        """Adds these outputs to the graph being traced. `inputs` holds all that they need."""

        def is_given(tensors: Iterable[tf.Tensor]) -> bool:
            return self._sources.of(tensors) <= inputs.keys()

        lacking = [tensor for tensor in self._optional if not is_given([tensor])]
        wanted = [tensor for name in outputs for tensor in self._outputs[name]]
        assertions = [op for op in self._assertions if is_given(op.inputs)]
        kept = _upstream([*(tensor.op for tensor in wanted), *assertions], lacking)

        fed = {
            placeholder.name: tensor
            for name, feature in inputs.items()
            for placeholder, tensor in zip(self._inputs[name], graphs.flat(feature), strict=True)
            if placeholder.op in kept
        }
        for tensor in lacking:
            if tensor.op in kept:
                fed[tensor.name] = tf.fill(
                    [count_rows(next(iter(inputs.values())))], tf.constant(-1, tf.int64)
                )
        captures = self._function.graph.inputs[sum(map(len, self._inputs.values())) :]
        for placeholder, resource in zip(captures, self._function.captured_inputs, strict=True):
            if placeholder.op in kept:
                fed[placeholder.name] = tf.identity(resource)
        for variable in self._function.variables:
            variable.read_value()  # Keras's exporter saves only the variables that it sees read.

        names = [tensor.name for tensor in wanted if tensor.name not in fed]
        copies = tf.graph_util.import_graph_def(
            self._graph_def(kept, fed), fed, [*names, *(op.name for op in assertions)]
        )
        tensors = fed | dict(zip(names, copies or (), strict=False))
        with tf.control_dependencies((copies or [])[len(names) :]):
            results = [tf.identity(tensors[tensor.name]) for tensor in wanted]
        for result, tensor in zip(results, wanted, strict=True):
            result.set_shape(tensor.shape)
        structure = [self._function.graph.structured_outputs[name] for name in outputs]
        packed = tf.nest.pack_sequence_as(structure, results, expand_composites=True)
        return dict(zip(outputs, packed, strict=True))

    @functools.cached_property
    def _assertions(self) -> list[tf.Operation]:
        """The ops that run for their effect alone, such as the user's own `tf.Assert`s."""
        graph = self._function.graph
        ordered = graph.get_operations()
        awaited = {*graph.control_outputs, *(each for op in ordered for each in op.control_inputs)}
        awaited -= _upstream([tensor.op for tensor in graph.outputs])
        harmless = ("NoOp", "Placeholder", "LookupTable")
        return [op for op in ordered if op in awaited and not op.type.startswith(harmless)]

    def _graph_def(self, kept: set[tf.Operation], fed: Collection[str]) -> Any:
        whole = self._function.graph.as_graph_def()
        names = {op.name for op in kept if f"{op.name}:0" not in fed}
        pruned = tf.compat.v1.GraphDef(versions=whole.versions, library=whole.library)
        pruned.node.extend(node for node in whole.node if node.name in names)
        for node in pruned.node:
            # A name that starts with ^ is an op to wait for.
            node.input[:] = [each for each in node.input if each[0] != "^" or each[1:] in names]
            node.attr.pop("_class", None)  # It may ask for the device of an op that is gone.
        return pruned


def _upstream(roots: Iterable[tf.Operation], stops: Iterable[tf.Tensor] = ()) -> set[tf.Operation]:
    """The roots, and every op whose values flow into them, as far back as the `stops`."""
    found, last = set(roots), {tensor.op for tensor in stops}
    stack = list(found)
    while stack:
        if (op := stack.pop()) not in last:
            parents = {tensor.op for tensor in op.inputs} - found
            found |= parents
            stack += parents
    return found

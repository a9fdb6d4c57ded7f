"""The private TensorFlow names that running part of a graph relies on. TFT is not imported."""

import uuid
import weakref
from collections.abc import Container, Iterable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.eager import context, execute, wrap_function
from tensorflow.python.eager.polymorphic_function import atomic_function, concrete_function

Tensors: TypeAlias = Sequence[tf.Tensor]
Ops: TypeAlias = Sequence[tf.Operation]

function_definition = context.get_function_def
"""The FunctionDef of a name that an op holds in an attribute."""


def upstream(
    wanted: Iterable[tf.Tensor | tf.Operation], given: Container[tf.Operation] = ()
) -> set[tf.Operation]:
    """Every op behind these tensors or ops, as far back as those whose outputs are `given`."""
    found = {each if isinstance(each, tf.Operation) else each.op for each in wanted}
    stack = list(found)
    while stack:
        if (op := stack.pop()) in given:
            continue
        parents = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - found
        found |= parents
        stack += parents
    return found


def _define(
    name: str, graph: tf.Graph, feeds: Tensors, fetches: Tensors, effects: Ops = ()
) -> None:
    """Registers a function of the ops between `feeds` and `fetches`, which also runs `effects`.

    `WrappedFunction.prune` would copy the ops one by one, which takes as long as tracing them.
    """
    given = {feed.op for feed in feeds}
    body = sorted(upstream([*fetches, *effects], given) - given, key=lambda op: op._id)
    must_run = [op._c_op for op in effects if op not in given]
    inputs, outputs = ([each._as_tf_output() for each in some] for some in (feeds, fetches))
    with graph._c_graph.get() as c_graph:
        function = pywrap_tf_session.TF_GraphToFunction_wrapper(
            *(c_graph, name, False, [op._c_op for op in body], inputs, outputs),
            *([], must_run, [], None, ""),
        )
    context.add_c_function(function)
    pywrap_tf_session.TF_DeleteFunction(function)


class Subgraph:
    """Eagerly computes some tensors of a graph from others."""

    def __init__(
        self, graph: tf.Graph, feeds: Tensors, fetches: Tensors, effects: Ops = ()
    ) -> None:
        self._name, self._output_count = f"tft_sparse_{uuid.uuid4().hex}", len(fetches)
        _define(self._name, graph, feeds, fetches, effects)
        weakref.finalize(self, context.remove_function, self._name).atexit = False

    def __call__(self, arguments: list[tf.Tensor]) -> list[tf.Tensor]:
        return execute.execute(self._name, self._output_count, arguments, None, context.context())


def pruned_for_saving(function: Any) -> Any:
    """A concrete function without the ops that no output needs, saved as TFT's own pruned one."""
    graph, whole = function.graph, function.inference_fn
    name = concrete_function._inference_name("pruned")
    _define(name, graph, graph.inputs, graph.outputs)
    atomic = atomic_function.AtomicFunction(
        name, context.context(), whole.function_type, whole.children, whole.call_options, graph
    )
    pruned = object.__new__(wrap_function.WrappedFunction)
    concrete_function.ConcreteFunction.__init__(pruned, atomic)
    arguments = graph.inputs[: len(graph.inputs) - len(function.captured_inputs)]
    pruned._arg_keywords = [argument.op.name for argument in arguments]
    pruned._num_positional_args = len(arguments)
    return pruned

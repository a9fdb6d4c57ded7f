"""The private TensorFlow names that running part of a graph relies on. TFT is not imported."""

import uuid
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.eager import context, execute

function_definition = context.get_function_def
"""The FunctionDef of a name that an op holds in an attribute."""


def call_flat(function: Any, arguments: Sequence[tf.Tensor]) -> Any:
    """Eagerly calls a concrete function on flat arguments.

    Its own `__call__` first tries them as structured ones, and prints each into an error message.
    """
    return function.inference_fn.call_preflattened([*arguments, *function.captured_inputs])


class Subgraph:
    """Some ops of a graph as an eager function, with no Python work for each op.

    `WrappedFunction.prune` would copy the ops one by one, which takes as long as tracing them.
    """

    def __init__(
        self,
        graph: tf.Graph,
        body: Iterable[tf.Operation],
        feeds: Sequence[tf.Tensor],
        fetches: Sequence[tf.Tensor],
    ) -> None:
        self._name, self._output_count = f"tft_sparse_{uuid.uuid4().hex}", len(fetches)
        ops = [op._c_op for op in body]
        inputs, outputs = ([each._as_tf_output() for each in some] for some in (feeds, fetches))
        with graph._c_graph.get() as c_graph:
            function = pywrap_tf_session.TF_GraphToFunction_wrapper(
                c_graph, self._name, False, ops, inputs, outputs, [], [], [], None, ""
            )
        context.add_c_function(function)
        pywrap_tf_session.TF_DeleteFunction(function)
        weakref.finalize(self, context.remove_function, self._name).atexit = False

    def __call__(self, arguments: list[tf.Tensor]) -> list[tf.Tensor]:
        return execute.execute(self._name, self._output_count, arguments, None, context.context())

"""How mappers and analyzers report mistakes.

A mistake in the arguments raises `Error` while tracing. A mistake in the data needs a check in
the graph: `fail_if` builds one, and it runs only when a requested output depends on it.

    check = fail_if(lengths > 1, "row {} is too long.", lambda first: [first])
    values = after_check(check, values)  # Or, as a check's value is 0: nrows + check.

A bare `tf.Assert` would not do, because TensorFlow runs every stateful op: for outputs that
nobody asked for, and during analysis, while analyzer results are still 0.
"""

import ast
import contextvars
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import lineage

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

_running: contextvars.ContextVar[Any] = contextvars.ContextVar("running", default=None)
"""The name of the public function that the user called: a tensor inside a `shared` function."""

# TensorFlow keeps nothing of an error in a graph but its text. Transforms saved in format 1 fail
# by parsing the message as a number.
_IN_GRAPH = re.compile(r"assertion failed: \[(tfs[.:].*)\]$|convert string: (tfs[.:].*)", re.M)


class _FailedEagerly(tf.errors.InvalidArgumentError):
    """A failed check outside any graph."""


def public(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Marks a mapper or analyzer: errors below it carry its name, and its ops get their own scope.

    TFT matches tensors by name between traces, so the scope keeps one call's ops from
    renumbering another's.
    """
    prefix = "tfs.coo" if function.__module__.endswith(".coo") else "tfs"

    @functools.wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        outermost = _running.get() is None
        name = _running.get() or f"{prefix}.{function.__name__}"
        token = _running.set(name)
        try:
            with tf.name_scope(f"tfs_{function.__name__}"):
                return function(*args, **kwargs)
        except Error as error:
            if outermost:
                error.args = (f"{name}: {error}",)
            raise
        finally:
            _running.reset(token)

    return tf.autograph.experimental.do_not_convert(wrapper)


def fail_if(
    bad: tf.Tensor, message: str, details: Callable[[tf.Tensor], Sequence[tf.Tensor]] | None = None
) -> tf.Tensor:
    """A check, whose value is int64 0, that fails if any of the boolean vector `bad` is true.

    `details` takes the index of the first bad element, as a vector of at most one, and gives a
    like vector, or a scalar, for each `{}` in `message`.
    """
    first = tf.reshape(tf.where(bad), [-1])[:1]
    if tf.executing_eagerly() and first.shape[0] == 0:
        return passed()
    name, (head, *tails) = _name(), f": {message}".split("{}")
    pieces = [name, head] if tf.is_tensor(name) else [name + head]
    if not details:
        pieces.append(tf.fill(tf.shape(first), ""))
    for detail, tail in zip(details(first) if details else [], tails, strict=True):
        pieces += [detail if detail.dtype == tf.string else tf.as_string(detail), tail]
    text = tf.strings.join(pieces)
    if tf.executing_eagerly():
        raise _FailedEagerly(None, None, text.numpy()[0].decode(errors="replace"))
    zeros = _call_for_each(_assertion(), text)
    return lineage.declare(tf.reduce_sum(zeros, axis=0), "zero")


def shared(function: Callable[..., tf.Tensor], *specs: tf.TensorSpec) -> Callable[..., tf.Tensor]:
    """`function`, which runs a check and gives int64, as one op that calls a common graph.

    On a wide table, a copy of its ops for each feature would take long to trace, save and load.
    """

    def tfs_shared(name: tf.Tensor, *tensors: tf.Tensor) -> tf.Tensor:
        token = _running.set(name)
        try:
            return function(*tensors)
        finally:
            _running.reset(token)

    traced = functools.cache(lambda: _graph_function(tfs_shared, *specs))

    def call(*tensors: Any) -> tf.Tensor:
        if tf.executing_eagerly():
            return function(*map(tf.convert_to_tensor, tensors))
        return tf.squeeze(_call_for_each(traced(), [_name()], *tensors), axis=0)

    return call


def passed() -> tf.Tensor:
    """Stands in for a check that is known to pass."""
    return lineage.declare(tf.constant(0, tf.int64), "zero")


def after_check(check: tf.Tensor, tensor: tf.Tensor) -> tf.Tensor:
    """`tensor`, uncopied, but available only once `check` has passed.

    The graph optimizer would drop a control dependency, an IdentityN or a Reshape.
    """
    if tf.executing_eagerly():
        return tensor
    start = tf.raw_ops.Pack(values=[check])  # As `tensor[check:]`, in fewer than half the ops.
    rest = tf.raw_ops.StridedSlice(input=tensor, begin=start, end=start, strides=[1], end_mask=1)
    return lineage.declare(rest, "identity", tensor)


def message_of(error: tf.errors.OpError) -> str | None:
    """The message of the check that raised `error`, or None if something else did."""
    if isinstance(error, _FailedEagerly):
        return error.message
    found = _IN_GRAPH.search(error.message)
    # Assert escapes its text as a string literal.
    return found and (found[2] or ast.literal_eval(f'"{found[1]}"'))


def _name() -> str | tf.Tensor:
    name = _running.get()
    return "tfs" if name is None else name


def _call_for_each(function: Any, texts: Any, *others: tf.Tensor) -> tf.Tensor:
    """MapDefun counts as stateless whatever its function holds, and is never inlined."""
    function.add_to_graph(tf.compat.v1.get_default_graph())
    return tf.raw_ops.MapDefun(
        arguments=[texts],
        captured_inputs=list(others),
        output_types=[tf.int64],
        output_shapes=[function.output_shapes],
        f=function,
    )[0]


def _graph_function(function: Callable[..., tf.Tensor], *others: tf.TensorSpec) -> Any:
    with tf.init_scope():
        traced = tf.function(function, autograph=False)
        return traced.get_concrete_function(tf.TensorSpec([], tf.string), *others)


@functools.cache
def _assertion() -> Any:
    def tfs_check(message: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[message])]):
            return tf.identity(tf.constant(0, tf.int64))

    return _graph_function(tfs_check)

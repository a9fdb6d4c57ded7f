"""How mappers and analyzers report mistakes, at trace time and at run time."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import tensorflow as tf

from tft_sparse.errors import Error

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

_running: contextvars.ContextVar[str | None] = contextvars.ContextVar("running", default=None)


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
            if outermost and not str(error).startswith("tfs."):
                error.args = (f"{name}: {error}",)
            raise
        finally:
            _running.reset(token)

    return tf.autograph.experimental.do_not_convert(wrapper)


def refuse(
    bad: tf.Tensor, message: str, details: Callable[[tf.Tensor], Sequence[tf.Tensor]]
) -> tf.Tensor:
    """Fails at run time if any element of the boolean vector `bad` is true; else gives int64 0.

    The check runs only if the result is used, so add it to something that the output needs.
    `details` takes the index of the first bad element, as a vector of at most one, and gives a
    like vector, or a scalar, for each `{}` in `message`.

    This is no `tf.Assert`, which is stateful: it would run for outputs that nobody asked for, and
    during analysis while analyzer results are still 0, and would chain unrelated analyzers into
    extra passes over the data. Parsing the message as a number fails just as well.
    """
    first = tf.reshape(tf.where(bad), [-1])[:1]
    if tf.executing_eagerly() and first.shape[0] == 0:
        return tf.constant(0, tf.int64)
    head, *tails = f"{_running.get() or 'tfs'}: {message}".split("{}")
    pieces = [head]
    for detail, tail in zip(details(first), tails, strict=True):
        pieces += [detail if detail.dtype == tf.string else tf.as_string(detail), tail]
    text = tf.strings.join(pieces)
    if tf.executing_eagerly():
        raise tf.errors.InvalidArgumentError(None, None, text.numpy()[0].decode(errors="replace"))
    return tf.reduce_sum(tf.strings.to_number(text, tf.int64), axis=0)


def after(zero: tf.Tensor, tensor: tf.Tensor) -> tf.Tensor:
    """`tensor`, uncopied, once the check that gave `zero` has passed.

    The graph optimizer would drop a control dependency, an IdentityN or a Reshape.
    """
    return tensor if tf.executing_eagerly() else tensor[zero:]

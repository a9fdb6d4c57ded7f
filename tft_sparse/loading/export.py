"""A transform and a model as one SavedModel, and the signatures that a server calls."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tft_sparse.records.specs import type_spec
from tft_sparse.rows.checks import after_check, fail_if
from tft_sparse.schema.columns import Column


def save(
    folder: str,
    resources: Sequence[Any],
    columns: Mapping[str, Column],
    from_tensors: Callable[[Mapping[str, Any]], Any],
    from_examples: Callable[[tf.Tensor], Any],
) -> None:
    """`resources` hold the tables and files that the two functions use."""
    root = tf.Module()

    def serve(tensors: Mapping[str, Any]) -> Any:
        return from_tensors(tensors)

    def serve_examples(examples: tf.Tensor) -> Any:
        return from_examples(examples)

    def serving_default(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return _named(root.serve_examples(examples))

    def of_plain_tensors(padded: bool) -> Any:
        arguments = _arguments(columns, padded)

        def signature(*flat: tf.Tensor) -> dict[str, tf.Tensor]:
            given, join = iter(flat), _from_padded if padded else _from_flat
            tensors = {n: join([next(given) for _ in each], n) for n, each in arguments.items()}
            return _named(root.serve(tensors))

        return _traced(signature, *(spec for specs in arguments.values() for spec in specs))

    examples = tf.TensorSpec([None], tf.string, "examples")
    specs = {name: type_spec(c.feature, lists_are_ragged=True) for name, c in columns.items()}
    root.serve = _traced(serve, specs)
    root.serve_examples = _traced(serve_examples, examples)
    root.resources = list(resources)
    # Never the Keras model itself: TensorFlow would save each weight twice, as Keras's variable
    # and as the one inside it, and TF Serving would restore the copy that the graph does not read.
    root.weights = list(root.serve.get_concrete_function().variables)
    signatures = {
        "serving_default": _traced(serving_default, examples),
        "raw": of_plain_tensors(padded=False),
        "padded": of_plain_tensors(padded=True),
    }
    tf.saved_model.save(root, folder, signatures)


def _traced(function: Callable[..., Any], *specs: Any) -> Any:
    return tf.function(function, input_signature=specs, autograph=False)


def _arguments(columns: Mapping[str, Column], padded: bool) -> dict[str, list[tf.TensorSpec]]:
    """A signature takes dense tensors under plain names: a list's values, then its lengths."""
    taken: set[str] = set()

    def argument(name: str, lists: int, shape: Sequence[int], dtype: str) -> tf.TensorSpec:
        name = re.sub("^(?![a-z])", "x", re.sub("[^a-z0-9]", "_", name.lower()))
        while name in taken:
            name += "_"
        taken.add(name)
        return tf.TensorSpec([None, *[None] * (lists if padded else 0), *shape], dtype, name)

    arguments = {}
    for name, column in columns.items():
        feature = column.feature
        shape = () if feature.depth else column.shape
        arguments[name] = [argument(name, feature.depth, shape, feature.dtype)] + [
            argument(f"{name}_lengths" + (f"_{level}" if level else ""), level, (), "int64")
            for level in range(feature.depth)
        ]
    return arguments


def _from_flat(parts: list[tf.Tensor], name: str) -> tf.Tensor | tf.RaggedTensor:
    """From all the values of the batch in one vector, and each level's lengths in another."""
    values, *levels = parts
    for lengths in reversed(levels):
        size = values.nrows() if isinstance(values, tf.RaggedTensor) else _size(values, 0)
        wrong = tf.reduce_any(lengths < 0) | tf.not_equal(tf.reduce_sum(lengths), size)
        check = _refuse_lengths(wrong, name, "do not add up to its values")
        values = tf.RaggedTensor.from_row_lengths(
            values, after_check(check, lengths), validate=False
        )
    return values


def _from_padded(parts: list[tf.Tensor], name: str) -> tf.Tensor | tf.RaggedTensor:
    """From tensors that all start with the batch. Whatever lies past a length is ignored.

    A server that batches requests pads them to one width, with values of its own choice.
    """
    values, *levels = parts
    if not levels:
        return values
    remaining, found = [*levels, values], []
    while len(remaining) > 1:
        lengths, *remaining = remaining
        wrong = tf.reduce_any(lengths < 0)
        for each in remaining:
            wrong |= tf.not_equal(_size(each, 0), _size(lengths, 0))
            wrong |= tf.reduce_any(lengths > _size(each, 1))
        lengths = after_check(_refuse_lengths(wrong, name, "do not fit its shape"), lengths)
        places = tf.where(tf.sequence_mask(lengths))
        remaining = [_gather(each, places) for each in remaining]
        found.append(lengths)
    return tf.RaggedTensor.from_nested_row_lengths(remaining[0], found, validate=False)


def _gather(padded: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """As `tf.gather_nd`, but that refuses a tensor with no values, such as [[[]]]."""
    shape = tf.shape(padded, tf.int64)
    merged = tf.reshape(padded, tf.concat([[shape[0] * shape[1]], shape[2:]], axis=0))
    merged.set_shape([None] * (padded.shape.rank - 1))
    return tf.gather(merged, places[:, 0] * shape[1] + places[:, 1])


def _size(tensor: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.shape(tensor, tf.int64)[axis]


def _refuse_lengths(wrong: tf.Tensor, name: str, fault: str) -> tf.Tensor:
    return fail_if(
        wrong[None],
        "The lengths of the input {} " + fault + ".",
        lambda first: [tf.fill(tf.shape(first), f"`{name}`")],
    )


def _named(outputs: Any) -> dict[str, tf.Tensor]:
    if isinstance(outputs, Mapping):
        return dict(outputs)
    return {f"output_{index}": output for index, output in enumerate(tf.nest.flatten(outputs))}

"""A transform and a model as one SavedModel."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.records.specs import type_spec
from tft_sparse.schema.columns import Column


def feed(model: Any, available: Collection[str]) -> tuple[list[str], Callable[[Any], Any]]:
    """The features that the model takes, and how to call it on a dict of them."""
    # Only a functional or sequential model lists its inputs.
    inputs = getattr(model, "inputs", None)
    if not inputs:
        return list(available), lambda features: model(features, training=False)
    structure = inputs[0] if hasattr(model, "pop") else model.input
    if isinstance(structure, Mapping):
        wiring = {key: key for key in structure}
    elif len(inputs) == len(available) == 1:
        wiring = tf.nest.pack_sequence_as(structure, list(available))
    else:
        wiring = tf.nest.map_structure(lambda each: each.name, structure)
    names = tf.nest.flatten(wiring)
    if unknown := set(names) - set(available):
        raise Error(
            f"The model takes {layout.some(unknown)}, but the transform gives "
            f"{layout.some(available, limit=20)}. Name each keras.Input after its feature."
        )
    return names, lambda features: model(
        tf.nest.map_structure(features.__getitem__, wiring), training=False
    )


def save(
    folder: str,
    parts: Mapping[str, Any],
    columns: Mapping[str, Column],
    from_tensors: Callable[[Mapping[str, Any]], Any],
    from_examples: Callable[[tf.Tensor], Any],
) -> None:
    """`parts` hold the variables, tables and files that the two functions use."""
    root = tf.Module()
    for name, part in parts.items():
        setattr(root, name, part)
    arguments = _flat_arguments(columns)

    def serve(tensors: Mapping[str, Any]) -> Any:
        return from_tensors(tensors)

    def serve_examples(examples: tf.Tensor) -> Any:
        return from_examples(examples)

    def serving_default(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return _named(root.serve_examples(examples))

    def raw(*flat: tf.Tensor) -> dict[str, tf.Tensor]:
        given = iter(flat)
        tensors = {name: _joined([next(given) for _ in each]) for name, each in arguments.items()}
        return _named(root.serve(tensors))

    def traced(function: Callable[..., Any], *specs: Any) -> Any:
        return tf.function(function, input_signature=specs, autograph=False)

    examples = tf.TensorSpec([None], tf.string, "examples")
    root.serve = traced(
        serve,
        {
            name: type_spec(column.feature, lists_are_ragged=True)
            for name, column in columns.items()
        },
    )
    root.serve_examples = traced(serve_examples, examples)
    signatures = {
        "serving_default": traced(serving_default, examples),
        "raw": traced(raw, *(spec for specs in arguments.values() for spec in specs)),
    }
    tf.saved_model.save(root, folder, signatures)


def _flat_arguments(columns: Mapping[str, Column]) -> dict[str, list[tf.TensorSpec]]:
    """A signature takes dense tensors under plain names: a list's values, then its row lengths."""
    taken: set[str] = set()

    def argument(name: str, shape: list[int | None], dtype: str) -> tf.TensorSpec:
        name = re.sub("^(?![a-z])", "x", re.sub("[^a-z0-9]", "_", name.lower()))
        while name in taken:
            name += "_"
        taken.add(name)
        return tf.TensorSpec(shape, dtype, name)

    arguments = {}
    for name, column in columns.items():
        feature = column.feature
        arguments[name] = [argument(name, [None, *column.shape], feature.dtype)] + [
            argument(f"{name}_lengths" + (f"_{level}" if level else ""), [None], "int64")
            for level in range(feature.depth)
        ]
    return arguments


def _joined(parts: list[tf.Tensor]) -> tf.Tensor | tf.RaggedTensor:
    values, *levels = parts
    return tf.RaggedTensor.from_nested_row_lengths(values, levels, validate=True)


def _named(outputs: Any) -> dict[str, tf.Tensor]:
    if isinstance(outputs, Mapping):
        return dict(outputs)
    return {f"output_{index}": output for index, output in enumerate(tf.nest.flatten(outputs))}

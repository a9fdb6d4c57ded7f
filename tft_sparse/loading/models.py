"""What an export needs to know of a Keras model: what it reads, and what it holds."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.loading.features import count_rows
from tft_sparse.output import layout
from tft_sparse.transform import graphs

Predict = Callable[[Mapping[str, Any]], Any]


def wire(model: Any, specs: Mapping[str, tf.TypeSpec]) -> tuple[list[str], Predict]:
    """The features that the model uses among these, and how to call it on a dict of them."""
    # Only a functional or sequential model lists its inputs.
    inputs = getattr(model, "inputs", None)
    if not inputs:
        return _wire_subclassed(model, specs)
    structure = inputs[0] if hasattr(model, "pop") else model.input
    if isinstance(structure, Mapping):
        wiring = {key: key for key in structure}
    elif len(inputs) == len(specs) == 1:
        wiring = tf.nest.pack_sequence_as(structure, list(specs))
    else:
        wiring = tf.nest.map_structure(lambda each: each.name, structure)
    names = tf.nest.flatten(wiring)
    if unknown := set(names) - set(specs):
        raise Error(
            f"The model takes {layout.some(unknown)}, but the transform gives "
            f"{layout.some(specs, limit=20)}. Name each keras.Input after its feature."
        )
    return names, lambda features: model(
        tf.nest.map_structure(features.__getitem__, wiring), training=False
    )


def _wire_subclassed(model: Any, specs: Mapping[str, tf.TypeSpec]) -> tuple[list[str], Predict]:
    """A trace shows which features it uses. It still gets the others, as empty rows or zeros."""
    call = tf.function(lambda features: model(features, training=False), autograph=False)
    traced = call.get_concrete_function(dict(specs))
    sources = graphs.Dependencies(graphs.placeholders(traced, specs), follow_control=False)
    used = sorted(sources.of(traced.graph.outputs))
    if not used:
        raise Error(f"The model uses none of the transform's outputs: {layout.some(specs)}.")

    def predict(features: Mapping[str, Any]) -> Any:
        nrows = count_rows(features[used[0]])
        whole = {n: features[n] if n in features else _blank(s, nrows) for n, s in specs.items()}
        return model(whole, training=False)

    return used, predict


def _blank(spec: tf.TypeSpec, nrows: tf.Tensor) -> Any:
    shape = [nrows, *(size or 0 for size in spec.shape[1:])]
    if isinstance(spec, tf.SparseTensorSpec):
        indices = tf.zeros([0, len(shape)], tf.int64)
        blank = tf.SparseTensor(indices, tf.zeros([0], spec.dtype), tf.stack(shape))
        blank.set_shape(spec.shape)
        return blank
    zeros = tf.zeros(shape, spec.dtype)
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensor.from_tensor(zeros, ragged_rank=spec.ragged_rank)
    return zeros


def tables_of(model: Any) -> list[Any]:
    """The tables and files that the model's layers hold.

    TensorFlow's own search would make Keras trace the model again, with float32 for every input.
    """
    found, seen, stack = [], set(), [model]
    while stack:
        if id(each := stack.pop()) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, tf.saved_model.experimental.TrackableResource | tf.saved_model.Asset):
            found.append(each)
        elif isinstance(each, Mapping):
            stack += each.values()
        elif isinstance(each, list | tuple | set):
            stack += each
        elif isinstance(each, tf.Module) or hasattr(type(each), "weights"):
            stack += vars(each).values()
    return found

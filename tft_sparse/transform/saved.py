"""A saved transform, loaded with TensorFlow alone."""

import functools
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.transform import graphs


class SavedTransform:
    def __init__(self, folder: str) -> None:
        """`folder` is an output's `transform_fn`, where TensorFlow can read it."""
        self.module = tf.saved_model.load(folder)
        self.function = self.module.transform_fn
        self.specs: dict[str, tf.TypeSpec] = self.function.structured_input_signature[0][0]
        self.inputs = graphs.placeholders(self.function, self.specs)

    @functools.cached_property
    def outputs(self) -> dict[str, list[tf.Tensor]]:
        """The graph's tensors that make up each output."""
        flat = iter(self.function.graph.outputs)
        structures = sorted(self.function.graph.structured_outputs.items())
        return {name: [next(flat) for _ in graphs.flat(each)] for name, each in structures}

    @functools.cached_property
    def sources(self) -> dict[str, frozenset[str]]:
        """The inputs that each output is computed from."""
        inputs = graphs.Dependencies(self.inputs, follow_control=False)
        return {name: inputs.of(tensors) for name, tensors in self.outputs.items()}

    def __call__(self, features: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs that can be computed from these features, of which there is at least one."""
        first = next(iter(features.values()))
        nrows = first.nrows() if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]
        given = {name: graphs.flat(x) for name, x in features.items()}
        outputs = graphs.call(self.function, graphs.arguments(self.specs, given, nrows))
        return {name: y for name, y in outputs.items() if self.sources[name] <= features.keys()}

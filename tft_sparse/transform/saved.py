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
        self._inputs = graphs.placeholders(self.function, self.specs)

    @functools.cached_property
    def sources(self) -> dict[str, frozenset[str]]:
        """The inputs that each output is computed from."""
        graph = self.function.graph
        inputs = graphs.Dependencies(self._inputs, follow_control=False)
        outputs = iter(graph.outputs)
        return {
            name: inputs.of([next(outputs) for _ in graphs.flat(output)])
            for name, output in sorted(graph.structured_outputs.items())
        }

    @property
    def used_inputs(self) -> list[str]:
        """The inputs that any output or assertion reads."""
        return [name for name, parts in self._inputs.items() if any(p.consumers() for p in parts)]

    def __call__(self, features: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs that can be computed from these features, of which there is at least one."""
        first = next(iter(features.values()))
        nrows = first.nrows() if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]
        outputs = self.run({name: graphs.flat(x) for name, x in features.items()}, nrows)
        return {name: y for name, y in outputs.items() if self.sources[name] <= features.keys()}

    def run(self, given: Mapping[str, list[tf.Tensor]], nrows: tf.Tensor | int) -> dict[str, Any]:
        """Every output, from the components of the given features and blanks for the others."""
        return graphs.call(self.function, graphs.arguments(self.specs, given, nrows))

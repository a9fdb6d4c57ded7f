"""A saved transform, loaded with TensorFlow alone."""

import functools

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.transform import graphs


class SavedTransform:
    def __init__(self, folder: str) -> None:
        """`folder` is an output's `transform_fn`, where TensorFlow can read it."""
        self.module = tf.saved_model.load(folder)
        if not hasattr(self.module, "transform_fn"):
            raise Error("The transform was saved with force_tf_compat_v1. Fit it again without.")
        self.function = self.module.transform_fn
        self.specs: dict[str, tf.TypeSpec] = self.function.structured_input_signature[0][0]
        self.inputs = graphs.placeholders(self.function, self.specs)

    @functools.cached_property
    def outputs(self) -> dict[str, list[tf.Tensor]]:
        """The graph's tensors that make up each output."""
        flat = iter(self.function.graph.outputs)
        structures = sorted(self.function.graph.structured_outputs.items())
        return {name: [next(flat) for _ in graphs.flat(each)] for name, each in structures}

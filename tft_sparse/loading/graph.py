"""A traced function that is cheap to call on one row.

TensorFlow's own call checks each argument's spec and rebuilds each result from a new one, which
takes longer than running a small request's graph.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tft_sparse.rows.arrow_tensors import to_vector
from tft_sparse.schema.features import Feature
from tft_sparse.transform import graphs
from tft_sparse.upstream.tf_functions import Subgraph
from tft_sparse.upstream.tf_serving import eager_tensor


class Graph:
    def __init__(self, function: Callable[..., dict[str, Any]], *specs: Any) -> None:
        """`function` takes arguments with these specs, and gives a dict of features."""
        self.output_specs: dict[str, tf.TypeSpec] = {}

        def flat(*parts: tf.Tensor) -> list[tf.Tensor]:
            outputs = function(*tf.nest.pack_sequence_as(specs, parts, expand_composites=True))
            self.output_specs = {name: tf.type_spec_from_value(y) for name, y in outputs.items()}
            return graphs.flat(list(outputs.values()))

        self._function = tf.function(flat, autograph=False).get_concrete_function(
            *graphs.flat(specs)
        )

    def __call__(self, parts: list[tf.Tensor]) -> dict[str, Any]:
        """`parts` are the arguments as `graphs.flat` gives them, and must fit their specs."""
        if not tf.executing_eagerly():
            specs = list(self.output_specs.values())
            packed = tf.nest.pack_sequence_as(specs, self._function(*parts), expand_composites=True)
            return dict(zip(self.output_specs, packed, strict=True))
        results = iter(self._eagerly(parts + self._function.captured_inputs))
        return {name: _packed(spec, results) for name, spec in self.output_specs.items()}

    @functools.cached_property
    def _eagerly(self) -> Subgraph:
        graph = self._function.graph
        return Subgraph(graph, graph.inputs, graph.outputs)


def _packed(spec: tf.TypeSpec, parts: Iterator[tf.Tensor]) -> Any:
    if isinstance(spec, tf.SparseTensorSpec):
        return tf.SparseTensor(*itertools.islice(parts, 3))
    values = next(parts)
    if isinstance(spec, tf.RaggedTensorSpec):
        for splits in reversed(list(itertools.islice(parts, spec.ragged_rank))):
            values = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    return values


def parts_of(column: pa.Array, feature: Feature) -> list[tf.Tensor]:
    """A column from a `RowReader` as the parts of a dense or ragged tensor."""
    nrows, splits = len(column), []
    for _ in range(max(feature.depth, 1)):
        if feature.depth:
            splits.append(eager_tensor(column.offsets.to_numpy(), tf.int64))
        column = column.values
    if feature.dtype == "string":
        values = to_vector(column)
    else:
        values = eager_tensor(column.to_numpy(), tf.as_dtype(feature.dtype))
    if feature.kind == "dense" and feature.shape:
        values = tf.reshape(values, [nrows, *feature.shape])
    return [values, *splits]

"""A batch of a table as the tensors that `preprocessing_fn` takes."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tft_sparse.records.specs import type_spec
from tft_sparse.rows.arrow_tensors import row_splits, to_vector
from tft_sparse.schema.features import Feature
from tft_sparse.transform import graphs
from tft_sparse.transform.representations import Columns, Input, make


def arguments(batch: pa.RecordBatch, inputs: Sequence[Input], columns: Columns) -> list[tf.Tensor]:
    """The tensors that make up these inputs of the function, end to end."""
    features = {name: columns[name].feature for each in inputs for name in each.sources}
    parts = components(batch, features)

    def parts_of(input: Input) -> list[tf.Tensor]:
        if input.is_plain:
            return parts[input.column.name]
        specs = {name: type_spec(features[name]) for name in input.sources}
        flat = [part for name in sorted(specs) for part in parts[name]]
        return graphs.flat(make(input, tf.nest.pack_sequence_as(specs, flat, True)))

    return [part for each in inputs for part in parts_of(each)]


def components(
    batch: pa.RecordBatch, features: Mapping[str, Feature]
) -> dict[str, list[tf.Tensor]]:
    """The tensors that make up each feature's `type_spec`, in `tf.nest.flatten`'s order."""
    # Parallel lists share one layout, as do scalar columns with no NULL.
    layout = functools.cache(_sparse_layout)

    def parts(column: pa.Array, feature: Feature) -> list[tf.Tensor]:
        nested_splits = []
        while pa.types.is_large_list(column.type):
            nested_splits.append(row_splits(column))
            column = column.flatten()
        values = to_vector(column)
        if feature.depth == 0:
            return [tf.reshape(values, [len(batch), *feature.shape]) if feature.shape else values]
        if feature.depth > 1:
            return [values, *map(tf.constant, nested_splits)]
        indices, dense_shape = layout(nested_splits[0].tobytes())
        return [indices, values, dense_shape]

    return {name: parts(batch[name], feature) for name, feature in features.items()}


def _sparse_layout(splits_as_bytes: bytes) -> tuple[tf.Tensor, tf.Tensor]:
    """The indices and the dense shape of left-aligned rows."""
    splits = np.frombuffer(splits_as_bytes, np.int64)
    lengths = np.diff(splits)
    indices = np.repeat(np.stack([np.arange(len(lengths)), -splits[:-1]], axis=1), lengths, axis=0)
    indices[:, 1] += np.arange(len(indices))
    return tf.constant(indices), tf.constant(np.array([len(lengths), lengths.max(initial=0)]))

"""A feature in TensorFlow's terms: the spec of its tensor, and the spec that parses it."""

from collections.abc import Mapping
from typing import TypeAlias

import tensorflow as tf

from tft_sparse.schema.features import Feature

Spec: TypeAlias = (
    tf.io.FixedLenFeature | tf.io.VarLenFeature | tf.io.RaggedFeature | tf.io.SparseFeature
)


def parsing_spec(features: Mapping[str, Feature]) -> dict[str, Spec]:
    """TFT's `transformed_feature_spec()`, without importing TFT."""
    return {name: _parsing_spec(name, feature) for name, feature in features.items()}


def _parsing_spec(name: str, feature: Feature) -> Spec:
    dtype = tf.as_dtype(feature.dtype)
    values, *others = feature.stored_keys(name)
    if feature.kind == "dense":
        return tf.io.FixedLenFeature(feature.shape, dtype)
    if feature.kind == "list":
        return tf.io.VarLenFeature(dtype)
    if feature.kind == "coo":
        sizes = [-1 if size is None else size for size in feature.shape]
        return tf.io.SparseFeature(others, values, dtype, sizes, True)
    lengths = iter(others)
    partitions = [
        tf.io.RaggedFeature.RowLengths(next(lengths))
        if size is None
        else tf.io.RaggedFeature.UniformRowLength(size)
        for size in feature.shape[1:]
    ]
    return tf.io.RaggedFeature(dtype, values, partitions, tf.int64)


def lists_as_ragged(specs: Mapping[str, Spec]) -> dict[str, Spec]:
    """The same stored values, parsed with no pair of indices for each."""
    return {
        name: tf.io.RaggedFeature(spec.dtype, name, row_splits_dtype=tf.int64)
        if isinstance(spec, tf.io.VarLenFeature)
        else spec
        for name, spec in specs.items()
    }


def type_spec(feature: Feature, *, lists_are_ragged: bool = False) -> tf.TypeSpec:
    dtype, shape = tf.as_dtype(feature.dtype), [None, *feature.shape]
    if feature.kind == "dense":
        return tf.TensorSpec(shape, dtype)
    if feature.kind == "ragged" or (feature.kind == "list" and lists_are_ragged):
        return tf.RaggedTensorSpec(shape, dtype, feature.depth, tf.int64)
    return tf.SparseTensorSpec(shape, dtype)

"""Reading shards with TensorFlow's own reader and parser."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import tensorflow as tf

from tft_sparse.output.manifest import Feature
from tft_sparse.storage import files

Spec: TypeAlias = (
    tf.io.FixedLenFeature | tf.io.VarLenFeature | tf.io.RaggedFeature | tf.io.SparseFeature
)


def describe(specs: Mapping[str, Spec], id_ranges: Mapping[str, list[int]]) -> dict[str, Feature]:
    """The manifest's view of a parsing spec."""
    features = {}
    for name, spec in specs.items():
        kind: Any
        if isinstance(spec, tf.io.FixedLenFeature):
            kind, shape = "dense", list(spec.shape)
        elif isinstance(spec, tf.io.VarLenFeature):
            kind, shape = "list", [None]
        elif isinstance(spec, tf.io.RaggedFeature):
            kind, shape = "ragged", [None, *(getattr(p, "length", None) for p in spec.partitions)]
        else:
            kind, shape = "coo", [None if size == -1 else size for size in spec.size]
        features[name] = Feature(kind, spec.dtype.name, shape, id_ranges.get(name))
    return features


def parsing_spec(features: Mapping[str, Feature]) -> dict[str, Spec]:
    """The inverse of `describe`: TFT's `transformed_feature_spec()`, without importing TFT."""
    return {name: _spec(name, feature) for name, feature in features.items()}


def _spec(name: str, feature: Feature) -> Spec:
    dtype = tf.as_dtype(feature.dtype)
    if feature.kind == "dense":
        return tf.io.FixedLenFeature(feature.shape, dtype)
    if feature.kind == "list":
        return tf.io.VarLenFeature(dtype)
    if feature.kind == "coo":
        keys = [f"{name}$sparse_indices_{axis}" for axis in range(len(feature.shape))]
        sizes = [-1 if size is None else size for size in feature.shape]
        return tf.io.SparseFeature(keys, f"{name}$sparse_values", dtype, sizes, True)
    partitions = [
        tf.io.RaggedFeature.RowLengths(f"{name}$row_lengths_{level}")
        if size is None
        else tf.io.RaggedFeature.UniformRowLength(size)
        for level, size in enumerate(feature.shape[1:], 1)
    ]
    return tf.io.RaggedFeature(dtype, f"{name}$ragged_values", partitions, tf.int64)


def lists_as_ragged(specs: Mapping[str, Spec]) -> dict[str, Spec]:
    """The same stored values, parsed with no pair of indices for each."""
    return {
        name: tf.io.RaggedFeature(spec.dtype, name, row_splits_dtype=tf.int64)
        if isinstance(spec, tf.io.VarLenFeature)
        else spec
        for name, spec in specs.items()
    }


def read_shard(
    path: str, specs: Mapping[str, Spec], batch_size: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The number of rows and the parsed features of each batch."""
    compression = "GZIP" if path.endswith(".gz") else ""
    options = tf.data.Options()
    options.autotune.enabled = False  # It times every record, which doubles the cost of reading.
    with files.on_disk(path) as local:
        records = tf.data.TFRecordDataset(local, compression, buffer_size=1 << 18)
        for batch in records.batch(batch_size).with_options(options):
            yield len(batch), tf.io.parse_example(batch, specs)

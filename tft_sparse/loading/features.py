"""Output features in the form that a model gets them, the same in training and in serving."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.manifest import Manifest
from tft_sparse.schema.features import Feature

Lists = Literal["ragged", "sparse", "dense"]
Names = str | Sequence[str]


def choose(
    manifest: Manifest, features: Names | None, label: Names | None, weight: str | None
) -> list[str]:
    """The features that a model takes: those asked for, or all, but never a label or weight."""
    labels = named(manifest, label, "label") + named(manifest, weight, "weight")
    chosen = list(manifest.features) if features is None else named(manifest, features, "features")
    if not (chosen := [name for name in chosen if name not in labels]):
        raise Error("No feature is left besides the label.")
    return chosen


def named(manifest: Manifest, names: Names | None, argument: str) -> list[str]:
    names = as_names(names, argument)
    for name in names:
        if name not in manifest.features:
            raise Error(
                f"`{argument}` names {name!r}, which the output does not have. "
                f"Its features are: {layout.some(manifest.features, limit=20)}."
            )
    return names


def as_names(names: Names | None, argument: str) -> list[str]:
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    listed = list(names) if isinstance(names, Iterable) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise Error(f"`{argument}` is {names!r}, but must be a name or a list of names.")
    return listed


def check_lists(manifest: Manifest, names: Iterable[str], lists: Lists) -> None:
    if lists not in get_args(Lists):
        raise Error(f'`lists` is {lists!r}, but must be "ragged", "sparse" or "dense".')
    has_stock = any(each.num_oov_buckets is None for each in manifest.vocabularies.values())
    for name in names if lists == "dense" else ():
        feature = manifest.features[name]
        zero_is_real = feature.zero_is_padding is False
        if feature.zero_is_padding is None:  # Format 1 and stock folders do not say.
            zero_is_real = has_stock and bool(feature.id_range) and not feature.vocabulary
        if zero_is_real and feature.kind in ("list", "ragged"):
            raise Error(
                f'lists="dense" pads with 0, but {name!r} holds stock TFT ids, where 0 is the most '
                'frequent token or a real bucket. Use lists="ragged", or make the ids with tfs.'
            )


def count_rows(feature: Any) -> tf.Tensor:
    if isinstance(feature, tf.RaggedTensor):
        return feature.nrows(tf.int64)
    return tf.shape(feature, tf.int64)[0]


def as_ragged(lists: tf.SparseTensor | tf.RaggedTensor) -> tf.RaggedTensor:
    """Lists that are known to be left-aligned."""
    if isinstance(lists, tf.RaggedTensor):
        return lists
    row_ids, nrows = lists.indices[:, 0], lists.dense_shape[0]
    return tf.RaggedTensor.from_value_rowids(lists.values, row_ids, nrows, validate=False)


def present(tensor: Any, feature: Feature, lists: Lists) -> Any:
    """Lists as the kind asked for, and every static shape that the manifest knows."""
    shape = [None, *feature.shape]
    if feature.kind == "dense":
        return tf.ensure_shape(tensor, shape)
    if feature.kind == "coo":
        tensor.set_shape(shape)
        return tensor
    tensor = as_ragged(tensor)
    if lists == "ragged":
        return tensor
    if lists == "dense":
        return tensor.to_tensor()
    tensor = tensor.to_sparse()
    tensor.set_shape([None] * len(shape))
    return tensor

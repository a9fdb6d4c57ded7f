"""Every private TFT, tfx-bsl or Beam name that this package relies on."""

import tensorflow as tf
from tensorflow_transform import analyzer_nodes, analyzers, schema_inference

Combiner = analyzer_nodes.Combiner
CacheCoder = analyzer_nodes.CacheCoder
TensorInfo = analyzer_nodes.TensorInfo

combine = analyzers._apply_cacheable_combiner
"""`combine(combiner, *tensors)` adds an analyzer that TFT packs with others and can cache."""

set_int_domain = schema_inference.set_tensor_schema_override


def int_domain(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor] | None:
    """The bounds that a stock function, such as `tft.bucketize`, gave exactly this tensor."""
    collections = (
        schema_inference._TF_METADATA_TENSOR_COLLECTION,
        schema_inference._TF_METADATA_TENSOR_MIN_COLLECTION,
        schema_inference._TF_METADATA_TENSOR_MAX_COLLECTION,
    )
    for tensor, low, high in zip(*map(values.graph.get_collection, collections), strict=True):
        if tensor is values:
            return low, high
    return None

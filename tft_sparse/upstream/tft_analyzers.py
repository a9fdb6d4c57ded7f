"""The private TensorFlow and TFT names that analyzers and id ranges rely on."""

from collections.abc import Sequence
from typing import TypeAlias

import apache_beam as beam
import tensorflow as tf
from tensorflow_transform import (
    analyzer_nodes,
    analyzers,
    annotators,
    graph_context,
    nodes,
    schema_inference,
)

Combiner: TypeAlias = analyzer_nodes.Combiner
CacheCoder: TypeAlias = analyzer_nodes.CacheCoder
AutoTrackable: TypeAlias = tf.__internal__.tracking.AutoTrackable
TensorInfo = analyzer_nodes.TensorInfo
GraphContext = graph_context.TFGraphContext

combine = analyzers._apply_cacheable_combiner
"""`combine(combiner, *tensors)` adds an analyzer that TFT packs with others and can cache."""

set_int_domain = schema_inference.set_tensor_schema_override
vocabulary_filename = analyzers.sanitized_vocab_filename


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


def named_assets(graph: tf.Graph) -> list[tuple[str, str]]:
    """The name and file name of each vocabulary so far, stock ones included."""
    collections = (annotators._ASSET_KEY_COLLECTION, annotators._ASSET_FILENAME_COLLECTION)
    return list(zip(*map(graph.get_collection, collections), strict=True))


def file_analyzer(
    inputs: Sequence[tf.Tensor],
    accumulate: beam.PTransform,
    coder: CacheCoder,
    write: beam.PTransform,
    file_count: int,
) -> tuple[tf.Tensor, ...]:
    """An analyzer whose results are files. TFT's public cacheable form allows only one result."""
    infos = [TensorInfo(tf.string, [], analyzer_nodes.TemporaryAssetInfo(b"0", "text"))]
    source = analyzer_nodes.get_input_tensors_value_nodes(inputs)
    with tf.name_scope("accumulate"):
        step = analyzer_nodes.PTransform(accumulate, infos, True, coder)
    accumulated = nodes.OperationNode(step, (source,)).outputs
    written = nodes.OperationNode(
        analyzer_nodes.PTransform(write, infos * file_count, False), accumulated
    )
    return tuple(map(analyzer_nodes.wrap_as_tensor, written.outputs))


def is_pending(result: tf.Tensor) -> bool:
    """Whether this is the stand-in for an analyzer's result that is not known yet."""
    sinks = result.graph.get_collection(analyzer_nodes.TENSOR_REPLACEMENTS)
    return any(sink.tensor is result for sink in sinks)

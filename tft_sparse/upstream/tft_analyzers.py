"""The private TensorFlow and TFT names that analyzers and id ranges rely on."""

import os
import uuid
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeAlias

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
StockVocabulary: TypeAlias = analyzer_nodes.VocabularyOrderAndWrite
TensorInfo = analyzer_nodes.TensorInfo
GraphContext = graph_context.TFGraphContext

combine = analyzers._apply_cacheable_combiner
"""`combine(combiner, *tensors)` adds an analyzer that TFT packs with others and can cache."""

set_int_domain = schema_inference.set_tensor_schema_override
vocabulary_filename = analyzers.sanitized_vocab_filename

EMPTY_VOCABULARY_TOKEN = analyzers.get_empy_vocabulary_dummy_value(tf.string)[1]
"""The one line that stock TFT writes for a vocabulary of no strings."""

_ASSETS = annotators._ASSET_KEY_COLLECTION, annotators._ASSET_FILENAME_COLLECTION


class TableInitializer(tf.__internal__.tracking.AutoTrackable):
    def __init__(self) -> None:
        self._shared_name = f"tft_sparse_{uuid.uuid4().hex}"  # StaticHashTable reads it.


class FileResource(tf.saved_model.experimental.TrackableResource):
    """A resource that a SavedModel fills from a file as it loads. TFT tracks it as a table."""

    def __init__(self, file: tf.saved_model.Asset) -> None:
        super().__init__()
        self.file = self._track_trackable(file, "file")

    def _create_resource(self) -> tf.Tensor:
        return self.create()

    def _initialize(self) -> tf.Operation | None:
        return self.fill()


def is_tracing() -> bool:
    """Whether TFT, or our job, is tracing a preprocessing_fn as a tf.function."""
    try:
        return GraphContext.get_module_to_export() is not None
    except AttributeError:  # How TFT answers once an earlier context has ended.
        return False


def int_domain(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor] | None:
    """The bounds that a stock function, such as `tft.bucketize`, gave exactly this tensor."""
    collections = (
        schema_inference._TF_METADATA_TENSOR_COLLECTION,
        schema_inference._TF_METADATA_TENSOR_MIN_COLLECTION,
        schema_inference._TF_METADATA_TENSOR_MAX_COLLECTION,
    )
    found = _index(values.graph, collections, 0, id).get(id(values))
    return found and found[1:]


def named_assets(graph: tf.Graph) -> list[tuple[str, str]]:
    """The name and file name of each vocabulary so far, stock ones included."""
    return list(zip(*map(graph.get_collection, _ASSETS), strict=True))


def taken_names(graph: tf.Graph) -> tuple[Container[str], Container[str]]:
    """The names of `named_assets`, and their file names in lower case."""
    return _index(graph, _ASSETS, 0, str), _index(graph, _ASSETS, 1, str.casefold)


def _index(
    graph: tf.Graph, collections: tuple[str, ...], place: int, key: Callable[[Any], Any]
) -> dict[Any, Any]:
    """The entries of parallel collections, by `key` of the item in the collection at `place`.

    It is kept on the graph and only extended, or a wide table's trace would be quadratic.
    """
    attribute = f"_tft_sparse_index_{collections[place]}"
    seen, index = getattr(graph, attribute, None) or (0, dict[Any, Any]())
    added = list(zip(*(graph.get_collection_ref(name)[seen:] for name in collections), strict=True))
    for entry in added:
        index.setdefault(key(entry[place]), entry)
    setattr(graph, attribute, (seen + len(added), index))
    return index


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


def stock_vocabulary(path: Any) -> StockVocabulary | None:
    """The step that writes this file, if `path` is the result of a stock analyzer in this trace."""
    if not isinstance(path, tf.Tensor) or tf.executing_eagerly():
        return None
    graph = tf.compat.v1.get_default_graph()
    # Once the analyzer has run, its result is a constant, which only its file name ties to it.
    filename = None if tf.is_symbolic_tensor(path) else os.path.basename(path.numpy()).decode()
    for collection in analyzer_nodes.TENSOR_REPLACEMENTS, analyzer_nodes.ALL_REPLACEMENTS:
        for sink in graph.get_collection(collection):
            step = sink.future.parent_operation.operation_def
            if isinstance(step, analyzer_nodes.VocabularyOrderAndWrite) and (
                sink.tensor is path
                or filename in (step.vocab_filename, f"{step.vocab_filename}.tfrecord.gz")
            ):
                return step
    return None


def is_pending(result: Any) -> bool:
    """Whether this is the stand-in for an analyzer's result that is not known yet."""
    return tf.is_symbolic_tensor(result) and any(
        sink.tensor is result
        for sink in result.graph.get_collection(analyzer_nodes.TENSOR_REPLACEMENTS)
    )

"""The private TensorFlow and TFT names that tracing and saving a transform rely on."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import apache_beam as beam
import tensorflow as tf
from tensorflow.python.ops import lookup_ops
from tensorflow.python.trackable import resource
from tensorflow_transform import (
    analyzer_nodes,
    annotators,
    graph_context,
    nodes,
    schema_inference,
    tf_utils,
)
from tensorflow_transform.beam import common

from tft_sparse.upstream import tf_functions

infer_schema = schema_inference.infer_feature_schema

Sink: TypeAlias = analyzer_nodes.TensorSink
"""One result of an analyzer: its stand-in `tensor`, its `future`, and `is_asset_filepath`."""
Step: TypeAlias = nodes.OperationNode
"""An analyzer is a few of these, from one source of tensors to each of its futures."""

_PLAIN_COMBINER = [
    analyzer_nodes.ExtractCombineMergeOutputs,
    analyzer_nodes.CacheableCombineMerge,
    analyzer_nodes.CacheableCombineAccumulate,
    analyzer_nodes.TensorSource,
]


def move_sparse_annotations(old_values: tf.Tensor, new_values: tf.Tensor) -> None:
    """TFT knows a positional output by the tensor that holds its values."""
    for name in (
        schema_inference._ANNOTATED_SPARSE_SHAPE_TENSORS,
        schema_inference._ANNOTATED_TRUELY_SPARSE_TENSORS,
    ):
        annotated = tf.compat.v1.get_collection(name)
        for place in (place for place, each in enumerate(annotated) if each is old_values):
            tf.compat.v1.add_to_collection(name, new_values)
            if name == schema_inference._ANNOTATED_SPARSE_SHAPE_TENSORS:
                shapes = tf.compat.v1.get_collection_ref(schema_inference._ANNOTATED_SPARSE_SHAPES)
                shapes.append(shapes[place])


def replacing(module: tf.Module, folder: str, result_of: Callable[[Sink], Any]) -> Any:
    """The context for a trace. As each analyzer is called, `result_of` gives its result or None."""

    class Replacements:
        """TFT asks for a result by its stand-in's name, which tells only the order of the calls."""

        def __contains__(self, _: str) -> bool:
            sinks = tf.compat.v1.get_collection_ref(analyzer_nodes.ALL_REPLACEMENTS)
            self._result = result_of(sinks[-1])
            return self._result is not None

        def __getitem__(self, _: str) -> tf.Tensor:
            return self._result

    return graph_context.TFGraphContext(module, folder, Replacements())


def _steps(last: Step) -> Iterator[Step]:
    """The main line of an analyzer, from one of its last steps back to its source."""
    yield last
    if last.inputs:
        yield from _steps(last.inputs[0].parent_operation)


def source_of(last: Step) -> Step:
    return list(_steps(last))[-1]


def inputs_of(source: Step) -> list[tf.Tensor]:
    return list(source.operation_def.tensors)


def combiner_of(last: Step) -> analyzer_nodes.Combiner | None:
    """The combiner, if these steps do nothing but run one."""
    steps = [step.operation_def for step in _steps(last)]
    return steps[1].combiner if list(map(type, steps)) == _PLAIN_COMBINER else None


def ptransform_of(last: Step) -> Any:
    """The PTransform, if this step is a custom one."""
    return getattr(last.operation_def, "ptransform", None)


def filename_of(last: Step) -> str | None:
    """The name of the file, if this step writes a stock vocabulary."""
    step = last.operation_def
    if not isinstance(step, analyzer_nodes.VocabularyOrderAndWrite):
        return None
    return step.vocab_filename + (".tfrecord.gz" if step.file_format == "tfrecord_gzip" else "")


def parameters(last: Step) -> list[Any]:
    """What these steps do to their input tensors, as plain values and the user's own objects."""
    step = last.operation_def
    fields = step._asdict()
    for incidental in ("label", "name", "vocab_filename", "tensors", "output_tensor_info_list"):
        fields.pop(incidental, None)
    if isinstance(step, analyzer_nodes.ExtractVocabularyReservedTokens):
        names = tf.compat.v1.get_collection(tf_utils._VOCABULARY_RESERVED_TOKENS_IDS)
        tokens = tf.compat.v1.get_collection(tf_utils._VOCABULARY_RESERVED_TOKENS)
        fields["tokens"] = tokens[names.index(step.name)]
    earlier = [(value.value_index, parameters(value.parent_operation)) for value in last.inputs]
    return [type(step).__name__, fields, earlier]


def stock_results(
    inputs: Mapping[Step, beam.PCollection], sinks: Sequence[Sink], temp_dir: str
) -> list[beam.PCollection]:
    """The result for each sink, by TFT's own Beam steps, from each source's input tuples."""
    stock = common.ConstructBeamPipelineVisitor
    sources = {id(source.operation_def): tuples for source, tuples in inputs.items()}

    class Visitor(stock):  # type: ignore[misc, valid-type]
        def visit(self, step: nodes.OperationDef, values: Any) -> Any:
            return (sources[id(step)],) if id(step) in sources else super().visit(step, values)

    arguments = dict.fromkeys(field.name for field in dataclasses.fields(stock.ExtraArgs))
    arguments.update(
        base_temp_dir=temp_dir,
        pipeline=next(iter(inputs.values())).pipeline,
        graph=sinks[0].tensor.graph,
        use_tf_compat_v1=False,
    )
    expand = nodes.Traverser(Visitor(stock.ExtraArgs(**arguments))).visit_value_node
    return [expand(sink.future) for sink in sinks]


def trace(module: tf.Module, function: Any) -> Any:
    """The concrete function. `module` keeps the tables, variables and objects that it makes."""
    variables = []

    def note_variable(create: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        variables.append(create(**arguments))
        return variables[-1]

    with (
        resource.resource_tracker_scope(resources := resource.ResourceTracker()),
        annotators.object_tracker_scope(objects := annotators.ObjectTracker()),
        tf.variable_creator_scope(note_variable),
    ):
        concrete = function.get_concrete_function()
    module.created_variables, module.resources = variables, resources.resources
    module.trackable_objects = objects.trackable_objects
    module.initializers = [
        table._initializer
        for table in resources.resources
        if isinstance(table, lookup_ops.InitializableLookupTableBase)
    ]
    return concrete


def save(module: tf.Module, concrete: Any, folder: str) -> None:
    """Saves what `trace` gave, laid out as TFT's own `transform_fn` is."""
    module.transform_fn = tf_functions.pruned_for_saving(concrete)
    module.pruned_variables = concrete.variables
    paths = concrete.graph.get_collection(tf.compat.v1.GraphKeys.ASSET_FILEPATHS)
    module.assets = [tf.saved_model.Asset(path) for path in paths]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, folder, signatures={}, options=options)

"""The private TensorFlow and TFT names that tracing and saving a transform rely on."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
from tensorflow.python.eager import wrap_function
from tensorflow_transform import (
    analyzer_nodes,
    annotators,
    nodes,
    schema_inference,
)
from tensorflow_transform.beam import common
from tensorflow_transform.saved import saved_transform_io_v2
from tensorflow_transform.tf_metadata import metadata_io, schema_utils

infer_schema = schema_inference.infer_feature_schema
read_metadata = metadata_io.read_metadata
write_metadata = metadata_io.write_metadata


def feature_spec(schema: Any) -> dict[str, Any]:
    """What `TFTransformOutput.transformed_feature_spec` gives."""
    return schema_utils.schema_as_feature_spec(schema).feature_spec


def id_ranges(schema: Any) -> dict[str, list[int]]:
    domains = schema_utils.schema_as_feature_spec(schema).domains
    return {name: [domain.min, domain.max] for name, domain in domains.items()}


@dataclasses.dataclass(frozen=True, eq=False)
class Analyzer:
    """One analyzer of a trace, stock or ours."""

    inputs: list[tf.Tensor]
    results: list[tf.Tensor]
    """The stand-in tensor for each result."""
    are_files: list[bool]
    combiner: analyzer_nodes.Combiner | None
    """Set if the analyzer is one plain combiner."""
    last_step: Any
    """Set if the analyzer is made of custom PTransforms."""
    node: nodes.OperationNode

    @property
    def name(self) -> str:
        """The same in every trace."""
        return self.results[0].name


def analyzers_of(graph: tf.Graph) -> list[Analyzer]:
    sinks_by_node: dict[nodes.OperationNode, list[Any]] = {}
    for sink in graph.get_collection(analyzer_nodes.ALL_REPLACEMENTS):
        sinks_by_node.setdefault(sink.future.parent_operation, []).append(sink)
    found = []
    for node, sinks in sinks_by_node.items():
        steps = _steps(node)
        is_combiner = [type(step) for step in steps[:-1]] == [
            analyzer_nodes.ExtractCombineMergeOutputs,
            analyzer_nodes.CacheableCombineMerge,
            analyzer_nodes.CacheableCombineAccumulate,
        ]
        found.append(
            Analyzer(
                inputs=list(steps[-1].tensors),
                results=[sink.tensor for sink in sinks],
                are_files=[sink.is_asset_filepath for sink in sinks],
                combiner=steps[1].combiner if is_combiner else None,
                last_step=getattr(steps[0], "ptransform", None),
                node=node,
            )
        )
    return found


def _steps(node: nodes.OperationNode) -> list[nodes.OperationDef]:
    """From an analyzer's last step back to its one source of tensors."""
    earlier = [step for value in node.inputs for step in _steps(value.parent_operation)]
    return [node.operation_def, *earlier]


def stock_results(
    inputs: Mapping[Analyzer, beam.PCollection], temp_dir: str
) -> list[beam.PCollection]:
    """Every result, in order, by TFT's own Beam steps, from each analyzer's input tuples."""
    stock = common.ConstructBeamPipelineVisitor
    sources = {_steps(analyzer.node)[-1].label: tuples for analyzer, tuples in inputs.items()}

    class Visitor(stock):  # type: ignore[misc, valid-type]
        def visit(self, step: nodes.OperationDef, values: Any) -> Any:
            is_source = isinstance(step, analyzer_nodes.TensorSource)
            return (sources[step.label],) if is_source else super().visit(step, values)

    pipeline = next(iter(inputs.values())).pipeline
    arguments = dict.fromkeys(field.name for field in dataclasses.fields(stock.ExtraArgs))
    arguments.update(base_temp_dir=temp_dir, pipeline=pipeline, use_tf_compat_v1=False)
    expand = nodes.Traverser(Visitor(stock.ExtraArgs(**arguments))).visit_value_node
    return [expand(output) for analyzer in inputs for output in analyzer.node.outputs]


def trace(function: Any) -> Any:
    """The concrete function, traced so that `tft.make_and_track_object` works."""
    with annotators.object_tracker_scope(tracker := annotators.ObjectTracker()):
        concrete = function.get_concrete_function()
    concrete.tracked_objects = tracker.trackable_objects
    return concrete


def trace_into(module: tf.Module, function: Any) -> Any:
    """Like `trace`, and leaves `module` ready to be saved as TFT's `transform_fn`."""
    return saved_transform_io_v2.trace_and_update_module(module, function, "transform_fn", False)


def prune(graph: tf.Graph, feeds: Sequence[tf.Tensor], fetches: Sequence[tf.Tensor]) -> Any:
    """A function of `feeds` that runs only what `fetches` need."""
    holder = wrap_function.VariableHolder(share_variables=True)
    return wrap_function.WrappedFunction(graph, holder).prune(list(feeds), list(fetches))

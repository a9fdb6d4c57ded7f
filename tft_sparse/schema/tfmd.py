"""Reads TFMD's schema.pbtxt as columns, each with the tensors that stock TFT would make of it.

The rules are those of tfx-bsl, which is not called because it imports TensorFlow and Beam.
"""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tft_sparse.schema.columns import DTYPES, Column, Path, flat_name
from tft_sparse.schema.features import Feature
from tft_sparse.schema.tfmd_tensors import Representation

_SEQUENCE = "##SEQUENCE##"
"""The struct in which TFX describes the feature lists of a tf.SequenceExample."""
_TYPES = {schema_pb2.INT: "INT64", schema_pb2.FLOAT: "FLOAT64", schema_pb2.BYTES: "STRING"}
_DEFAULT_FIELDS = {
    schema_pb2.INT: ("int_value", "uint_value"),
    schema_pb2.FLOAT: ("float_value",),
    schema_pb2.BYTES: ("bytes_value",),
}
_UNUSED_STAGES = (
    schema_pb2.ALPHA,
    schema_pb2.DEBUG_ONLY,
    schema_pb2.DEPRECATED,
    schema_pb2.DISABLED,
    schema_pb2.PLANNED,
    schema_pb2.VALIDATION_DERIVED,
)

Steps = tuple[str, ...]
"""A feature's name in the schema, after those of the structs around it."""


class _Leaf(NamedTuple):
    feature: Any
    path: Path
    is_used: bool


def parse(text: str) -> Any:
    try:
        return text_format.Parse(text, schema_pb2.Schema())
    except text_format.ParseError as error:
        raise ValueError(f"it is neither JSON nor a TFMD text proto ({error})"[:200]) from None


def features_of(schema: Any) -> dict[str, Feature]:
    """A transform's outputs, from the schema that TFT infers for them."""
    leaves, features = dict(_leaves(schema.feature, (), True)), {}
    for steps, tensor in _tensors(schema, leaves):
        stored = leaves[steps].feature
        shape: list[int | None] = [None if size < 0 else size for size in tensor.shape]
        if tensor.kind in ("list", "ragged"):
            shape = [None, *(axis if isinstance(axis, int) else None for axis in tensor.partitions)]
        domain = stored.int_domain
        id_range = [domain.min, domain.max] if stored.HasField("int_domain") else None
        features[tensor.name] = Feature(tensor.kind, DTYPES[_TYPES[stored.type]], shape, id_range)
    return features


def columns_of(text: str) -> list[Column]:
    """The columns that the schema's tensors are made of. Raises ValueError for a faulty schema."""
    schema = parse(text)
    leaves = dict(_leaves(schema.feature, (), True))
    for steps, leaf in leaves.items():
        if steps[0] == _SEQUENCE and steps[1:] in leaves:  # The context has a namesake.
            leaves[steps] = leaf._replace(path=(_SEQUENCE, *leaf.path))
    tensors: dict[Steps, list[Representation]] = collections.defaultdict(list)
    others = set()
    for steps, tensor in _tensors(schema, leaves):
        tensors[steps].append(tensor)
        others.update(tensor.other_columns)
    return [
        _column(leaf, tuple(tensors[steps]), flat_name(leaf.path) in others)
        for steps, leaf in leaves.items()
        if tensors[steps] or flat_name(leaf.path) in others
    ]


def _is_used(feature: Any) -> bool:
    return not feature.deprecated and feature.lifecycle_stage not in _UNUSED_STAGES


def _leaves(features: Iterable[Any], parent: Steps, is_used: bool) -> Iterator[tuple[Steps, _Leaf]]:
    for feature in features:
        steps, used = (*parent, feature.name), is_used and _is_used(feature)
        if feature.type != schema_pb2.STRUCT:
            yield steps, _Leaf(feature, _path(steps, feature), used)
        elif used and feature.struct_domain.sparse_feature:
            raise ValueError(f"the struct {feature.name!r} holds a sparse_feature; move it out")
        else:
            yield from _leaves(feature.struct_domain.feature, steps, used)


def _path(steps: Steps, feature: Any) -> Path:
    *structs, name = steps
    if structs == [_SEQUENCE]:
        return (name, None, None)
    if structs:
        return (*(step for struct in structs for step in (struct, None)), name)
    return (name, *[None] * max(1, len(feature.value_counts.value_count)))


def _column(leaf: _Leaf, tensors: tuple[Representation, ...], is_shared: bool) -> Column:
    if leaf.feature.type not in _TYPES:
        raise ValueError(f"the feature {leaf.feature.name!r} has no type")
    column = Column(leaf.path, _TYPES[leaf.feature.type], loose=True)
    if leaf.feature.type == schema_pb2.FLOAT:
        column = dataclasses.replace(column, chosen="float32")
    if len(tensors) == 1 and not is_shared:
        (only,) = tensors
        if only == Representation(column.name, column.feature.kind):
            return column
        if (only.name, only.kind) == (column.name, "dense") and (only.default or "").isascii():
            return dataclasses.replace(column, required=True, shape=only.shape, fill=only.default)
    return dataclasses.replace(column, tensors=tensors)


def _tensors(schema: Any, leaves: Mapping[Steps, _Leaf]) -> Iterator[tuple[Steps, Representation]]:
    """Each tensor after the feature that holds its values: those spelled out, then the implied."""
    group = schema.tensor_representation_group.get("")
    declared = group.tensor_representation if group else {}
    taken = set(declared)
    for name in sorted(declared):
        sources, tensor = _declared(name, declared[name], leaves)
        taken.update(map(".".join, sources))
        yield sources[0], tensor
    in_sparse = set()
    for sparse in filter(_is_used, schema.sparse_feature):
        sources, tensor = _declared(sparse.name, _of_sparse_feature(sparse, leaves), leaves)
        in_sparse.update(sources)
        if sparse.name not in taken:
            yield sources[0], tensor
    for steps, (feature, path, is_used) in leaves.items():
        if not is_used or steps in in_sparse or (name := ".".join(steps)) in taken:
            continue
        if len(steps) > 1 or path.count(None) > 1:
            yield steps, Representation(name, "ragged")
        elif feature.HasField("shape"):
            yield steps, Representation(name, "dense", _sizes(feature.shape))
        else:
            ragged = schema.represent_variable_length_as_ragged
            yield steps, Representation(name, "ragged" if ragged else "list")


def _of_sparse_feature(sparse: Any, leaves: Mapping[Steps, _Leaf]) -> Any:
    """The TensorRepresentation that a `sparse_feature` stands for."""
    representation = schema_pb2.TensorRepresentation()
    tensor = representation.sparse_tensor
    tensor.value_column_name, tensor.already_sorted = sparse.value_feature.name, sparse.is_sorted
    for index in sparse.index_feature:
        feature = _leaf((index.name,), sparse.name, leaves).feature
        domain = feature.int_domain
        if feature.HasField("int_domain") and (domain.min or not domain.HasField("max")):
            raise ValueError(f"the int_domain of the index {index.name!r} needs min 0 and a max")
        tensor.index_column_names.append(index.name)
        tensor.dense_shape.dim.add(size=domain.max + 1 if domain.HasField("max") else -1)
    return representation


def _declared(
    name: str, representation: Any, leaves: Mapping[Steps, _Leaf]
) -> tuple[list[Steps], Representation]:
    """The features that a TensorRepresentation reads, its values first, and what it says."""
    kind = representation.WhichOneof("kind")
    if kind is None:
        raise ValueError(f"the tensor_representation {name!r} is empty")
    proto = getattr(representation, kind)
    if kind == "ragged_tensor":
        return _ragged(name, proto, leaves)
    steps = (proto.value_column_name if kind == "sparse_tensor" else proto.column_name,)
    values = _leaf(steps, name, leaves)
    if values.path.count(None) > 1:
        raise ValueError(f"{steps[0]!r} holds lists of lists, so {name!r} must be a ragged_tensor")
    if kind == "varlen_sparse_tensor":
        return [steps], Representation(name, "list")
    if kind == "dense_tensor":
        default = _default(name, proto, values.feature)
        return [steps], Representation(name, "dense", _sizes(proto.shape), default)
    shape, axes = _sizes(proto.dense_shape), [(axis,) for axis in proto.index_column_names]
    if len(shape) != len(axes):
        raise ValueError(f"the sparse tensor {name!r} needs one index column for each dimension")
    indices = tuple(_integers(axis, name, leaves) for axis in axes)
    tensor = Representation(name, "coo", shape, indices=indices, is_sorted=proto.already_sorted)
    return [steps, *axes], tensor


def _ragged(
    name: str, proto: Any, leaves: Mapping[Steps, _Leaf]
) -> tuple[list[Steps], Representation]:
    sources = [tuple(proto.feature_path.step)]
    _leaf(sources[0], name, leaves)
    partitions: list[int | str] = []
    for partition in proto.partition:
        if partition.HasField("row_length"):
            sources.append((*sources[0][:-1], partition.row_length))
            partitions.append(_integers(sources[-1], name, leaves))
        elif partition.HasField("uniform_row_length"):
            partitions.append(partition.uniform_row_length)
        else:
            raise ValueError(f"a partition of {name!r} needs a row_length or uniform_row_length")
    int32 = proto.row_partition_dtype == schema_pb2.TensorRepresentation.INT32
    return sources, Representation(name, "ragged", partitions=tuple(partitions), int32_splits=int32)


def _leaf(steps: Steps, tensor: str, leaves: Mapping[Steps, _Leaf]) -> _Leaf:
    if steps not in leaves:
        raise ValueError(f"{tensor!r} is made of {'.'.join(steps)!r}, which is not a feature")
    return leaves[steps]


def _integers(steps: Steps, tensor: str, leaves: Mapping[Steps, _Leaf]) -> str:
    """The name of a column of positions or lengths."""
    leaf = _leaf(steps, tensor, leaves)
    if leaf.feature.type != schema_pb2.INT:
        raise ValueError(f"{steps[-1]!r} gives {tensor!r} its shape, so its type must be INT")
    return flat_name(leaf.path)


def _default(name: str, dense: Any, feature: Any) -> str | None:
    if (field := dense.default_value.WhichOneof("kind")) is None:
        return None
    if field not in _DEFAULT_FIELDS.get(feature.type, ()):
        raise ValueError(f"the default of {name!r} is a {field}, which its feature cannot hold")
    value = getattr(dense.default_value, field)
    return value.decode("latin-1") if isinstance(value, bytes) else repr(value)


def _sizes(shape: Any) -> tuple[int, ...]:
    return tuple(dim.size for dim in shape.dim)

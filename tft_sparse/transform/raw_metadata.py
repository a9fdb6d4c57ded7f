"""The function's inputs in TFMD's terms, so that stock TFT and tfx-bsl make the same tensors."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from tft_sparse.schema.tfmd_tensors import Representation
from tft_sparse.tables.values import fill_value
from tft_sparse.transform import representations
from tft_sparse.transform.representations import Columns

_TYPES = {"int64": schema_pb2.INT, "string": schema_pb2.BYTES}
_DEFAULT_FIELDS = {int: "int_value", float: "float_value", bytes: "bytes_value"}


def arrow_representations(columns: Columns) -> dict[str, Any]:
    """The TensorRepresentations by which tfx-bsl reads a table's batches."""
    return {
        name: _proto(each.tensor, each.column.name, each.column.dtype, str)
        for name, each in representations.inputs(columns).items()
    }


def example_schema(columns: Columns) -> Any:
    """The Schema by which stock TFT parses raw tf.Examples, as `load_transform` takes them."""

    def keys(name: str) -> list[str]:
        return columns[name].feature.stored_keys(name)

    schema, features = schema_pb2.Schema(), dict[str, Any]()
    for name, input in representations.inputs(columns).items():
        column, tensor = input
        values, *lengths = keys(column.name)
        for key in (*lengths, *(keys(other)[0] for other in tensor.other_columns)):
            features[key] = {"type": schema_pb2.INT}
        features[values] = {"type": _TYPES.get(column.dtype, schema_pb2.FLOAT)}
        fill = fill_value(column) if column.required else None
        if input.is_plain and not lengths and fill is None:
            if column.required:
                features[values] |= {"shape": _shape(tensor), "presence": {"min_fraction": 1}}
            continue
        if fill is not None:
            default = value.decode("latin-1") if isinstance(value := fill.as_py(), bytes) else value
            tensor = dataclasses.replace(tensor, default=str(default))
        proto = _proto(tensor, column.name, column.dtype, lambda name: keys(name)[0], *lengths)
        schema.tensor_representation_group[""].tensor_representation[name].CopyFrom(proto)
    schema.feature.extend(schema_pb2.Feature(name=key, **rest) for key, rest in features.items())
    return schema


def _shape(tensor: Representation) -> dict[str, Any]:
    return {"dim": [{"size": size} for size in tensor.shape]}


def _proto(
    tensor: Representation, column: str, dtype: str, key: Callable[[str], str], *lengths: str
) -> Any:
    """`key` gives the name that a column is stored under; `lengths` are further partitions."""
    fields: dict[str, Any] = {"column_name": key(column)}
    if tensor.kind == "list":
        return schema_pb2.TensorRepresentation(varlen_sparse_tensor=fields)
    if tensor.kind == "dense":
        if tensor.default is not None:
            default = representations.default_value(tensor.default, tf.as_dtype(dtype))
            fields["default_value"] = {_DEFAULT_FIELDS[type(default)]: default}
        return schema_pb2.TensorRepresentation(dense_tensor={**fields, "shape": _shape(tensor)})
    if tensor.kind == "coo":
        fields = {
            "value_column_name": key(column),
            "index_column_names": map(key, tensor.indices),
            "dense_shape": _shape(tensor),
            "already_sorted": tensor.is_sorted or None,
        }
        return schema_pb2.TensorRepresentation(sparse_tensor=fields)
    partitions = [{"row_length": name} for name in lengths] + [
        {"row_length": key(axis)} if isinstance(axis, str) else {"uniform_row_length": axis}
        for axis in tensor.partitions
    ]
    fields = {"feature_path": {"step": [key(column)]}, "partition": partitions}
    if tensor.int32_splits:
        fields["row_partition_dtype"] = schema_pb2.TensorRepresentation.INT32
    return schema_pb2.TensorRepresentation(ragged_tensor=fields)

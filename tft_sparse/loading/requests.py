"""Which form a serving request has."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column

_FORMS = "a list of dicts, a DataFrame, a dict of tensors, or a list of serialized tf.Examples"


def holds_tensors(request: Mapping[str, Any]) -> bool:
    """NumPy arrays count, unless they sit in a row beside plain values."""
    values = request.values()
    tensors = any(tf.is_tensor(x) or isinstance(x, tf.compat.v1.SparseTensorValue) for x in values)
    return tensors or (bool(values) and all(isinstance(x, np.ndarray) for x in values))


def as_serialized(request: Any) -> tf.Tensor | None:
    if isinstance(request, np.ndarray) and request.dtype == object:
        request = request.tolist()
    is_list = isinstance(request, list | tuple) and len(request) > 0
    if isinstance(request, bytes) or (is_list and all(isinstance(x, bytes) for x in request)):
        request = tf.constant(request)
    if isinstance(request, tf.Tensor) and request.dtype == tf.string:
        return tf.reshape(request, [-1])
    return None


def outline(fields: Iterable[pa.Field]) -> dict[str, Any]:
    """A row that has every key of a table, to check their spelling."""

    def value(kind: pa.DataType) -> Any:
        if pa.types.is_struct(kind):
            return outline(kind)
        return value(kind.field(0).type) if kind.num_fields and not pa.types.is_map(kind) else None

    # That is what Arrow calls a pandas index with no name.
    return {f.name: value(f.type) for f in fields if not f.name.startswith("__index_level_")}


def as_rows(request: Any, columns: Mapping[str, Column]) -> list[Mapping[str, Any]]:
    if isinstance(request, Mapping):
        return _transposed(request) if _holds_columns(request, columns) else [request]
    if isinstance(request, str) or tf.is_tensor(request) or not isinstance(request, Iterable):
        raise Error(f"The transform takes {_FORMS}, but got a {type(request).__name__}.")
    rows = list(request)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise Error(f"The transform takes {_FORMS}; item {number} is a {type(row).__name__}.")
    return rows


def _holds_columns(request: Mapping[str, Any], columns: Mapping[str, Column]) -> bool:
    """Whether it is all lists, and one of them is nested too deeply to be part of one row."""
    if not all(isinstance(value, list) for value in request.values()):
        return False
    known = {name: column for name, column in columns.items() if column.type != "JSON"}
    return any(name in known and _depth(x) > known[name].lists for name, x in request.items())


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _transposed(request: Mapping[str, list[Any]]) -> list[Mapping[str, Any]]:
    if len({len(values) for values in request.values()}) > 1:
        sizes = {name: len(values) for name, values in request.items()}
        raise Error(f"The request holds columns of different lengths: {sizes}.")
    return [dict(zip(request, row, strict=True)) for row in zip(*request.values(), strict=True)]

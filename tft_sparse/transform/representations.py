"""The tensors that `preprocessing_fn` takes, made from a table's columns.

Most columns are a tensor by themselves. A schema.pbtxt can also rename one, or join several into a
positional or ragged tensor. The saved graph takes those tensors, just as stock TFT's would.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.records.specs import type_spec
from tft_sparse.rows import rows
from tft_sparse.rows.checks import after_check, fail_if
from tft_sparse.rows.partitions import Partition
from tft_sparse.schema.columns import Column
from tft_sparse.schema.tfmd_tensors import Representation

Columns: TypeAlias = Mapping[str, Column]


class Input(NamedTuple):
    """One input of the function."""

    column: Column
    """The one that holds its values."""
    tensor: Representation

    @property
    def is_plain(self) -> bool:
        return self.column.tensors is None

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column.name, *self.tensor.other_columns)


def inputs(columns: Columns) -> dict[str, Input]:
    """Each input that can be made of these columns."""
    found: dict[str, Input] = {}
    for name, column in columns.items():
        plain = Representation(name, column.feature.kind, column.shape)
        for tensor in (plain,) if column.tensors is None else column.tensors:
            if not all(other in columns for other in tensor.other_columns):
                continue
            if tensor.name in found or (column.lists > 1 and tensor.kind != "ragged"):
                raise Error(
                    f"The tensor {tensor.name!r} of the schema cannot be made of the column "
                    f"{name!r} as it is now. Remove it from the schema."
                )
            found[tensor.name] = Input(column, tensor)
    return found


def sources(columns: Columns) -> dict[str, tuple[str, ...]]:
    """The columns that each input is made of."""
    return {name: each.sources for name, each in inputs(columns).items()}


def specs(columns: Columns) -> dict[str, tf.TypeSpec]:
    return {name: _spec(each) for name, each in inputs(columns).items()}


def _spec(input: Input) -> tf.TypeSpec:
    column, tensor = input
    if input.is_plain:
        return type_spec(column.feature)
    if tensor.kind == "dense":
        return tf.TensorSpec([None, *tensor.shape], column.dtype)
    if tensor.kind != "ragged":
        sizes = [None if size < 0 else size for size in tensor.shape] or [None]
        return tf.SparseTensorSpec([None, *sizes], column.dtype)
    ragged, fixed = _axes(tensor)
    rank = max(column.feature.depth, 1) + len(ragged)
    splits = tf.int32 if tensor.int32_splits else tf.int64
    return tf.RaggedTensorSpec([*[None] * (rank + 1), *fixed], column.dtype, rank, splits)


def represent(columns: Columns, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs whose columns are all among `tensors`, each of which has its `type_spec`."""
    given = {name: columns[name] for name in tensors}
    return {name: make(each, tensors) for name, each in inputs(given).items()}


def make(input: Input, tensors: Mapping[str, Any]) -> Any:
    if input.is_plain:
        return tensors[input.column.name]
    lists = {name: _as_ragged(tensors[name]) for name in input.sources}
    values = lists[input.column.name]
    if input.tensor.kind == "list":
        return values.to_sparse()
    makers = {"dense": _dense, "coo": _positional, "ragged": _ragged}
    return makers[input.tensor.kind](input.tensor, values, lists)


def _as_ragged(x: Any) -> tf.RaggedTensor:
    if isinstance(x, tf.RaggedTensor):
        return x
    read = rows.read(x)
    return tf.RaggedTensor.from_row_splits(read.values, read.partition.splits, validate=False)


def _dense(tensor: Representation, lists: tf.RaggedTensor, _: Any) -> tf.Tensor:
    size, lengths = math.prod(tensor.shape), lists.row_lengths()
    wrong = tf.not_equal(lengths, size) & ((lengths > 0) | (tensor.default is None))
    check = _fail_if(wrong, tensor, f"needs {size} value(s) in each row")
    default = None if tensor.default is None else default_value(tensor.default, lists.dtype)
    dense = lists.to_tensor(default, shape=[None, size])
    return tf.reshape(after_check(check, dense), [lists.nrows(), *tensor.shape])


def default_value(text: str, dtype: tf.DType) -> bytes | int | float:
    if dtype == tf.string:
        return text.encode("latin-1")
    return float(text) if dtype.is_floating else int(text)


def _positional(
    tensor: Representation, lists: tf.RaggedTensor, others: Mapping[str, tf.RaggedTensor]
) -> tf.SparseTensor:
    axes = [Partition(splits=lists.row_splits).row_ids]
    for name, size in zip(tensor.indices, tensor.shape, strict=True):
        positions = others[name].values
        uneven = tf.not_equal(others[name].row_lengths(), lists.row_lengths())
        check = _fail_if(uneven, tensor, f"needs one index in `{name}` for each value")
        outside = (positions < 0) | ((positions >= size) & (size >= 0))
        check += _fail_if(outside, tensor, f"has an index in `{name}` outside its shape")
        axes.append(after_check(check, positions))
    shape = tf.stack([lists.nrows(), *tensor.shape])
    return tf.SparseTensor(tf.stack(axes, axis=1), lists.values, shape)


def _axes(tensor: Representation) -> tuple[list[int | str], list[int]]:
    """Its partitions that become row splits, and the last ones, which shape its values."""
    ragged, fixed = list(tensor.partitions), list[int]()
    while ragged and isinstance(size := ragged[-1], int):
        ragged, fixed = ragged[:-1], [size, *fixed]
    return ragged, fixed


def _ragged(
    tensor: Representation, lists: tf.RaggedTensor, others: Mapping[str, tf.RaggedTensor]
) -> tf.RaggedTensor:
    """Works from the inside out. `counts` is how many of `items` each of the column's lists has."""

    def innermost(x: tf.RaggedTensor) -> tf.RaggedTensor:
        return x if x.ragged_rank == 1 else innermost(x.values)

    def grouped(counts: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
        check = _fail_if(counts % size > 0, tensor, f"needs a multiple of {size} items in each row")
        return counts // size + check, check

    ragged, fixed = _axes(tensor)
    items, counts = lists.flat_values, innermost(lists).row_lengths()
    if fixed:
        counts, check = grouped(counts, math.prod(fixed))
        items = tf.reshape(after_check(check, items), [-1, *fixed])
    for axis in reversed(ragged):
        if isinstance(axis, int):
            counts, _ = grouped(counts, axis)
            lengths = tf.fill([tf.reduce_sum(counts)], tf.constant(axis, tf.int64))
        else:
            given = innermost(others[axis])
            wrong = tf.not_equal(tf.reduce_sum(tf.abs(given), axis=1), counts)
            wrong |= tf.not_equal(tf.reduce_sum(given, axis=1), counts)
            check = _fail_if(wrong, tensor, f"has lengths in `{axis}` that do not add up")
            lengths, counts = given.values + check, given.row_lengths()
        items = tf.RaggedTensor.from_row_lengths(items, lengths, validate=False)
    items = tf.RaggedTensor.from_row_lengths(items, counts, validate=False)
    outer = lists.nested_row_splits[:-1]
    whole = tf.RaggedTensor.from_nested_row_splits(items, outer, validate=False)
    return whole.with_row_splits_dtype(tf.int32 if tensor.int32_splits else tf.int64)


def _fail_if(bad: tf.Tensor, tensor: Representation, fault: str) -> tf.Tensor:
    message = tf.constant(f"the input `{tensor.name}` {fault}, by the schema.")
    return fail_if(bad, "{}", lambda first: [tf.fill(tf.shape(first), message)])

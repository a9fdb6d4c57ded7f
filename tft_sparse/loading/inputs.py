"""A request's tensors, checked and converted to those that the job gave `preprocessing_fn`."""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.loading.keys import example_keys
from tft_sparse.rows import rows
from tft_sparse.rows.checks import after_check, fail_if
from tft_sparse.schema.columns import Column
from tft_sparse.tables.values import fill_value


def conform(tensors: Mapping[str, Any], columns: Mapping[str, Column], check: Any = 0) -> dict:
    """Every result waits for every check, and for `check`, the result of an earlier one."""
    lists = {name: _as_lists(tensor, columns[name]) for name, tensor in tensors.items()}
    names = tf.constant([f"`{name}`" for name in lists])
    sizes = tf.stack([each.nrows() for each in lists.values()])
    check += fail_if(
        tf.not_equal(sizes, sizes[0]),
        "The input {} has {} rows, but {} has {}. Give every input the same rows.",
        lambda first: [tf.gather(x, at) for at in (first, first * 0) for x in (names, sizes)],
    )
    return {name: _as_input(each, columns[name], check) for name, each in lists.items()}


def parse(serialized: tf.Tensor, columns: Mapping[str, Column]) -> dict[str, tf.RaggedTensor]:
    """Raw `tf.Example`s as lists, whatever the columns' modes; `conform` checks those."""
    spec = {
        key: tf.io.RaggedFeature(tf.int64 if level else tf.as_dtype(column.feature.dtype), key)
        for column in columns.values()
        for level, key in enumerate(example_keys(column))
    }
    parsed = tf.io.parse_example(serialized, spec)
    return {
        name: _nest([parsed[key] for key in example_keys(column)], name)
        for name, column in columns.items()
    }


def _nest(parts: list[tf.RaggedTensor], name: str) -> tf.RaggedTensor:
    """TensorFlow's own parser lets one example's row lengths reach into the next one's values."""
    nested, *levels = (part.with_row_splits_dtype(tf.int64) for part in parts)
    for lengths in reversed(levels):
        wrong = tf.not_equal(tf.reduce_sum(lengths, axis=1), nested.row_lengths())
        check = _refuse_rows(wrong, name, "has row lengths that do not add up to its values.")
        inner = tf.RaggedTensor.from_row_lengths(nested.values, lengths.values + check)
        nested = lengths.with_values(inner)
    return nested


def _as_lists(x: Any, column: Column) -> tf.RaggedTensor:
    name, feature = column.name, column.feature
    if not isinstance(x, tf.SparseTensor | tf.RaggedTensor | tf.compat.v1.SparseTensorValue):
        x = _as_dense(x, name)
        rank = x.shape.rank
        if rank and column.shape and x.shape[1:].is_compatible_with(column.shape):
            x = tf.reshape(x, [-1, math.prod(column.shape)])
        elif rank and rank > 2:
            x = tf.RaggedTensor.from_tensor(x, ragged_rank=rank - 1)
    read = rows.read(x, name, nested=True)
    given, depth = 1 + len(read.inner_splits), max(feature.depth, 1)
    if given != depth:
        raise Error(
            f"The input {name!r} has rank {given + 1}, but the transform takes rank {depth + 1}."
        )
    splits = (read.partition.splits, *read.inner_splits)
    return tf.RaggedTensor.from_nested_row_splits(
        _cast(read.values, column), splits, validate=False
    )


def _as_dense(x: Any, name: str) -> tf.Tensor:
    if not hasattr(x, "dtype"):
        raise Error(
            f"The input {name!r} is a {type(x).__name__} among tensors. "
            "Pass tensors or NumPy arrays only, or a list of rows."
        )
    try:
        return tf.convert_to_tensor(x)
    except (ValueError, TypeError) as error:
        raise Error(f"The input {name!r} makes no tensor; pass a list of rows. {error}") from None


def _cast(values: tf.Tensor, column: Column) -> tf.Tensor:
    given, wanted = values.dtype, tf.as_dtype(column.feature.dtype)
    if given == wanted:
        return values
    whole = given.is_bool or (given.is_integer and given != tf.uint64)
    if wanted == tf.string or not (whole or (given.is_floating and wanted.is_floating)):
        raise Error(
            f"The input {column.name!r} holds {given.name} values, "
            f"but the transform was fitted on {wanted.name}."
        )
    narrowed = tf.cast(values, wanted)
    if given != tf.float64:
        return narrowed
    check = fail_if(
        tf.math.is_inf(narrowed) & tf.math.is_finite(values),
        "The input {} holds {}, which is too large for float32.",
        lambda first: [tf.fill(tf.shape(first), f"`{column.name}`"), tf.gather(values, first)],
    )
    return narrowed - tf.cast(check, wanted)


def _as_input(lists: tf.RaggedTensor, column: Column, check: tf.Tensor) -> Any:
    feature, lengths, values = column.feature, lists.row_lengths(), lists.values
    if not column.lists and (fill := fill_value(column)) is not None:
        ends = tf.where(lengths > 0, lists.row_limits(), 0)
        starts = tf.where(lengths > 0, lists.row_starts(), -1)
        source = tf.concat([tf.constant([fill.as_py()], values.dtype), values], axis=0)
        values = tf.gather(source, tf.ragged.range(starts + 1, ends + 1).values)
        lengths = tf.maximum(lengths, 1)
    if column.required:
        size = math.prod(column.shape)
        advice = "If it is the label, pass it to load_transform as `label`."
        check += _refuse_rows(lengths != size, column.name, f"needs {size} value(s). {advice}")
        return tf.reshape(after_check(check, values), [-1, *feature.shape])
    if not column.lists:
        check += _refuse_rows(
            lengths > 1, column.name, "has several values, but takes one at most."
        )
    lists = tf.RaggedTensor.from_row_lengths(values, lengths + check, validate=False)
    return lists.to_sparse() if feature.depth == 1 else lists


def _refuse_rows(bad: tf.Tensor, name: str, fault: str) -> tf.Tensor:
    return fail_if(
        bad,
        "In row {}, the input {} " + fault,
        lambda first: [first + 1, tf.fill(tf.shape(first), f"`{name}`")],
    )

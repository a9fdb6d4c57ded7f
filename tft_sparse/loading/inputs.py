"""A request's tensors, checked and converted to those that the job gave `preprocessing_fn`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.loading import dtypes, parallel
from tft_sparse.loading.features import count_rows
from tft_sparse.rows import rows
from tft_sparse.rows.checks import after_check, fail_if
from tft_sparse.schema.columns import Column
from tft_sparse.tables.values import fill_value


def conform(
    tensors: Mapping[str, Any],
    columns: Mapping[str, Column],
    check: Any = 0,
    *,
    empty_is_null: bool = False,
) -> dict[str, Any]:
    """Each column as a dense or ragged tensor of its fitted type, once `check` has passed.

    A tensor that is not among `columns` must have as many rows, and is returned as it is.
    `empty_is_null` is for a tf.Example, which cannot tell an empty list from an absent field.
    """
    lists = {
        name: _as_lists(tensor, columns[name])
        for name, tensor in tensors.items()
        if name in columns
    }
    ready = {name: rows.as_feature(x, name) for name, x in tensors.items() if name not in columns}
    names = tf.constant([f"`{name}`" for name in lists | ready])
    sizes = tf.stack([count_rows(each) for each in (lists | ready).values()])
    check += fail_if(
        tf.not_equal(sizes, sizes[0]),
        "The input {} has {} rows, but {} has {}. Give every input the same rows.",
        lambda first: [tf.gather(x, at) for at in (first, first * 0) for x in (names, sizes)],
    )
    lists = {
        name: tf.RaggedTensor.from_row_splits(
            x.values, after_check(check, x.row_splits), validate=False
        )
        for name, x in lists.items()
    }
    lists = parallel.check_records(lists, columns, empty_is_null)
    return ready | {name: _as_input(each, columns[name]) for name, each in lists.items()}


def fail_rows(bad: tf.Tensor, name: str, fault: str) -> tf.Tensor:
    return fail_if(
        bad,
        "In row {}, the input {} " + fault,
        lambda first: [first + 1, tf.fill(tf.shape(first), f"`{name}`")],
    )


def _as_lists(x: Any, column: Column) -> tf.RaggedTensor:
    name, feature = column.name, column.feature
    if not isinstance(x, tf.SparseTensor | tf.RaggedTensor | tf.compat.v1.SparseTensorValue):
        x = _as_dense(x, name)
        rank = x.shape.rank
        if rank and column.shape and x.shape[1:].is_compatible_with(column.shape):
            shape = tf.shape(x)
            x = tf.reshape(x, [shape[0], tf.reduce_prod(shape[1:])])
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
        dtypes.cast(read.values, column), splits, validate=False
    )


def _as_dense(x: Any, name: str) -> tf.Tensor:
    if not hasattr(x, "dtype"):
        raise Error(
            f"The input {name!r} is a {type(x).__name__} among tensors. "
            "Pass tensors or NumPy arrays only, or a list of rows."
        )
    if np.ma.is_masked(x):
        raise Error(
            f"The input {name!r} has masked values. Pass a ragged tensor, or a list of rows."
        )
    try:
        return tf.convert_to_tensor(x)
    except (ValueError, TypeError) as error:
        raise Error(f"The input {name!r} makes no tensor; pass a list of rows. {error}") from None


def _as_input(lists: tf.RaggedTensor, column: Column) -> Any:
    feature, lengths, values = column.feature, lists.row_lengths(), lists.values
    size = math.prod(column.shape)
    if column.fills_empty_rows and (fill := fill_value(column)) is not None:
        lengths, values = parallel.fill_empty(lengths, values, size, fill.as_py())
    if column.required:
        advice = "If it is the label, pass it to load_transform as `label`."
        check = fail_rows(lengths != size, column.name, f"needs {size} value(s). {advice}")
        return tf.reshape(after_check(check, values), [-1, *feature.shape])
    if not column.lists:
        lengths += fail_rows(lengths > 1, column.name, "has several values, but takes one at most.")
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)

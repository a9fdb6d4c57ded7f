"""A batch of output tensors as the flat lists that a tf.Example stores."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numba import types

from tft_sparse.errors import Error
from tft_sparse.records.specs import Spec
from tft_sparse.rows.arrow_tensors import from_vector, view
from tft_sparse.tables.leaves import list_array
from tft_sparse.upstream.compiled import Ints, compiled

Columns: TypeAlias = dict[str, dict[str, pa.LargeListArray]]
"""For each feature, a list per row under each of its stored keys; the values come first."""


def to_columns(tensors: Mapping[str, Any], specs: Mapping[str, Spec], nrows: int) -> Columns:
    columns = {}
    for name, spec in specs.items():
        lists = _stored_lists(name, tensors[name], spec)
        if (found := len(next(iter(lists.values()))[0]) - 1) != nrows:
            raise Error(
                f"output {name!r} has {found} rows for {nrows} input rows. Every row must stay, "
                "even an empty one: pass nrows to tf.RaggedTensor.from_value_rowids, and use "
                "tfs.boolean_mask to drop values."
            )
        columns[name] = {key: as_lists(name, *pair) for key, pair in lists.items()}
    return columns


def as_lists(name: str, splits: np.ndarray, values: pa.Array) -> pa.LargeListArray:
    if splits[-1] != len(values):
        raise Error(f"output {name!r} has {len(values)} values for {splits[-1]} indices.")
    return list_array(splits, values)


def _stored_lists(name: str, tensor: Any, spec: Spec) -> dict[str, tuple[np.ndarray, pa.Array]]:
    if isinstance(spec, tf.io.FixedLenFeature):
        splits = np.arange(tensor.shape[0] + 1) * int(np.prod(spec.shape))
        return {name: (splits, _flat(tensor))}
    if isinstance(spec, tf.io.RaggedFeature):
        return _ragged_lists(name, tensor, spec)
    indices, nrows = view(tensor.indices), view(tensor.dense_shape)[0]
    splits, in_order, has_gaps = _find_rows(indices.reshape(-1), indices.shape[1], nrows)
    if isinstance(spec, tf.io.VarLenFeature):
        if has_gaps or not in_order:
            raise Error(
                f"output {name!r} is not left-aligned: it has gaps or out-of-order entries, which "
                "writing would close, so the files would disagree with serving. If its values "
                "are a list, return tfs.left_align(x). If its positions mean something, return "
                "tfs.coo.annotate(x, shape). If it comes from tf.sparse.from_dense, which drops "
                "every 0, use tfs.pad or tfs.from_dense instead."
            )
        return {name: (splits, _flat(tensor.values))}
    if not in_order:
        raise Error(f"output {name!r} has its rows out of order. Return tf.sparse.reorder(x).")
    lists = {spec.value_key: (splits, _flat(tensor.values))}
    for key, size, positions in zip(spec.index_key, spec.size, indices.T[1:], strict=True):
        if len(positions) and (positions.min() < 0 or 0 <= size <= positions.max()):
            raise Error(f"output {name!r} has positions outside its shape {list(spec.size)}.")
        lists[key] = (splits, pa.array(np.ascontiguousarray(positions)))
    return lists


@compiled(Ints, types.int64, types.int64)
def _find_rows(indices: np.ndarray, rank: int, nrows: int) -> tuple[np.ndarray, bool, bool]:
    """A sparse tensor's row splits; whether its rows are in order; and whether any has a gap."""
    splits, count = np.empty(max(nrows, 0) + 1, np.int64), len(indices) // rank
    row, start, has_gaps = -1, 0, False
    for entry in range(count):
        own = indices[np.uint64(entry * rank)]
        if own < max(row, 0) or own >= nrows:
            return splits, False, has_gaps
        while row < own:
            row, start = row + 1, entry
            splits[row] = entry
        has_gaps |= indices[np.uint64(entry * rank + rank - 1)] != entry - start
    splits[row + 1 :] = count
    return splits, True, has_gaps


def _ragged_lists(
    name: str, tensor: tf.RaggedTensor, spec: tf.io.RaggedFeature
) -> dict[str, tuple[np.ndarray, pa.Array]]:
    nested_splits = [view(splits) for splits in tensor.nested_row_splits]
    sizes = [*(len(splits) - 1 for splits in nested_splits[1:]), tensor.flat_values.shape[0]]
    for splits, size in zip(nested_splits, sizes, strict=True):
        if splits[0] != 0 or splits[-1] != size or (np.diff(splits) < 0).any():
            raise Error(f"output {name!r} has row splits that do not match its values.")
    splits, lengths = nested_splits[0], {}
    for partition, inner in zip(spec.partitions, nested_splits[1:], strict=False):
        if isinstance(partition, tf.io.RaggedFeature.RowLengths):
            lengths[partition.key] = (splits, pa.array(np.diff(inner)))
        splits = inner[splits]
    splits = splits * int(np.prod(tensor.flat_values.shape[1:]))
    return {spec.value_key: (splits, _flat(tensor.flat_values)), **lengths}


def _flat(values: tf.Tensor) -> pa.Array:
    return from_vector(values if values.shape.rank == 1 else tf.reshape(values, [-1]))


def values_of(columns: Columns) -> dict[str, pa.LargeListArray]:
    return {name: next(iter(lists.values())) for name, lists in columns.items()}


def by_stored_key(columns: Columns) -> dict[str, pa.LargeListArray]:
    return {key: lists for feature in columns.values() for key, lists in feature.items()}

"""A batch of a table as the tensors that `preprocessing_fn` takes."""

import functools

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numba import types

from tft_sparse.records.specs import type_spec
from tft_sparse.rows.arrow_tensors import int_vector, row_splits, to_vector
from tft_sparse.transform import graphs
from tft_sparse.transform.representations import Columns, Input, make
from tft_sparse.upstream.compiled import Ints, compiled


class Layout:
    """Left-aligned rows in the forms that `rows.Partition` has, each made on first use."""

    def __init__(self, splits_as_bytes: bytes) -> None:
        self._splits = np.frombuffer(splits_as_bytes, np.int64)
        self._lengths = self._splits[1:] - self._splits[:-1]

    @functools.cached_property
    def indices(self) -> tf.Tensor:
        return tf.reshape(self._entries(2), [-1, 2])

    @functools.cached_property
    def row_ids(self) -> tf.Tensor:
        return self._entries(1)

    @functools.cached_property
    def lengths(self) -> tf.Tensor:
        return tf.constant(self._lengths)

    @functools.cached_property
    def dense_shape(self) -> tf.Tensor:
        return tf.constant(np.array([len(self._lengths), self._lengths.max(initial=0)]))

    def _entries(self, rank: int) -> tf.Tensor:
        entries = int_vector(rank * self._splits[-1])
        _fill_entries(self._splits, rank, entries)
        return to_vector(pa.array(entries))


@compiled(Ints, types.int64, types.int64[::1])
def _fill_entries(splits: np.ndarray, rank: int, entries: np.ndarray) -> None:
    """Each value's row and, with a rank of 2, its position there."""
    for row in range(len(splits) - 1):
        for at in range(splits[row], splits[row + 1]):
            entries[np.uint64(at * rank + rank - 1)] = at - splits[row]
            entries[np.uint64(at * rank)] = row


class Tensors:
    """Makes the tensors of one batch."""

    def __init__(self, batch: pa.RecordBatch, columns: Columns) -> None:
        self.batch, self._columns = batch, columns
        # Parallel lists share one layout, as do scalar columns with no NULL.
        self._layout = functools.cache(Layout)
        self._by_column: dict[str, Layout] = {}
        self._by_input: dict[str, list[tf.Tensor]] = {}

    def layout(self, column: str) -> Layout:
        if column not in self._by_column:
            self._by_column[column] = self._layout(row_splits(self.batch[column]).tobytes())
        return self._by_column[column]

    def of_input(self, input: Input) -> list[tf.Tensor]:
        """The tensors that make up an input of the function."""
        if (name := input.tensor.name) not in self._by_input:
            self._by_input[name] = self._parts(name) if input.is_plain else self._made(input)
        return self._by_input[name]

    def _made(self, input: Input) -> list[tf.Tensor]:
        specs = {name: type_spec(self._columns[name].feature) for name in input.sources}
        flat = [part for name in sorted(specs) for part in self._parts(name)]
        return graphs.flat(make(input, tf.nest.pack_sequence_as(specs, flat, True)))

    def _parts(self, name: str) -> list[tf.Tensor]:
        """The tensors that make up a column's `type_spec`, in `tf.nest.flatten`'s order."""
        feature, levels = self._columns[name].feature, [self.batch[name]]
        while pa.types.is_large_list(levels[-1].type):
            levels.append(levels[-1].flatten())
        values = to_vector(levels.pop())
        if feature.depth == 0:
            shape = [len(self.batch), *feature.shape]
            return [tf.reshape(values, shape) if feature.shape else values]
        if feature.depth > 1:
            return [values, *(tf.constant(row_splits(level)) for level in levels)]
        return [self.layout(name).indices, values, self.layout(name).dense_shape]

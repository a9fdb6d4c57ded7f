"""Tensors of a graph that can be made straight from an Arrow batch, so that their ops need not run.

A graph takes sparse tensors. It checks their indices, and works out from them the row lengths that
Arrow has at hand. And it makes an object of every string only to look it up in a table. On list
features, that is most of its time. The batch check runs the whole graph, and so checks all this.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tft_sparse.analyzers.vocabularies.string_counts import StringCounts
from tft_sparse.errors import Error
from tft_sparse.rows import partitions
from tft_sparse.rows.arrow_tensors import from_vector, int_vector, to_vector, view
from tft_sparse.transform import graphs, representations
from tft_sparse.transform.arrow_inputs import Tensors
from tft_sparse.transform.representations import Input

Maker = Callable[[Tensors], tf.Tensor]

_MOST_TOKENS = 4_000_000
"""A second copy of a larger table would take too much memory."""
_READING_OPS = ("LookupTableFindV2", "LookupTableSizeV2")


class Shortcuts:
    def __init__(
        self,
        function: Any,
        placeholders: Mapping[str, list[tf.Tensor]],
        columns: representations.Columns,
        *,
        derived: bool,
    ) -> None:
        """`function` is a concrete function, with these placeholders for its inputs.

        Unless `derived`, only those placeholders are made, and the whole graph runs.
        """
        self.graph, self.columns, self._placeholders = function.graph, columns, placeholders
        self._inputs = representations.inputs(columns)
        self.makers: dict[tf.Operation, Maker] = {}
        """For each op that need not run, what gives its first output."""
        self.forms: dict[tf.Operation, tuple[str, str]] = {}
        """For those that give a form of a column of lists: the column, and that form's name."""
        captured = function.captured_inputs
        inner = function.graph.inputs[len(function.graph.inputs) - len(captured) :]
        self._captured = {each.op: outer for each, outer in zip(inner, captured, strict=True)}
        self._tables: dict[tf.Operation, _Table | None] = {}
        self.makers |= {op: lambda _, outer=outer: outer for op, outer in self._captured.items()}
        for name, parts in placeholders.items():
            if (input := self._inputs.get(name)) and input.is_plain and input.tensor.kind == "list":
                self._add_lists(name, parts, derived)
            elif input:
                for place, part in enumerate(parts):
                    self.makers[part.op] = functools.partial(_part, input, place)

    def columns_behind(self, wanted: Iterable[tf.Tensor | tf.Operation]) -> list[str]:
        names = graphs.inputs_of(wanted, self._placeholders)
        if absent := [name for name in names if name not in self._inputs]:
            raise Error(f"The transform needs columns that are not being read: {absent[:20]}.")
        return list(dict.fromkeys(each for name in names for each in self._inputs[name].sources))

    def _add_lists(self, column: str, parts: list[tf.Tensor], derived: bool) -> None:
        indices, values, shape = parts
        forms = {indices.op: "indices", values.op: "values", shape.op: "dense_shape"}
        if derived:
            forms |= partitions.labelled_forms(indices, shape)
        if derived and values.dtype == tf.string:
            self._add_lookups(values, column, b"")
        for op, form in forms.items():
            self.forms[op] = column, form
            self.makers[op] = functools.partial(_form, column, form)

    def _add_lookups(self, tokens: tf.Tensor, column: str, prefix: bytes) -> None:
        """`tokens` are the column's values, each behind the prefix."""
        for op in tokens.consumers():
            if any(each.type not in _READING_OPS for each in op.control_inputs):
                continue
            if op.type == "Identity":
                self._add_lookups(op.outputs[0], column, prefix)
            elif op.type == "StringJoin" and len(op.inputs) == 2:
                if isinstance(start := self._scalar(op.inputs[0]), bytes):
                    start += op.get_attr("separator")
                    self._add_lookups(op.outputs[0], column, start + prefix)
            elif op.type == "LookupTableFindV2" and op.outputs[0].dtype == tf.int64:
                default = self._scalar(op.inputs[2])
                if default is not None and (table := self._table(op.inputs[0])):
                    self.makers[op] = functools.partial(table.find, column, prefix, default)

    def _scalar(self, tensor: tf.Tensor) -> Any:
        """As a Python value, if it is known before the graph runs."""
        known = self._captured.get(tensor.op, tensor)
        value = tf.get_static_value(known) if known.shape.rank == 0 else None
        return None if value is None else np.asarray(value, object).item()

    def _table(self, handle: tf.Tensor) -> "_Table | None":
        """Only a table that the graph does not change can be copied."""
        if handle.op not in self._tables:
            is_fixed = all(user.type in _READING_OPS for user in handle.consumers())
            outer = self._captured.get(handle.op) if is_fixed else None
            self._tables[handle.op] = None if outer is None else _Table.copy_of(outer)
        return self._tables[handle.op]


def _part(input: Input, place: int, tensors: Tensors) -> tf.Tensor:
    return tensors.of_input(input)[place]


def _form(column: str, form: str, tensors: Tensors) -> tf.Tensor:
    if form == "values":
        return to_vector(tensors.batch[column].flatten())
    return getattr(tensors.layout(column), form)


class _Table:
    """A lookup table from strings to int64, which takes Arrow's strings as they are."""

    def __init__(self, keys: pa.Array, values: np.ndarray) -> None:
        self._keys, self._values = StringCounts(len(keys)), values
        self._keys.add(keys)

    @classmethod
    def copy_of(cls, handle: tf.Tensor) -> "_Table | None":
        if (size := int(tf.raw_ops.LookupTableSizeV2(table_handle=handle))) > _MOST_TOKENS:
            return None
        keys, values = tf.raw_ops.LookupTableExportV2(
            table_handle=handle, Tkeys=tf.string, Tvalues=tf.int64
        )
        # A DenseHashTable exports its empty buckets too.
        is_plain = keys.shape == values.shape == [size]
        return cls(from_vector(keys), view(values)) if is_plain else None

    def find(self, column: str, prefix: bytes, default: int, tensors: Tensors) -> tf.Tensor:
        tokens = tensors.batch[column].flatten()
        if prefix:
            start, nothing = (pa.scalar(each, tokens.type) for each in (prefix, b""))
            tokens = pc.binary_join_element_wise(start, tokens, nothing)
        found = int_vector(len(tokens))
        self._keys.look_up(tokens, self._values, default, found)
        return to_vector(pa.array(found))

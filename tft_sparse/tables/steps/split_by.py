"""Steps that give each row its split: by --split-by, or by shares."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.schema.columns import Column
from tft_sparse.schema.features import value_type
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.leaves import ArrowLeaves
from tft_sparse.tables.steps import sql
from tft_sparse.tables.steps.step import SPLIT, Counts, Step, batch_of, without

SPLIT_COLUMN = Column((SPLIT,), "INT64", required=True)


class _Splitting(Step):
    def __init__(self, parent: Step, deciding: Sequence[str]) -> None:
        super().__init__(parent)
        self.columns = {**parent.columns, SPLIT: SPLIT_COLUMN}
        self._deciding = list(deciding)

    def needs(self, names: Sequence[str]) -> list[str]:
        return [*(name for name in names if name != SPLIT), *self._deciding]

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return super().schema(names).append(pa.field(SPLIT, pa.int64()))


class SplitBy(_Splitting):
    def __init__(self, parent: Step, expression: sql.Expression, splits: Sequence[str]) -> None:
        super().__init__(parent, expression.bind(parent))
        self._expression, self._splits = expression, list(splits)

    def apply(self, block: SourceRows, counts: Counts) -> Iterator[SourceRows]:
        rows = batch_of(block)
        named = self._expression(rows)
        places = pc.index_in(named, pa.array(self._splits, named.type)).cast(pa.int64())
        listed = ", ".join(self._splits)
        faults = {}
        for row in pc.indices_nonzero(places.is_null()).to_pylist():
            value = repr(named[row].as_py()) if named[row].is_valid else "NULL"
            faults[row] = (None, f"--split-by gives {value}, but the splits are {listed}")
        rest = without(block, faults)
        rows = batch_of(rest).append_column(SPLIT, places.drop_null())
        yield dataclasses.replace(rest, rows=rows)


class SplitByHash(_Splitting):
    """For shares by what the examples lack: a row before --next, or a key that is no feature."""

    def __init__(
        self, parent: Step, names: Sequence[str], places: Callable[[pa.RecordBatch], np.ndarray]
    ) -> None:
        """`places` hashes a batch of features."""
        super().__init__(parent, names)
        self._places = places

    def apply(self, block: SourceRows, counts: Counts) -> Iterator[SourceRows]:
        rows = batch_of(block)
        found = ArrowLeaves(rows)
        lists = {name: _hashable(found, self.columns[name]) for name in self._deciding}
        places = pa.array(self._places(pa.record_batch(lists)) if len(rows) else [], pa.int64())
        yield dataclasses.replace(block, rows=rows.append_column(SPLIT, places))


def _hashable(found: ArrowLeaves, column: Column) -> pa.Array:
    """Like the column's feature, but with its NULLs dropped, since these cannot be bad here."""
    leaf = found.at(column.path)
    values = leaf.values.drop_null()
    if pa.types.is_temporal(values.type):
        values = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    values = values.cast(value_type("float64" if column.dtype == "float32" else column.dtype))
    *outer, inner = leaf.offsets or [np.arange(len(found.rows) + 1)]
    present = np.concatenate([[0], np.cumsum(np.asarray(leaf.values.is_valid()))])
    for offsets in reversed([*outer, present[inner].astype(np.int64)]):
        values = pa.LargeListArray.from_arrays(offsets, values)
    return values

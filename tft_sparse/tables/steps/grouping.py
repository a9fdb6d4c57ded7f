"""--group-by and --order-by: one row for each key, with its events as parallel lists."""

import dataclasses
import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.arrow_compat import concat_batches
from tft_sparse.schema.columns import Column, Path, no_such_column
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.leaves import ArrowLeaves
from tft_sparse.tables.steps import sort_keys
from tft_sparse.tables.steps.options import StepOptions
from tft_sparse.tables.steps.sorting import Sort
from tft_sparse.tables.steps.step import Counts, Faults, Step, batch_of, empty_batch, without

MOST_EVENTS = 5_000_000
"""In one group. It becomes one row, which every later step must hold at once."""


class Group(Sort):
    name = "grouping"

    def __init__(
        self, parent: Step, options: StepOptions, has_order: bool, features: Collection[str]
    ) -> None:
        """`features` are the columns whose lists become tensors, which hold no NULL integer."""
        super().__init__(parent, has_order)
        self._keys = [_one_value(parent, name, "--group-by") for name in options.group_by or ()]
        self._order = [_one_value(parent, name, "--order-by") for name in options.order_by or ()]
        if not (has_order or self._order):
            raise Error("BigQuery gives rows in no fixed order, so --group-by needs --order-by.")
        # A schema.pbtxt declares even a scalar as a list, of exactly one value.
        self._singles = {
            column.path[:-1]: column
            for column in parent.columns.values()
            if column.required and column.path[1:] == (None,) and math.prod(column.shape) == 1
        }
        self.columns = {name: self._grouped_column(c) for name, c in parent.columns.items()}
        self._features = [n for n in features if parent.columns[n] not in self._keys]
        self._kept = None
        """How many of a group's latest events a later step can use, if not all."""
        if options.history and options.next != "all" and not options.events:
            self._kept = options.history + bool(options.next)

    def _grouped_column(self, column: Column) -> Column:
        if column in self._keys:
            return column
        if column.fills_empty_rows and column.lists and column.path[:1] not in self._singles:
            raise Error(f"--group-by cannot fill the empty lists of {column.name!r}.")
        require_plain(column, "--group-by")
        path = column.path[:1] if column.path[:1] in self._singles else column.path
        # The list goes around the outermost record that holds no key.
        end = next(end for end in range(1, len(path) + 1) if not self._holds_key(path[:end]))
        path = (*path[:end], None, *path[end:])
        return dataclasses.replace(column, path=path, required=False, shape=(), loose=False)

    def _holds_key(self, path: Path) -> bool:
        return any(key.path[: len(path)] == path for key in self._keys)

    def needs(self, names: Sequence[str]) -> list[str]:
        return [*names, *(column.name for column in (*self._keys, *self._order))]

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return self._grouped(empty_batch(super().schema(names)), np.zeros(1, np.int64)).schema

    def apply(self, block: SourceRows, counts: Counts) -> Iterator[SourceRows]:
        """Sets bad events aside while their file and row are known, so that a group survives."""
        rows = batch_of(block)
        faults = null_integers(rows, [self.parent.columns[name] for name in self._features])
        faults |= self._wrong_counts(rows)
        for column in (*self._order, *self._keys):
            flag = "--group-by" if column in self._keys else "--order-by"
            reason = (
                f"{flag} needs one value here, not NULL; give such rows one with "
                f"--fill {column.name}=VALUE, or leave them out with --where"
            )
            key = sort_keys.value_of(rows, column)
            missing = pc.indices_nonzero(key.is_null(nan_is_null=True)).to_pylist()
            faults |= dict.fromkeys(missing, (column.name, reason))
            if column in self._order and column.type == "STRING":
                sort_keys.refuse_misordered_text(key, column.name)
        counts.update(rejected=len(faults))
        yield without(block, faults)

    def _wrong_counts(self, rows: pa.RecordBatch) -> Faults:
        faults: Faults = {}
        for name in rows.schema.names:
            if column := self._singles.get((name,)):
                lengths = rows[name].value_lengths().fill_null(0).to_numpy()
                wrong = lengths != 1 if column.fill is None else lengths > 1
                for row in np.flatnonzero(wrong).tolist():
                    faults[row] = name, f"has {lengths[row]} values, where the schema says 1"
        return faults

    def keys(self, batch: pa.RecordBatch, positions: np.ndarray) -> list[pa.Array]:
        return [sort_keys.value_of(batch, column) for column in self._keys]

    def order(self, batch: pa.RecordBatch) -> list[pa.Array]:
        return [key for column in self._order for key in sort_keys.order_of(batch, column)]

    def arranged(
        self, batches: Iterator[pa.RecordBatch], counts: Counts
    ) -> Iterator[pa.RecordBatch]:
        unfinished: list[pa.RecordBatch] = []  # The latest key's events, which may go on.
        for batch in batches:
            earlier = unfinished[-1][-1:] if unfinished else batch[:1]
            last = int(self._starts(concat_batches([earlier, batch]))[-1])
            if last:
                yield self._finished([*unfinished, batch[: last - 1]], counts)
                unfinished = []
            unfinished.append(batch[max(last - 1, 0) :])
            if self._kept and sum(map(len, unfinished)) > self._kept:
                unfinished = [concat_batches(unfinished)[-self._kept :]]
            self._check_size(unfinished)
        if unfinished:
            yield self._finished(unfinished, counts)

    def _starts(self, events: pa.RecordBatch) -> np.ndarray:
        """Where each group starts among sorted events."""
        is_new = np.arange(len(events)) == 0
        for key in (sort_keys.value_of(events, column) for column in self._keys):
            is_new[1:] |= pc.not_equal(key[1:], key[:-1]).to_numpy(zero_copy_only=False)
        return np.flatnonzero(is_new)

    def _check_size(self, group: Sequence[pa.RecordBatch]) -> None:
        size = sum(events.nbytes for events in group)
        if sum(map(len, group)) > MOST_EVENTS or size > limits.MAX_ROW_BYTES:
            key = (
                f"{c.name} = {sort_keys.value_of(group[-1], c)[0].as_py()!r}" for c in self._keys
            )
            raise Error(
                f"The group with {' and '.join(key)} has more than {MOST_EVENTS:,} events or "
                f"{limits.MAX_ROW_BYTES >> 20} MB, which is the limit. Leave that key out with "
                "--where, or, unless every event is to be a label, keep its latest with --history."
            )

    def _finished(self, pieces: Sequence[pa.RecordBatch], counts: Counts) -> pa.RecordBatch:
        events = concat_batches(pieces)
        offsets = np.append(self._starts(events), len(events))
        counts.update(groups=len(offsets) - 1)
        return self._grouped(events, offsets)

    def _grouped(self, events: pa.RecordBatch, offsets: np.ndarray) -> pa.RecordBatch:
        def grouped(array: pa.Array, path: Path) -> pa.Array:
            if not self._holds_key(path):
                if path in self._singles:
                    array = sort_keys.value_of(events, self._singles[path])
                return pa.LargeListArray.from_arrays(offsets, array)
            if not isinstance(array, pa.StructArray):
                return array.take(offsets[:-1])
            names = [field.name for field in array.type]
            fields = zip(names, array.flatten(), strict=True)
            return pa.StructArray.from_arrays([grouped(a, (*path, n)) for n, a in fields], names)

        return pa.record_batch({n: grouped(events[n], (n,)) for n in events.schema.names})


def null_integers(rows: pa.RecordBatch, columns: Sequence[Column]) -> Faults:
    """The rows that would put a NULL in a list of integers, where no value can stand for one."""
    faults: Faults = {}
    unfilled = [column for column in columns if column.dtype == "int64" and column.fill is None]
    found = ArrowLeaves(rows)
    for column in unfilled:
        if column.name in found.sources:
            leaf = found.at(column.path)
            reason = (
                "this integer is NULL, which a list of events cannot hold; choose a value for it "
                f"with --fill {column.name}=VALUE"
            )
            leaf.blame(dict.fromkeys(pc.indices_nonzero(leaf.values.is_null()).to_pylist(), reason))
            faults |= dict.fromkeys(leaf.faults, (column.name, reason))
    return faults


def require_plain(column: Column, flag: str) -> None:
    if column.tensors is not None:
        raise Error(
            f"{flag} cannot change {column.name!r}, of which the schema makes a tensor of its own "
            "kind. Declare it there as a plain feature."
        )


def _one_value(step: Step, name: str, flag: str) -> Column:
    if name not in step.columns:
        raise no_such_column(name, list(step.columns), f"{flag}: the input")
    column = step.columns[name]
    if column.lists > column.loose:
        raise Error(f"{flag} needs one value in each row, but {name!r} is a list.")
    return column

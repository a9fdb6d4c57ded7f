"""--next, --events and --history: one event becomes the label, and earlier ones its history."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.columns import Column, Path, flat_name, no_such_column
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.leaves import ArrowLeaves
from tft_sparse.tables.steps.grouping import null_integers, require_plain
from tft_sparse.tables.steps.options import StepOptions
from tft_sparse.tables.steps.step import Counts, Faults, Step, batch_of, empty_batch, without

NEXT = "next"
EVENTS_LEFT = "events_left"


def event_columns(columns: dict[str, Column], options: StepOptions) -> dict[str, Column]:
    """The parallel lists. A list of records is cut whole, even if only one field is named."""
    if not options.events:
        keys = options.group_by or columns
        return {name: column for name, column in columns.items() if name not in keys}
    lists = set()
    for name in options.events:
        named = [c for c in columns.values() if f"{c.name}.".startswith(f"{name}.")]
        if not named:
            raise no_such_column(name, list(columns), "--events: the input")
        if scalar := next((c for c in named if not c.lists or c.shape[1:]), None):
            raise Error(f"--events names lists of events, but {scalar.name!r} is not one.")
        lists |= set(map(_outer_list, named))
    return {name: c for name, c in columns.items() if c.lists and _outer_list(c) in lists}


def _outer_list(column: Column) -> Path:
    return column.path[: column.path.index(None)]


class Cut(Step):
    def __init__(
        self, parent: Step, options: StepOptions, features: Collection[str], events_left: bool
    ) -> None:
        """`features` are the columns whose lists become tensors, which hold no NULL integer."""
        super().__init__(parent)
        self._next, self._history, self._events_left = options.next, options.history, events_left
        events = event_columns(parent.columns, options)
        if not events:
            raise Error("The input has no column besides the key, so there are no events to cut.")
        self._lists = {_outer_list(column): name for name, column in events.items()}
        self._holders = {path[:end] for path in self._lists for end in range(len(path) + 1)}
        """The paths of those lists, and of the records around them."""
        self._checked = [column for name, column in events.items() if name in features]
        # The lists that --group-by made are parallel, and their events have been checked.
        self._is_grouped = bool(options.group_by)
        if self._is_grouped:
            first = next((n for n in options.order_by or () if n in events), next(iter(events)))
            self._measured = [first]
        else:
            self._measured = list(self._lists.values())
        self.columns = dict(parent.columns)
        taken = {column.path[0] for column in parent.columns.values()}
        for name in [NEXT] * bool(self._next) + [EVENTS_LEFT] * events_left:
            if name in taken or any(each.startswith(f"{name}.") for each in parent.columns):
                raise Error(
                    f"--next makes the column {name!r}, but the input has one. "
                    "Leave it out with --columns, or rename it with --query."
                )
        for name, column in events.items():
            require_plain(column, "--events")
            self.columns[name] = column = dataclasses.replace(column, required=False, shape=())
            if self._next:
                outer = _outer_list(column)
                path = (NEXT, *outer, *column.path[len(outer) + 1 :])
                self.columns[flat_name(path)] = dataclasses.replace(column, path=path, loose=False)
        if events_left:
            self.columns[EVENTS_LEFT] = Column((EVENTS_LEFT,), "INT64")

    def needs(self, names: Sequence[str]) -> list[str]:
        own = (name.removeprefix(f"{NEXT}.") if self._next else name for name in names)
        return [*(name for name in own if name in self.parent.columns), *self._measured]

    def schema(self, names: Sequence[str]) -> pa.Schema:
        none = np.zeros(0, np.int64)
        return self._cut(empty_batch(super().schema(names)), none, none, none).schema

    def apply(self, block: SourceRows, counts: Counts) -> Iterator[SourceRows]:
        if not self._is_grouped:
            faults = null_integers(batch_of(block), self._checked) | self._unequal(batch_of(block))
            counts.update(rejected=len(faults))
            block = without(block, faults)
        batch = batch_of(block)
        lengths = self._lengths(ArrowLeaves(batch), self._measured[0])
        rows, ends = self._examples(lengths)
        if self._next:
            counts.update(examples=len(rows))
        bounds = self._bounds(batch, lengths, ends)
        unreadable = block.unreadable
        for start, stop in itertools.pairwise([0, *bounds, len(rows)]):
            some, labels = rows[start:stop], ends[start:stop]
            yield SourceRows(
                self._cut(batch, some, labels, lengths[some] - 1 - labels),
                block.file,
                lambda index, some=some: block.row_number(int(some[index])),  # type: ignore[misc]
                unreadable,
            )
            unreadable = ()

    def _bounds(self, batch: pa.RecordBatch, lengths: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Where to start each further batch of examples, which can far outweigh their rows."""
        event_bytes = sum(
            batch[name].nbytes for name in batch.schema.names if (name,) in self._holders
        )
        per_event = event_bytes / max(lengths.sum(), 1)
        per_row = (batch.nbytes - event_bytes) / max(len(batch), 1)
        sizes = per_row + per_event * (np.minimum(ends, self._history or ends) + 1)
        batches = np.cumsum(np.maximum(sizes / limits.BATCH_BYTES, 1 / limits.BATCH_ROWS))
        return np.flatnonzero(np.diff(batches // 1)) + 1

    def _lengths(self, found: ArrowLeaves, name: str) -> np.ndarray:
        path = _outer_list(self.parent.columns[name])
        return np.diff(found.at((*path, None)).offsets[0])

    def _unequal(self, batch: pa.RecordBatch) -> Faults:
        first, *others = self._measured
        lists = ArrowLeaves(batch)
        expected, faults = self._lengths(lists, first), {}
        for name in others:
            found = self._lengths(lists, name)
            for row in np.flatnonzero(found != expected).tolist():
                sizes = f"its length is {found[row]}, but that of {first!r} is {expected[row]}"
                faults[row] = (name, f"{sizes}; the lists of --events must be parallel")
        return faults

    def _examples(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each example's row, and how many of that row's events come before its label."""
        if self._next == "all":
            made = np.maximum(lengths - 1, 0)
            return np.repeat(np.arange(len(lengths)), made), _ranges(np.ones_like(made), made)
        rows = np.flatnonzero(lengths) if self._next else np.arange(len(lengths))
        return rows, lengths[rows] - bool(self._next)

    def _cut(
        self, batch: pa.RecordBatch, rows: np.ndarray, ends: np.ndarray, left: np.ndarray
    ) -> pa.RecordBatch:
        kept = np.minimum(ends, self._history or ends)
        offsets = np.concatenate([[0], np.cumsum(kept)])

        def cut(array: pa.Array, path: Path) -> tuple[pa.Array, pa.Array | None]:
            """The array's histories, and its labels if it holds events."""
            if path not in self._holders:
                return array.take(rows), None
            if path in self._lists:
                labels = array.offsets.to_numpy()[rows] + ends
                history = array.values.take(_ranges(labels - kept, kept))
                label = array.values.take(labels) if self._next else None
                return pa.LargeListArray.from_arrays(offsets, history), label
            fields = zip(array.type, array.flatten(), strict=True)
            both = {field.name: cut(child, (*path, field.name)) for field, child in fields}
            labelled = {name: label for name, (_, label) in both.items() if label is not None}
            histories = _record({name: history for name, (history, _) in both.items()})
            return histories, _record(labelled) if labelled else None

        histories, labels = cut(batch.to_struct_array(), ())
        examples = pa.RecordBatch.from_struct_array(histories)
        if self._next:
            examples = examples.append_column(NEXT, labels)
        if self._events_left:
            examples = examples.append_column(EVENTS_LEFT, pa.array(left))
        return examples


def _record(fields: dict[str, pa.Array]) -> pa.StructArray:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each pair, joined."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())

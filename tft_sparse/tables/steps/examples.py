"""The table that the steps make of another: they are chained here, and features made at the end."""

import copy
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tft_sparse.engines.passes import Engine
from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column
from tft_sparse.tables.batches import FeatureRows, RejectedRow, SourceRows
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.steps import sql
from tft_sparse.tables.steps.filtering import Filter
from tft_sparse.tables.steps.grouping import Group
from tft_sparse.tables.steps.next_events import EVENTS_LEFT, NEXT, Cut, event_columns
from tft_sparse.tables.steps.options import StepOptions
from tft_sparse.tables.steps.sorting import Shuffle, Sort
from tft_sparse.tables.steps.split_by import SPLIT_COLUMN, SplitBy, SplitByHash
from tft_sparse.tables.steps.step import SPLIT, Counts, Read, Step
from tft_sparse.tables.table import Table
from tft_sparse.tables.values import Rules


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Which steps to take, and all that they need besides the table."""

    options: StepOptions
    where: sql.Expression | None
    split_by: sql.Expression | None
    splits: Sequence[str]
    shares: Callable[[pa.RecordBatch], np.ndarray] | None
    """Gives splits by the hash of some features, if there are shares and no --split-key."""
    hidden: Collection[str]
    """The table's columns that only the steps may see."""
    rejected: Sequence[RejectedRow]
    """Those of a query's input."""

    def chain(self, table: Table, used: Collection[str]) -> Step:
        """The last step. A NULL integer in a list of a `used` column makes a bad row."""
        options, ordered = self.options, table.ordered
        step: Step = Read(table, self.rejected)
        if self.where or options.limit:
            step = Filter(step, self.where, options.limit)
        if options.group_by:
            step = Group(step, options, ordered, used)
        elif not ordered and (options.limit or options.shuffle):
            # Every pass must see the same first rows, and a seed needs an order to start from.
            step = Sort(step)
        if self.shares and any(key in self.hidden for key in options.group_by or ()):
            step = SplitByHash(step, options.group_by or (), self.shares)
        elif self.shares and options.next and not options.group_by:
            whole = [name for name in table.columns if name not in self.hidden]
            step = SplitByHash(step, whole, self.shares)
        if options.next or options.history:
            named = {name.lower() for name in self.split_by.mentions.names} if self.split_by else ()
            step = Cut(step, options, used, bool(options.next) and EVENTS_LEFT in named)
        if self.split_by:
            step = SplitBy(step, self.split_by, self.splits)
        return Shuffle(step, options.seed or 0) if options.shuffle else step


class Examples(Table):
    """Ready to be read once `only` and then `staged` have been called."""

    def __init__(
        self, table: Table, recipe: Recipe, options: ReadOptions, fitted: Sequence[Column] | None
    ) -> None:
        self._table, self._recipe, self._options = table, recipe, options
        self._last = recipe.chain(table, ())
        own = {SPLIT, EVENTS_LEFT} - table.columns.keys()
        hidden = {*recipe.hidden, *(f"{NEXT}.{name}" for name in recipe.hidden)}
        made = {name: column for name, column in self._last.columns.items() if name not in own}
        shown = list(fitted or (column for name, column in made.items() if name not in hidden))
        # Told of the hidden columns, a table keeps them out of the bad rows that it gives.
        found = [*shown, *(made[name] for name in recipe.hidden)]
        given = options.fill or {}
        fill = {c.name: given[n] for c in shown if (n := self._source_name(c.name)) in given}
        converting = ReadOptions(
            fill=fill, fill_int_lists=options.fill_int_lists, max_bad_rows=options.max_bad_rows
        )
        super().__init__(shown, converting, Rules(), found=found)
        self.gives_splits = SPLIT in self._last.columns
        steps = recipe.options
        keeps_rows = not (recipe.where or steps.limit or steps.group_by or steps.next)
        self.rows = table.rows if keeps_rows else None
        if not (recipe.where or recipe.split_by or steps.group_by or steps.events):
            self.doubt = table.doubt

    def describe(self) -> dict[str, Any]:
        return {**self._table.describe(), "features": super().describe()["features"]}

    def events(self) -> list[str]:
        """The features that are parallel lists of events."""
        made = {n: c for n, c in self._last.columns.items() if n in self._table.columns}
        return [name for name in event_columns(made, self._recipe.options) if name in self.columns]

    def only(self, names: Iterable[str]) -> Self:
        names = list(dict.fromkeys(names))
        for name in names:
            self._check_made(name)
        narrowed = super().only(names)
        sources = self._last.sources(self._made(names))
        table = self._table.only(sources)
        used = [n for n in names if n in table.columns and self.columns[n].fill is None]
        vars(narrowed).update(_table=table, _last=self._recipe.chain(table, used))
        return narrowed

    def _source_name(self, name: str) -> str:
        return name if name in self._table.columns else name.removeprefix(f"{NEXT}.")

    def _check_made(self, name: str) -> None:
        """Under --transform, the steps may differ from those of the fit."""
        allowed = tuple(f"{each}." for each in self._options.allow_absent or ())
        if name not in self._last.columns and not f"{name}.".startswith(allowed):
            raise Error(
                f"The transform reads {name!r}, which --next made at the fit. Pass --next again, "
                f"or, to transform whole histories with no label, --allow-absent {NEXT}."
            )

    def staged(self, engine: Engine, scratch: str) -> Self:
        """Runs the steps that rearrange all rows, so that each later pass reads their result."""

        def run(step: Step, names: list[str]) -> Step:
            if isinstance(step, Read):
                return step
            step = copy.copy(step)
            step.parent = run(step.parent, step.needs(names))
            if isinstance(step, Sort):
                return step.run(names, engine, scratch, self._options.max_bad_rows)
            return step

        ready = copy.copy(self)
        vars(ready).update(_last=run(self._last, self._made(self.checked)))
        return ready

    def with_splits(self) -> Self:
        """The same table with the column SPLIT as well."""
        wider = copy.copy(self)
        wider.columns = {**self.columns, SPLIT: SPLIT_COLUMN}
        return wider

    def _made(self, names: Iterable[str]) -> list[str]:
        """Those of these columns that the steps make. Any other is read as NULL."""
        return [name for name in names if name in self._last.columns]

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        return self._last.plan(self._made(column.name for column in self._needed(names)), workers)

    def read(
        self, part: Any, names: Sequence[str], counts: Counts | None = None
    ) -> Iterator[FeatureRows]:
        """`counts` gains the part's rows at each step."""
        return super().read((part, Counts() if counts is None else counts), names)

    def _blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[SourceRows]:
        piece, counts = part
        return self._last.read(piece, self._made(column.name for column in columns), counts)

    def check_unchanged(self) -> None:
        self._table.check_unchanged()

    def check_rows_read(self, count: int) -> None:
        if not self._recipe.options.limit:
            self._table.check_rows_read(count)

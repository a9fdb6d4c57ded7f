"""Opens an input together with the steps that its options ask for."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema.columns import select
from tft_sparse.tables.batches import RejectedRow
from tft_sparse.tables.opening import open_table
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.steps import query, sql
from tft_sparse.tables.steps.examples import Examples, Recipe
from tft_sparse.tables.steps.filtering import Filter
from tft_sparse.tables.steps.fitted import Fitted
from tft_sparse.tables.steps.next_events import EVENTS_LEFT, NEXT
from tft_sparse.tables.steps.options import StepOptions
from tft_sparse.tables.steps.step import Counts, Read
from tft_sparse.tables.table import Table

_OF_COLUMNS = ("columns", "fill", "fill_int_lists", "types", "allow_absent")
_GLIMPSE = 1000
"""Enough rows to tell a list from a single value."""


@dataclasses.dataclass
class Opener:
    """Opens one input. `cleanup` closes what it opened."""

    input: Any
    read: ReadOptions
    steps: StepOptions
    fitted: Fitted | None
    exclude: Callable[[str], bool] | None
    scratch: str
    cleanup: contextlib.ExitStack

    def open(
        self, splits: Sequence[str], shares: Callable[[pa.RecordBatch], np.ndarray] | None
    ) -> tuple[Table, dict[str, Any]]:
        """The examples, and the manifest's record of the steps. See `Recipe` for the arguments."""
        if self.fitted:
            self.steps = self.fitted.completed(self.steps)
        steps, read = self.steps, self.read
        record = {name: getattr(steps, name) for name in steps.given() if name != "split_by"}
        record |= {name: text for name in ("query", "where") if (text := getattr(read, name))}
        is_bigquery = isinstance(self.input, str) and self.input.startswith("bq://")
        where, rejected = None, []
        if is_bigquery:  # It runs its own SQL, and bills each run.
            from tft_sparse.tables.bigquery.table import each_query_once

            self.cleanup.enter_context(each_query_once())
        else:
            self.read = dataclasses.replace(read, where=None, query=None)
            if read.where is not None:
                where = sql.Expression(read.where, "--where", "BOOLEAN")
            if read.query is not None:
                rejected = self._query(read.query, record)
        if self.fitted and self.fitted.steps.get("group_by") and not steps.group_by:
            self.fitted.refuse_ungrouped(self._as_it_is(_GLIMPSE).columns)
        if not (steps.given() or where or rejected):
            return self._opened(self.read, self.fitted and self.fitted.description, None), record
        table, hidden = self._first_rows(where) if steps.limit else self._table(where, None)
        split_by = None
        if steps.split_by is not None:
            split_by = sql.Expression(steps.split_by, "--split-by", "VARCHAR", table.columns)
        recipe = Recipe(steps, where, split_by, splits, shares, hidden, rejected)
        fitted = select(self.fitted.columns, self.read.columns) if self.fitted else None
        examples = Examples(table, recipe, self.read, fitted)
        if steps.group_by or steps.events:
            record["events"] = examples.events()
        return examples, {k: list(v) if isinstance(v, tuple) else v for k, v in record.items()}

    def _query(self, text: str, record: dict[str, Any]) -> list[RejectedRow]:
        """Makes the result the input. Options that name columns mean the result's."""
        query.check_query(text)
        unset: dict[str, Any] = dict.fromkeys(_OF_COLUMNS)
        options = dataclasses.replace(self.read, **unset)
        earlier = self.fitted.steps if self.fitted and not options.schema else {}
        described = earlier.get("query_input") if earlier.get("query") == text else None
        table = self._opened(options, described, None)
        result = query.run_query(table, text, self.scratch, self.read)
        record |= {"query_input": table.describe(), "query_rows_read": result.rows_read}
        kept = {name: getattr(self.read, name) for name in (*_OF_COLUMNS, "max_bad_rows")}
        self.input, self.read, self.exclude = result.path, ReadOptions(**kept), None
        return result.rejected

    def _opened(self, options: ReadOptions, fitted: Any, survey_rows: int | None) -> Table:
        if self.steps.limit and survey_rows:
            # A bad row past the limit must not stop the job, so `Examples` alone counts them.
            options = dataclasses.replace(options, max_bad_rows=sys.maxsize)
        table = open_table(
            self.input, options, fitted=fitted, exclude=self.exclude, survey_rows=survey_rows
        )
        return self.cleanup.enter_context(table)

    def _as_it_is(self, survey_rows: int | None) -> Table:
        """With the input's own columns, and not the fitted ones."""
        options = dataclasses.replace(self.read, columns=None, fill=None, allow_absent=None)
        return self._opened(options, None, survey_rows)

    def _table(
        self, where: sql.Expression | None, survey_rows: int | None
    ) -> tuple[Table, frozenset[str]]:
        """The table with all columns that the steps read, and those that are to be no features."""
        mentioned = self._mentioned(where)
        if self.fitted:
            return self._fitted_table(self.fitted, mentioned, survey_rows)
        chosen = self.read.columns
        if not chosen or mentioned <= set(chosen):
            return self._opened(self.read, None, survey_rows), frozenset()
        table = self._opened(dataclasses.replace(self.read, columns=None), None, survey_rows)
        shown = {column.name for column in select(list(table.columns.values()), chosen)}
        return table, frozenset(table.columns.keys() - shown)

    def _fitted_table(
        self, fitted: Fitted, mentioned: set[str], survey_rows: int | None
    ) -> tuple[Table, frozenset[str]]:
        columns = {column.name: column for column in fitted.source_columns(self.steps)}
        absent = self.read.allow_absent
        if len(columns) < len(fitted.columns):  # The labels are no columns of this input.
            absent = [name for name in absent or () if name.partition(".")[0] != NEXT] or None
        hidden = {}
        if mentioned - columns.keys():
            loosely = {name.lower() for name in (*mentioned, self.steps.split_by or "")}
            for name, column in self._as_it_is(survey_rows).columns.items():
                if name not in columns and {name.lower(), str(column.path[0]).lower()} & loosely:
                    hidden[name] = column
        features = {name: column.describe() for name, column in (columns | hidden).items()}
        options = dataclasses.replace(self.read, columns=None, allow_absent=absent)
        described = {**fitted.description, "features": features}
        return self._opened(options, described, survey_rows), frozenset(hidden)

    def _mentioned(self, where: sql.Expression | None) -> set[str]:
        """The names that the steps use, of which some may be no columns."""
        steps = self.steps
        names = {*(steps.group_by or ()), *(steps.order_by or ())}
        if where:
            names |= where.mentions.names
        if steps.split_by is not None:
            try:
                names |= sql.Expression(steps.split_by, "--split-by", "VARCHAR").mentions.names
            except Error:  # A column's name need not be valid SQL.
                names.add(steps.split_by)
        return names - {NEXT, EVENTS_LEFT} if steps.next else names

    def _first_rows(self, where: sql.Expression | None) -> tuple[Table, frozenset[str]]:
        """Surveys only as far as the rows that pass are found."""
        surveyed = self.steps.limit or 0
        while True:
            table, hidden = self._table(where, surveyed)
            try:
                reach = _reach(table, where, self.steps.limit)
            except Error:  # The condition may name a column that only later rows have.
                return self._table(where, sys.maxsize)
            if reach <= surveyed:
                return table, hidden
            surveyed = reach


def _reach(table: Table, where: sql.Expression | None, limit: int | None) -> int:
    """How many rows are read until the limit is met."""
    if where is None:
        return 0
    step, counts = Filter(Read(table.only(())), where, limit), Counts()
    for part in step.plan((), 1):
        for _ in step.read(part, (), counts):
            pass
    return counts["read"]

"""A BigQuery table at one moment, as Arrow batches."""

import contextlib
import contextvars
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
from google.api_core import exceptions

from tft_sparse.errors import Error
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import Column
from tft_sparse.tables.batches import SourceRows, numbered_from
from tft_sparse.tables.bigquery import clients
from tft_sparse.tables.bigquery.sessions import Session, Source
from tft_sparse.tables.choices import declared_columns
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.table import Table, part_count
from tft_sparse.tables.values import Rules

_ADDRESS = re.compile(
    r"bq://(?P<project>(?:[\w.-]+\.[a-z]+:(?=[\w-]+(?:$|\.\w+\.)))?[\w-]+)"
    r"(?:[.:](?P<dataset>\w+)\.(?P<table>[\w -]+)(?P<partition>\$\w+)?)?"
)
_REFUSED = (exceptions.InvalidArgument, exceptions.FailedPrecondition)
_MOST_STREAMS = 1000


class _BigQueryTable(Table):
    """Each pass opens a session for its own columns, on a snapshot or on a query's result."""

    ordered = False

    def __init__(
        self,
        source: Source,
        opening: Session,
        options: ReadOptions,
        fitted: Mapping[str, Any] | None,
        result: Any = None,
    ) -> None:
        found, declared = columns_of(opening.schema), declared_columns(options, fitted)
        super().__init__(
            declared or found, options, Rules(base64=False), fitted=fitted, found=found
        )
        self._source, self._result, self._size = source, result, opening.estimated_bytes
        self._fields = {column.name: _field(opening.schema, column) for column in found}
        self._only_session = None
        if not (source.snapshot or result):
            # The streams of one session are the only other way to see the same rows twice.
            self._only_session = source.session(self._selected(list(self.columns.values())), 0)
        estimate = result.rows if result else opening.estimated_rows
        self.rows = None if source.where else estimate or None
        if doubles := self._undecided():
            first_part = self.plan([column.name for column in doubles], workers=1)[0]
            self._choose_doubles(self._blocks(first_part, doubles))

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        count = part_count(self._size, workers) if self._size else workers
        with clients.explained(self._source.address, self._source.billing_project):
            session = self._only_session or self._source.session(
                self._selected(self._needed(names)), min(count, _MOST_STREAMS)
            )
        streams = session.streams
        step = max(len(streams) // count, 1)
        return [tuple(streams[at : at + step]) for at in range(0, len(streams), step)] or [()]

    def check_rows_read(self, count: int) -> None:
        expected = self._result.rows if self._result and not self._source.where else None
        if expected not in (None, count):
            raise Error(
                f"The query on {self._source.address} gave {expected:,} rows, but {count:,} were "
                "read from its result. Run the job again."
            )

    def __exit__(self, *exception: object) -> None:
        if self._result:
            self._result.delete()

    def _selected(self, columns: Sequence[Column]) -> list[str]:
        """The fields to fetch, and pay for."""
        needed = {self._fields[column.name] for column in columns if column.name in self._fields}
        # A column that the table lacks still takes its lengths from the rest of its record.
        records = {column.path[0] for column in columns if column.name not in self._fields}
        present = dict.fromkeys(self._fields.values())
        fields = [each for each in present if each in needed or each.partition(".")[0] in records]
        return fields or list(present)[:1]

    def _blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[SourceRows]:
        address = self._source.address
        for stream in part:
            with clients.explained(address, self._source.billing_project):
                for offset, batch in stream.batches():
                    yield SourceRows(
                        batch, f"{address} (stream {stream.number})", numbered_from(offset + 1)
                    )


def _field(schema: pa.Schema, column: Column) -> str:
    """The column's name in a request. Only a RECORD has fields to select; a RANGE comes whole."""
    names, fields = [], schema
    for name in filter(None, column.path):
        if not isinstance(fields, pa.Schema | pa.StructType) or fields.get_field_index(name) < 0:
            break
        names.append(name)
        fields = (field := fields.field(name)).type
        if b"ARROW:extension:name" in (field.metadata or ()):
            break
        while pa.types.is_list(fields) or pa.types.is_large_list(fields):
            fields = fields.value_type
    return ".".join(names)


def open_bigquery(address: str, options: ReadOptions, fitted: Mapping[str, Any] | None) -> Table:
    options.refuse_others(("where", "query", "billing_project", "temp_dataset"), "BigQuery")
    match = _ADDRESS.fullmatch(address)
    if not match or bool(match["table"]) == bool(options.query):
        raise Error(
            f"Cannot read {address}. INPUT is bq://PROJECT.DATASET.TABLE, or else bq://PROJECT "
            "together with --query."
        )
    if match["partition"]:
        raise Error(
            f"The Storage Read API cannot read the partition {match['partition']} by name. Name "
            "the table, and pass --where with a filter on its partitioning column."
        )
    declared_columns(options, fitted)  # A bad schema file is refused before a query is paid for.
    fields = list(dict.fromkeys(name.partition(".")[0] for name in options.columns or ()))
    project = options.billing_project or match["project"]
    source = Source(address, project, match.group("project", "dataset", "table"), options.where)
    with clients.explained(address, project):
        if options.query:
            return _open_query(options.query, source, fields, options, fitted)
        try:
            opening = source.session(fields, 1)
        except _REFUSED:
            if not (clients.can_query() and _queries().needs_query(source.table, project)):
                raise
            unfiltered = dataclasses.replace(source, where=None)
            return _open_query(_select(source, fields), unfiltered, fields, options, fitted)
        if snapshot := opening.start():
            # With row-level policies, a table refuses snapshots to all but its administrators.
            with contextlib.suppress(*_REFUSED, exceptions.Forbidden):
                pinned = dataclasses.replace(source, snapshot=snapshot)
                source, opening = pinned, pinned.session(fields, 1)
        return _BigQueryTable(source, opening, options, fitted)


_results: contextvars.ContextVar[dict[str, Any]] = contextvars.ContextVar("results")


@contextlib.contextmanager
def each_query_once() -> Iterator[None]:
    """Tables that are opened in this block share a query's result, and must be closed together."""
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def _open_query(
    sql: str,
    source: Source,
    fields: Sequence[str],
    options: ReadOptions,
    fitted: Mapping[str, Any] | None,
) -> Table:
    if options.workers_use_own_account and not options.temp_dataset:
        raise Error(
            f"{source.address} needs a query, whose result the workers' account could not read. "
            "Pass --temp-dataset DATASET, naming a data set that it can read."
        )
    results = _results.get({})
    if sql not in results:
        results[sql] = _queries().run(sql, source.billing_project, options.temp_dataset)
    result = results[sql]
    try:
        source = dataclasses.replace(source, table=result.table)
        return _BigQueryTable(source, source.session(fields, 1), options, fitted, result)
    except BaseException:
        result.delete()
        raise


def _queries() -> Any:
    """Imported late, as a plain table can do without the REST client's long import."""
    from tft_sparse.tables.bigquery import queries

    return queries


def _select(view: Source, fields: Sequence[str]) -> str:
    def quoted(name: str) -> str:
        return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"

    sql = f"SELECT {', '.join(map(quoted, fields)) or '*'} FROM {quoted('.'.join(view.table))}"
    return f"{sql} WHERE {view.where}" if view.where else sql

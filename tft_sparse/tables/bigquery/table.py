"""A BigQuery table at one moment, as Arrow batches."""

import contextlib
import dataclasses
import datetime
import random
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
from google.api_core import exceptions, retry
from google.cloud.bigquery_storage_v1 import types

from tft_sparse.errors import Error
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import Column
from tft_sparse.tables.bigquery import clients
from tft_sparse.tables.conversion import SourceRows
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.table import Table, check_present, declared_columns, part_count
from tft_sparse.tables.values import Rules

_ADDRESS = re.compile(
    r"bq://(?P<project>(?:[\w.-]+\.[a-z]+:(?=[\w-]+(?:$|\.\w+\.)))?[\w-]+)"
    r"(?:[.:](?P<dataset>\w+)\.(?P<table>[\w $-]+))?"
)
_RETRYABLE = (
    exceptions.ServiceUnavailable,
    exceptions.Unknown,
    exceptions.InternalServerError,
    exceptions.DeadlineExceeded,
    exceptions.ResourceExhausted,
    exceptions.Aborted,
)
_PAUSES = (0.1, 0.5, 1, 2, 4, 8, 15, 30)
"""Seconds before each further attempt at a stream. Receiving rows starts the count afresh."""
_SESSION_SECONDS = 6 * 3600


@dataclasses.dataclass(frozen=True)
class _Source:
    """What each pass opens a read session on."""

    address: str
    project: str
    table: tuple[str, ...]
    where: str | None
    snapshot: datetime.datetime | None

    def session(self, fields: Sequence[str], streams: int) -> Any:
        session = types.ReadSession(
            table="projects/{}/datasets/{}/tables/{}".format(*self.table),
            data_format=types.DataFormat.ARROW,
            read_options={"selected_fields": fields, "row_restriction": self.where or ""},
            table_modifiers={"snapshot_time": self.snapshot} if self.snapshot else None,
        )
        patience = retry.Retry(retry.if_exception_type(*_RETRYABLE), 0.1, timeout=sum(_PAUSES))
        with clients.storage_client() as client:
            return client.create_read_session(
                parent=f"projects/{self.project}",
                read_session=session,
                max_stream_count=streams,
                retry=patience,
            )


@dataclasses.dataclass(frozen=True)
class _Stream:
    name: str
    number: int
    schema: bytes


class _BigQueryTable(Table):
    def __init__(
        self, source: _Source, session: Any, options: ReadOptions, declared: list[Column] | None
    ) -> None:
        found = columns_of(_schema(session.arrow_schema.serialized_schema))
        if declared is not None:
            check_present(declared, found, options, source.address)
        super().__init__(declared or found, options, Rules())
        self._source = source
        self._fields = {column.name: str(column.path[0]) for column in found}
        self._size = session.estimated_total_bytes_scanned
        self.rows = None if source.where else session.estimated_row_count or None
        self.result: Any = None

    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        # A column that the table lacks still takes its lengths from the rest of its record.
        present = dict.fromkeys(self._fields.values())
        needed = {self._fields.get(c.name, c.path[0]) for c in self._needed(names)}
        fields = [field for field in present if field in needed] or list(present)[:1]
        streams = part_count(self._size, workers) if self._size else workers
        with clients.explained(self._source.address, self._source.project):
            session = self._source.session(fields, min(streams, 1000))
        schema = session.arrow_schema.serialized_schema
        parts = [(_Stream(s.name, number, schema),) for number, s in enumerate(session.streams, 1)]
        return parts or [()]

    def __exit__(self, *exception: object) -> None:
        if self.result:
            self.result.delete()

    def _blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[SourceRows]:
        address = self._source.address
        for stream in part:
            with clients.explained(address, self._source.project):
                for offset, batch in _batches(stream):
                    yield SourceRows(
                        batch, f"{address} (stream {stream.number})", (offset + 1).__add__
                    )


def _schema(serialized: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(serialized))


def _batches(stream: _Stream) -> Iterator[tuple[int, pa.RecordBatch]]:
    """A stream's batches with their offsets, resuming after the last row received."""
    schema, offset, failures = _schema(stream.schema), 0, 0
    with clients.storage_client() as client:
        while True:
            try:
                for response in client.read_rows(
                    read_stream=stream.name, offset=offset, retry=None, timeout=_SESSION_SECONDS
                ):
                    if message := response.arrow_record_batch.serialized_record_batch:
                        batch = pa.ipc.read_record_batch(pa.py_buffer(message), schema)
                        yield offset, batch
                        offset += len(batch)
                        failures = 0 if len(batch) else failures
                return
            except _RETRYABLE:
                if failures == len(_PAUSES):
                    raise
                time.sleep(_PAUSES[failures] * random.uniform(0.5, 1))
                failures += 1


def open_bigquery(address: str, options: ReadOptions, fitted: Mapping[str, Any] | None) -> Table:
    options.refuse_others(("where", "query", "billing_project", "temp_dataset"), "BigQuery")
    match = _ADDRESS.fullmatch(address)
    if not match or bool(match["table"]) == bool(options.query):
        raise Error(
            f"Cannot read {address}. INPUT is bq://PROJECT.DATASET.TABLE, or else bq://PROJECT "
            "together with --query."
        )
    declared = declared_columns(options, fitted)
    wanted = options.columns or ()
    fields = list(dict.fromkeys(name.partition(".")[0] for name in wanted))
    project = options.billing_project or match["project"]
    now = datetime.datetime.now(datetime.UTC)
    source = _Source(address, project, match.groups(), options.where, now)
    with clients.explained(address, project), contextlib.ExitStack() as on_failure:
        if not options.query:
            try:
                return _BigQueryTable(source, source.session(fields, 1), options, declared)
            except (exceptions.InvalidArgument, exceptions.FailedPrecondition):
                if not (clients.can_query() and _queries().needs_query(source.table, project)):
                    raise
        sql = options.query or _select(source, fields)
        result = _queries().run(sql, project, options.temp_dataset)
        on_failure.callback(result.delete)
        where = options.where if options.query else None
        source = _Source(address, project, result.table, where, snapshot=None)
        table = _BigQueryTable(source, source.session(fields, 1), options, declared)
        table.result = result
        on_failure.pop_all()
        return table


def _queries() -> Any:
    """Imported late, as a plain table can do without the REST client's long import."""
    from tft_sparse.tables.bigquery import queries

    return queries


def _select(view: _Source, fields: Sequence[str]) -> str:
    def quoted(name: str) -> str:
        return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"

    sql = f"SELECT {', '.join(map(quoted, fields)) or '*'} FROM {quoted('.'.join(view.table))}"
    return f"{sql} WHERE {view.where}" if view.where else sql

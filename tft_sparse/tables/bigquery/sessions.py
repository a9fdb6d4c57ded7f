"""Read sessions of the Storage Read API, and their streams of Arrow batches."""

import dataclasses
import datetime
import logging
import random
import time
from collections.abc import Iterator, Sequence

import pyarrow as pa
from google.api_core import exceptions
from google.cloud.bigquery_storage_v1 import types
from google.rpc import error_details_pb2

from tft_sparse.tables.bigquery import clients

_RETRYABLE = (
    exceptions.ServiceUnavailable,
    exceptions.Unknown,
    exceptions.InternalServerError,
    exceptions.DeadlineExceeded,
    exceptions.ResourceExhausted,
    exceptions.Aborted,
)
_PAUSES = (0.1, 0.5, 1, 2, 4, 8, 15, 30)
"""Seconds before each further attempt at a request."""
_LIFETIME = datetime.timedelta(hours=6)
_LARGEST_CLOCK_ERROR = datetime.timedelta(hours=1)


@dataclasses.dataclass(frozen=True)
class Stream:
    name: str
    number: int
    schema: pa.Schema

    def batches(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each with its offset. A broken stream resumes after the last row received."""
        offset, patience = 0, _Patience()
        with clients.storage_client() as client:
            while True:
                try:
                    for response in client.read_rows(
                        read_stream=self.name,
                        offset=offset,
                        retry=None,
                        timeout=_LIFETIME.total_seconds(),
                    ):
                        if message := response.arrow_record_batch.serialized_record_batch:
                            batch = pa.ipc.read_record_batch(pa.py_buffer(message), self.schema)
                            yield offset, batch
                            offset += len(batch)
                            patience = _Patience() if len(batch) else patience
                    return
                except _RETRYABLE as error:
                    patience.wait_or_raise(error)


@dataclasses.dataclass(frozen=True)
class Session:
    """The rows of one moment. Its streams can be read again and again until it expires."""

    schema: pa.Schema
    streams: list[Stream]
    estimated_bytes: int
    estimated_rows: int
    expires: datetime.datetime | None

    def start(self) -> datetime.datetime | None:
        """When the session began by the server's clock, if that can be told."""
        if self.expires is None:
            return None
        start = self.expires - _LIFETIME
        # Only a check that sessions still last six hours; this machine's clock is not used.
        if abs(start - datetime.datetime.now(datetime.UTC)) > _LARGEST_CLOCK_ERROR:
            return None
        if start.microsecond:
            return start
        # A time that was cut to whole seconds could lie before the table's last load.
        time.sleep(1)
        return start + datetime.timedelta(seconds=1)


@dataclasses.dataclass(frozen=True)
class Source:
    """What sessions are opened on."""

    address: str
    billing_project: str
    table: tuple[str, ...]
    where: str | None
    snapshot: datetime.datetime | None = None

    def session(self, fields: Sequence[str], streams: int) -> Session:
        """Opening one costs nothing. With 0 `streams`, the server chooses how many."""
        request = types.CreateReadSessionRequest(
            parent=f"projects/{self.billing_project}",
            read_session=types.ReadSession(
                table="projects/{}/datasets/{}/tables/{}".format(*self.table),
                data_format=types.DataFormat.ARROW,
                read_options={"selected_fields": fields, "row_restriction": self.where or ""},
                table_modifiers={"snapshot_time": self.snapshot} if self.snapshot else None,
            ),
            max_stream_count=streams,
            preferred_min_stream_count=streams,
        )
        found, patience = None, _Patience()
        with clients.storage_client() as client:
            while found is None:
                try:
                    found = client.create_read_session(request, retry=None)
                except _RETRYABLE as error:
                    patience.wait_or_raise(error)
        schema = pa.ipc.read_schema(pa.py_buffer(found.arrow_schema.serialized_schema))
        return Session(
            schema,
            [Stream(each.name, number, schema) for number, each in enumerate(found.streams, 1)],
            found.estimated_total_bytes_scanned,
            found.estimated_row_count,
            found.expire_time,
        )


class _Patience:
    """Decides whether a failed request gets another attempt, and waits for it."""

    def __init__(self) -> None:
        self._pauses = iter(_PAUSES)
        self._deadline = time.monotonic() + _LIFETIME.total_seconds()

    def wait_or_raise(self, error: exceptions.GoogleAPICallError) -> None:
        advice = [each for each in error.details if isinstance(each, error_details_pb2.RetryInfo)]
        if advice and time.monotonic() < self._deadline:
            # With too many streams open, the server says when to come back. That is no failure.
            seconds = max(advice[0].retry_delay.ToTimedelta().total_seconds(), _PAUSES[0])
            logging.getLogger(__name__).info("BigQuery is busy; waiting %.1f s", seconds)
            time.sleep(seconds)
        elif (pause := next(self._pauses, None)) is not None:
            time.sleep(pause * random.uniform(0.5, 1))
        else:
            raise error

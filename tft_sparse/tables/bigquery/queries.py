"""Runs a query once, into a table that expires."""

import contextlib
import dataclasses
import datetime
import logging
import signal
import threading
import uuid
from collections.abc import Iterator

from google.api_core import exceptions
from google.cloud import bigquery

from tft_sparse.errors import Error
from tft_sparse.tables.bigquery import clients

_LIFETIME = datetime.timedelta(days=2)
_BRIEF_RETRY = bigquery.DEFAULT_RETRY.with_timeout(30)


@dataclasses.dataclass(frozen=True)
class QueryResult:
    """A query's rows, in a table of their own."""

    project: str
    table: tuple[str, str, str]
    owns_dataset: bool
    rows: int | None = None

    def delete(self) -> None:
        dataset = bigquery.DatasetReference(*self.table[:2])
        try:
            with contextlib.closing(clients.rest_client(self.project)) as client:
                if self.owns_dataset:
                    client.delete_dataset(dataset, True, _BRIEF_RETRY, not_found_ok=True)
                else:
                    client.delete_table(
                        dataset.table(self.table[2]), _BRIEF_RETRY, not_found_ok=True
                    )
        except exceptions.GoogleAPIError as error:  # No reason to fail a job that is done.
            name = ".".join(self.table)
            logging.getLogger(__name__).warning("%s is left to expire: %s", name, error)


def needs_query(table: tuple[str, ...], project: str) -> bool:
    """Whether this is a view or another thing that the Storage Read API cannot read."""
    with contextlib.closing(clients.rest_client(project)) as client:
        found = client.get_table(bigquery.DatasetReference(*table[:2]).table(table[2]))
    return found.table_type in ("VIEW", "MATERIALIZED_VIEW", "EXTERNAL")


def run(sql: str, project: str, dataset_name: str | None) -> QueryResult:
    """Whatever stops the wait for the query also cancels it, as it would otherwise be billed."""
    with _unwinding_on_sigterm(), contextlib.closing(clients.rest_client(project)) as client:
        trial = client.query(sql, bigquery.QueryJobConfig(dry_run=True, use_query_cache=False))
        if trial.statement_type != "SELECT":
            raise Error(f"--query must be one SELECT statement, not {trial.statement_type}.")
        name = f"tft_sparse_{uuid.uuid4().hex}"
        try:
            dataset = bigquery.DatasetReference.from_string(dataset_name or name, project)
        except ValueError:
            raise Error(
                f"--temp-dataset takes DATASET or PROJECT.DATASET: {dataset_name}"
            ) from None
        result = QueryResult(project, (dataset.project, dataset.dataset_id, name), not dataset_name)
        try:
            if result.owns_dataset:
                created = bigquery.Dataset(dataset)
                created.location = trial.location
                if user := trial.user_email:  # By default all the project's viewers get access.
                    kind = "iamMember" if "://" in user else "userByEmail"
                    created.access_entries = [bigquery.AccessEntry("OWNER", kind, user)]
                client.create_dataset(created, exists_ok=True)
            # The table is made first so that it expires even if this process is killed.
            table = bigquery.Table(dataset.table(name), trial.schema)
            table.expires = datetime.datetime.now(datetime.UTC) + _LIFETIME
            client.create_table(table, exists_ok=True)
            config = bigquery.QueryJobConfig(destination=table, write_disposition="WRITE_EMPTY")
            # The job is named here, so that it can be cancelled before its first answer comes.
            job = client.query(sql, config, job_id=name, location=trial.location, job_retry=None)
            return dataclasses.replace(result, rows=job.result(max_results=0).total_rows)
        except BaseException:
            with contextlib.suppress(exceptions.GoogleAPIError):  # It may not have begun.
                client.cancel_job(name, location=trial.location, retry=_BRIEF_RETRY)
            result.delete()
            raise


class _Terminated(BaseException):
    pass


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Where SIGTERM would end the process on the spot, it does so after the block's clean-up."""

    def unwind(*_: object) -> None:
        raise _Terminated

    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, unwind)
    try:
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except _Terminated:
        signal.raise_signal(signal.SIGTERM)
        raise

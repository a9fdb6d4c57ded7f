"""Runs a query once, into a table that expires."""

import contextlib
import dataclasses
import datetime
import logging
import uuid

from google.api_core import exceptions
from google.cloud import bigquery

from tft_sparse.errors import Error
from tft_sparse.tables.bigquery import clients

_LIFETIME = datetime.timedelta(days=2)


@dataclasses.dataclass(frozen=True)
class QueryResult:
    """A query's rows, in a table of their own."""

    project: str
    table: tuple[str, str, str]
    owns_dataset: bool

    def delete(self) -> None:
        dataset = bigquery.DatasetReference(*self.table[:2])
        try:
            with contextlib.closing(clients.rest_client(self.project)) as client:
                retry = bigquery.DEFAULT_RETRY.with_timeout(30)
                if self.owns_dataset:
                    client.delete_dataset(dataset, True, retry, not_found_ok=True)
                else:
                    client.delete_table(dataset.table(self.table[2]), retry, not_found_ok=True)
        except exceptions.GoogleAPIError as error:  # No reason to fail a job that is done.
            name = ".".join(self.table)
            logging.getLogger(__name__).warning("%s is left to expire: %s", name, error)


def needs_query(table: tuple[str, str, str], project: str) -> bool:
    """Whether this is a view or another thing that the Storage Read API cannot read."""
    with contextlib.closing(clients.rest_client(project)) as client:
        found = client.get_table(bigquery.DatasetReference(*table[:2]).table(table[2]))
    return found.table_type in ("VIEW", "MATERIALIZED_VIEW", "EXTERNAL")


def run(sql: str, project: str, dataset_name: str | None) -> QueryResult:
    with contextlib.closing(clients.rest_client(project)) as client:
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
        job = None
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
            job = client.query(sql, config, location=trial.location)
            job.result(max_results=0)
        except BaseException as error:
            if job is not None and isinstance(error, KeyboardInterrupt):
                job.cancel()
            result.delete()
            raise
    return result

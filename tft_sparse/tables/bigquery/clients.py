"""Connections to BigQuery, and its errors in a user's terms."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import grpc
from google.api_core import exceptions
from google.auth import credentials, exceptions as auth_exceptions
from google.cloud.bigquery_storage_v1.services import big_query_read

from tft_sparse.errors import Error

STORAGE_EMULATOR = "BIGQUERY_STORAGE_EMULATOR_HOST"
REST_EMULATOR = "BIGQUERY_EMULATOR_HOST"


def storage_client() -> Any:
    """The generated client: the hand-written one above it resumes after only some errors."""
    if not (address := os.environ.get(STORAGE_EMULATOR)):
        return big_query_read.BigQueryReadClient()
    settings = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    channel = grpc.insecure_channel(address.removeprefix("http://"), settings)
    transport = big_query_read.transports.BigQueryReadGrpcTransport(channel=channel)
    return big_query_read.BigQueryReadClient(transport=transport)


def can_query() -> bool:
    """False where a query would go to Google while the rows come from an emulator."""
    return bool(os.environ.get(REST_EMULATOR) or not os.environ.get(STORAGE_EMULATOR))


def rest_client(project: str) -> Any:
    from google.cloud import bigquery

    if not can_query():
        raise Error(f"{STORAGE_EMULATOR} is set, so a query needs {REST_EMULATOR} as well.")
    if not (address := os.environ.get(REST_EMULATOR)):
        return bigquery.Client(project)
    endpoint = {"api_endpoint": address if "://" in address else f"http://{address}"}
    return bigquery.Client(project, credentials.AnonymousCredentials(), client_options=endpoint)


@contextlib.contextmanager
def explained(source: str, project: str) -> Iterator[None]:
    """Turns the clients' errors into `Error`s. `project` is the one that pays."""
    login = (
        "Run `gcloud auth application-default login`, "
        "or set GOOGLE_APPLICATION_CREDENTIALS to a credentials file."
    )
    try:
        yield
    except auth_exceptions.DefaultCredentialsError:
        raise Error(f"No Google credentials were found to read {source}. {login}") from None
    except (auth_exceptions.GoogleAuthError, exceptions.Unauthorized) as error:
        raise Error(f"Google refused the credentials: {_said(error)}. {login}") from None
    except exceptions.Forbidden as error:
        raise Error(
            f"Access to {source} was denied: {_said(error)}. Reading needs the roles BigQuery Data "
            f"Viewer on the data and BigQuery Read Session User on the project {project}, which "
            "--billing-project can change. A view or query also needs BigQuery User there."
        ) from None
    except exceptions.NotFound as error:
        raise Error(
            f"{source} was not found: {_said(error)}. Check each part of the name."
        ) from None
    except exceptions.GoogleAPIError as error:
        raise Error(f"BigQuery could not read {source}: {_said(error)}.") from None


def _said(error: Any) -> str:
    error = getattr(error, "cause", None) or error
    details = [each["message"] for each in getattr(error, "errors", ()) if isinstance(each, dict)]
    said = details[0] if details else getattr(error, "message", None) or str(error)
    return said.strip().partition("\n")[0].rstrip(".")

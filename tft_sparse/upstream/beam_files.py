"""Beam's file systems: the options that they keep for the whole process, and their clients."""

import socket
import threading
from typing import Any

from apache_beam.io import filesystems
from apache_beam.options import pipeline_options, value_provider

_lock = threading.Lock()


def current_options() -> Any:
    """What Beam would give a file system now: pipeline options, a dict of them, or None."""
    return (
        filesystems.FileSystems._pipeline_options
        or value_provider.RuntimeValueProvider.runtime_options
        or None
    )


def cloud_storage(options: Any, connections: int) -> Any:
    """Beam's `GcsIO`, whose `client` is Google's own."""
    import requests
    from apache_beam.io.gcp import gcsio

    with _lock:
        timeout = socket.getdefaulttimeout()
        try:
            # Without options Beam would parse the host's command line.
            gcs = gcsio.GcsIO(pipeline_options=options or pipeline_options.PipelineOptions([]))
        finally:
            socket.setdefaulttimeout(timeout)  # Beam sets it when it first finds credentials.
    # The client keeps ten connections, and has no setting for more.
    if not (session := gcs.client._http).is_mtls:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=connections))
    return gcs


def s3_settings(options: Any) -> dict[str, Any]:
    """The arguments for a boto3 client that Beam's --aws_* and --s3_* options stand for."""
    from apache_beam.io.aws.clients import client_options

    options = options or pipeline_options.PipelineOptions([])
    version = client_options.view_options(options, pipeline_options.S3Options).s3_api_version
    settings = client_options.get_client_kwargs(options, pipeline_options.S3Options)
    return {"api_version": version, **settings}

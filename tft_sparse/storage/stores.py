"""The requests of each object store. Beam's options and credentials apply to all of them.

Cloud Storage and S3 are reached through their own clients, because Beam's file systems hide the
objects' versions, fetch 16 MiB for any read, and delete one object at a time.
"""

import contextlib
import glob
import importlib.util
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from typing import IO, Any

from apache_beam.io.filesystems import FileSystems

from tft_sparse.errors import Error
from tft_sparse.storage.backend import THREADS, Changed, Entry, Item, in_parallel
from tft_sparse.storage.remote import ObjectStore
from tft_sparse.upstream import beam_files

_NOT_FOUND, _OTHER_VERSION = 404, 412
_ONE_REQUEST_BYTES = 16 << 20
_CONNECTIONS = 4 * THREADS
_connecting = threading.Lock()
_connected: dict[str, tuple[Any, ObjectStore]] = {}
"""By scheme: the settings that were last used, and the store made with them."""


def store_of(path: str) -> ObjectStore:
    scheme = path.partition("://")[0]
    options = beam_files.current_options()
    variables = {k: v for k, v in os.environ.items() if k.startswith(("AWS_", "STORAGE_EMULATOR"))}
    settings = (os.getpid(), options, variables)
    with _connecting:
        if scheme not in _connected or _connected[scheme][0] != settings:
            _connected[scheme] = (settings, _connect(path, scheme, options))
        return _connected[scheme][1]


def _connect(path: str, scheme: str, options: Any) -> ObjectStore:
    if scheme == "s3" and not importlib.util.find_spec("boto3"):
        raise Error(f"{path} needs boto3. In tft-sparse's clone, run: pip install '.[s3]'")
    try:
        own = {"gs": CloudStorage, "s3": S3}.get(scheme)
        return own(options) if own else BeamFileSystem(scheme)
    except ValueError as error:
        raise Error(f"Cannot open {path}: {error}") from None


class CloudStorage(ObjectStore):
    pins_reads = True

    def __init__(self, options: Any) -> None:
        self._gcs = beam_files.cloud_storage(options, _CONNECTIONS)

    def stat(self, path: str) -> Entry | None:
        bucket, name = _bucket_and_key(path)
        with self._requesting():
            blob = self._gcs.client.bucket(bucket).get_blob(name) if name else None
        return Entry(path, blob.size, str(blob.generation)) if blob else None

    def list_prefix(self, prefix: str) -> list[Entry]:
        bucket, start = _bucket_and_key(prefix)
        fields = "items(name,size,generation),nextPageToken"
        with self._requesting():
            return [
                Entry(f"gs://{bucket}/{blob.name}", blob.size, str(blob.generation))
                for blob in self._gcs.client.list_blobs(bucket, prefix=start, fields=fields)
            ]

    def download(self, entry: Entry, start: int, stop: int) -> bytes:
        bucket, name = _bucket_and_key(entry.path)
        with self._requesting(entry):
            blob = self._gcs.client.bucket(bucket).blob(name)
            return blob.download_as_bytes(
                start=start,
                end=stop - 1,
                raw_download=True,
                if_generation_match=int(entry.version),
                checksum=None,  # The store has none for a range.
            )

    def upload(self, path: str, content: IO[bytes], size: int) -> None:
        bucket, name = _bucket_and_key(path)
        with self._requesting():
            blob = self._gcs.client.bucket(bucket).blob(name, chunk_size=_ONE_REQUEST_BYTES)
            blob.upload_from_file(content, size=size, content_type="application/octet-stream")

    def move(self, pairs: Sequence[tuple[str, str]]) -> None:
        self._in_batches("copy", pairs)
        self.delete([source for source, _ in pairs])

    def delete(self, paths: Sequence[str]) -> None:
        self._in_batches("delete", paths)

    def _in_batches(self, verb: str, items: Sequence[Any]) -> None:
        request = self._gcs.copy_batch if verb == "copy" else self._gcs.delete_batch

        def send(batch: list[Any]) -> None:
            with self._requesting():
                outcomes = request(batch)
            for path, *_, status in outcomes:
                if status:
                    raise OSError(f"could not {verb} {path}: HTTP status {status}")

        in_parallel(send, _batches(items, 100))

    @contextlib.contextmanager
    def _requesting(self, pinned: Entry | None = None) -> Iterator[None]:
        from google.api_core.exceptions import GoogleAPIError
        from google.auth.exceptions import GoogleAuthError

        try:
            yield
        except (GoogleAPIError, GoogleAuthError) as error:
            raise _failure(error, getattr(error, "code", None), pinned) from error


class S3(ObjectStore):
    pins_reads = True

    def __init__(self, options: Any) -> None:
        import boto3
        import botocore.config

        config = botocore.config.Config(
            max_pool_connections=_CONNECTIONS,
            retries={"mode": "standard", "total_max_attempts": 10},
            # Not every server that speaks S3 knows the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        settings = beam_files.s3_settings(options)
        self._client = boto3.session.Session().client("s3", config=config, **settings)

    def stat(self, path: str) -> Entry | None:
        bucket, key = _bucket_and_key(path)
        with contextlib.suppress(FileNotFoundError), self._requesting():
            if key:
                found = self._client.head_object(Bucket=bucket, Key=key)
                return Entry(path, found["ContentLength"], found["ETag"].strip('"'))
        return None

    def list_prefix(self, prefix: str) -> list[Entry]:
        bucket, start = _bucket_and_key(prefix)
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=start)
        with self._requesting():
            return [
                Entry(f"s3://{bucket}/{found['Key']}", found["Size"], found["ETag"].strip('"'))
                for page in pages
                for found in page.get("Contents", ())
            ]

    def download(self, entry: Entry, start: int, stop: int) -> bytes:
        from botocore.exceptions import BotoCoreError

        bucket, key = _bucket_and_key(entry.path)
        request = {"Range": f"bytes={start}-{stop - 1}", "IfMatch": f'"{entry.version}"'}
        with self._requesting(entry):
            # boto3 repeats a failed request, but not an answer that breaks off.
            for _ in range(2):
                body = self._client.get_object(Bucket=bucket, Key=key, **request)["Body"]
                with contextlib.suppress(BotoCoreError):
                    return body.read()
            return self._client.get_object(Bucket=bucket, Key=key, **request)["Body"].read()

    def upload(self, path: str, content: IO[bytes], size: int) -> None:
        bucket, key = _bucket_and_key(path)
        with self._requesting():
            if size < _ONE_REQUEST_BYTES:  # An upload in parts starts threads of its own.
                self._client.put_object(Bucket=bucket, Key=key, Body=content.read())
            else:
                self._client.upload_fileobj(content, bucket, key)

    def move(self, pairs: Sequence[tuple[str, str]]) -> None:
        def copy(pair: tuple[str, str]) -> None:
            bucket, key = _bucket_and_key(pair[0])
            with self._requesting():
                self._client.copy({"Bucket": bucket, "Key": key}, *_bucket_and_key(pair[1]))

        in_parallel(copy, pairs)
        self.delete([source for source, _ in pairs])

    def delete(self, paths: Sequence[str]) -> None:
        def send(batch: list[str]) -> None:
            objects = {"Objects": [{"Key": _bucket_and_key(path)[1]} for path in batch]}
            with self._requesting():
                answer = self._client.delete_objects(
                    Bucket=_bucket_and_key(batch[0])[0], Delete=objects
                )
            for failed in answer.get("Errors", ()):
                raise OSError(f"could not delete {failed['Key']}: {failed['Message']}")

        in_parallel(send, _batches(paths, 1000))

    @contextlib.contextmanager
    def _requesting(self, pinned: Entry | None = None) -> Iterator[None]:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            raise _failure(error, status, pinned) from error
        except (BotoCoreError, Boto3Error) as error:
            raise _failure(error, None, pinned) from error


class BeamFileSystem(ObjectStore):
    """Any other file system that Beam knows, such as azfs:// or a plugin's."""

    def __init__(self, scheme: str) -> None:
        try:
            self._system = FileSystems.get_filesystem(f"{scheme}://")
        except ValueError:
            raise ValueError(f"no Beam file system handles {scheme}://.") from None

    def exists(self, path: str) -> bool:
        return bool(_bucket_and_key(path)[1] and self._system.exists(path))

    def stat(self, path: str) -> Entry | None:
        # By a listing, as some stores list finer times than they give for one object.
        listed = self.list_prefix(path) if _bucket_and_key(path)[1] else []
        return next((entry for entry in listed if entry.path == path), None)

    def list_prefix(self, prefix: str) -> list[Entry]:
        (found,) = self._system.match([glob.escape(prefix) + "**"])
        return [
            Entry(match.path, match.size_in_bytes, str(match.last_updated_in_seconds))
            for match in found.metadata_list
        ]

    def download(self, entry: Entry, start: int, stop: int) -> bytes:
        with self._system.open(entry.path, compression_type="uncompressed") as stream:
            unbuffered = getattr(stream, "raw", stream)
            unbuffered.seek(start)
            content = b""
            while (left := stop - start - len(content)) and (piece := unbuffered.read(left)):
                content += piece
            return content

    def upload(self, path: str, content: IO[bytes], size: int) -> None:
        with self._system.create(path, compression_type="uncompressed") as stream:
            shutil.copyfileobj(content, stream, 1 << 22)

    def move(self, pairs: Sequence[tuple[str, str]]) -> None:
        self._system.rename([source for source, _ in pairs], [target for _, target in pairs])

    def delete(self, paths: Sequence[str]) -> None:
        if paths:
            self._system.delete(list(paths))


def _bucket_and_key(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


def _batches(items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]


def _failure(error: Exception, status: int | None, pinned: Entry | None) -> Exception:
    if pinned and status in (_NOT_FOUND, _OTHER_VERSION):
        return Changed.of(pinned, removed=status == _NOT_FOUND)
    return {_NOT_FOUND: FileNotFoundError, 403: PermissionError}.get(status or 0, OSError)(
        str(error)
    )

"""A Beam file system in memory that acts as object stores do: no folders, no atomic rename."""

import collections
import contextlib
import dataclasses
import io
import posixpath
import time
from unittest import mock

from apache_beam.io.filesystem import FileMetadata, FileSystem

from tft_sparse.storage import stores

OBJECTS = {}


class Upload(io.BytesIO):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def close(self):
        if not self.closed:
            content = self.getvalue()
            super().close()  # First, so that a failed upload is not repeated by the collector.
            store(self.path, content)


def store(path, content):
    OBJECTS[path] = (content, time.time())


def remove(path):
    OBJECTS.pop(path, None)


class ObjectStore(FileSystem):
    @classmethod
    def scheme(cls):
        return "objects"

    def has_dirs(self):
        return False

    def join(self, *parts):
        return posixpath.join(*parts)

    def split(self, path):
        return posixpath.split(path)

    def mkdirs(self, path):
        pass

    def _list(self, prefix):
        for path, (content, modified) in OBJECTS.copy().items():
            if path.startswith(prefix):
                yield FileMetadata(path, len(content), modified)

    def create(self, path, mime_type=None, compression_type=None):
        return Upload(path)

    def open(self, path, mime_type=None, compression_type=None):
        if path not in OBJECTS:
            raise FileNotFoundError(path)
        return io.BytesIO(OBJECTS[path][0])

    def exists(self, path):
        return path in OBJECTS

    def metadata(self, path):
        content, modified = OBJECTS[path]
        return FileMetadata(path, len(content), modified)

    def rename(self, sources, destinations):
        for source, destination in zip(sources, destinations, strict=True):
            store(destination, OBJECTS[source][0])
        self.delete(sources)

    def delete(self, paths):
        for path in paths:
            remove(path)


ObjectStore.__abstractmethods__ = frozenset()


@dataclasses.dataclass
class Traffic:
    """By path; a listing counts under its prefix."""

    requests: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    downloaded: collections.Counter = dataclasses.field(default_factory=collections.Counter)

    def clear(self):
        self.requests.clear()
        self.downloaded.clear()


@contextlib.contextmanager
def counting():
    """An empty objects:// that pins reads to a version, as gs:// and s3:// do, and counts them."""
    traffic = Traffic()

    class Counting(stores.BeamFileSystem):
        pins_reads = True

        def exists(self, path):
            return self.stat(path) is not None

        def stat(self, path):
            traffic.requests[path] += 1
            return entry_of(path)

        def list_prefix(self, prefix):
            traffic.requests[prefix] += 1
            return super().list_prefix(prefix)

        def download(self, entry, start, stop):
            traffic.requests[entry.path] += 1
            traffic.downloaded[entry.path] += stop - start
            if (now := entry_of(entry.path)) != entry:
                raise stores.Changed.of(entry, removed=now is None)
            return super().download(entry, start, stop)

    with (
        mock.patch(f"{__name__}.OBJECTS", {}),
        mock.patch.multiple(stores, BeamFileSystem=Counting, _connected={}),
    ):
        yield traffic


def entry_of(path):
    if path in OBJECTS:
        content, modified = OBJECTS[path]
        return stores.Entry(path, len(content), str(modified))
    return None

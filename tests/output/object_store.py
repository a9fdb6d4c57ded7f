"""A Beam file system in memory that acts as object stores do: no folders, no atomic rename."""

import io
import posixpath
import time

from apache_beam.io.filesystem import FileMetadata, FileSystem

OBJECTS = {}


class Upload(io.BytesIO):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def close(self):
        if not self.closed:
            store(self.path, self.getvalue())
        super().close()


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

    def open(self, path, compression_type):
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

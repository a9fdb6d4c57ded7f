"""File access on a local disk or any Beam file system.

Local paths bypass Beam: importing it takes seconds that `head` and `verify` need not spend.
"""

import contextlib
import dataclasses
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any, BinaryIO


@dataclasses.dataclass(frozen=True)
class Entry:
    """A file as listed. Two entries differ once the file has been rewritten."""

    path: str
    size: int
    modified: float


def is_local(path: str) -> bool:
    return "://" not in path


def absolute(path: str | os.PathLike[str]) -> str:
    """The spelling of `path` that means the same on every worker."""
    path = os.fspath(path)
    return os.path.abspath(os.path.expanduser(path)) if is_local(path) else path.rstrip("/")


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def _remote() -> Any:
    from apache_beam.io.filesystems import FileSystems

    return FileSystems


def exists(path: str) -> bool:
    """Whether `path` is a file."""
    return os.path.isfile(path) if is_local(path) else bool(_remote().exists(path))


def walk(folder: str) -> list[Entry]:
    """Every file below `folder`, sorted by path; none if the folder does not exist."""
    entries = []
    if is_local(folder):
        for parent, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    status = os.stat(path := join(parent, name))
                    entries.append(Entry(path, status.st_size, status.st_mtime))
    else:
        for match in _remote().match([join(folder, "**")])[0].metadata_list:
            entries.append(Entry(match.path, match.size_in_bytes, match.last_updated_in_seconds))
    return sorted(entries, key=lambda entry: entry.path)


def open_read(path: str) -> BinaryIO:
    """A seekable stream of the file's bytes as stored, whatever its extension."""
    if is_local(path):
        return open(path, "rb")
    return _remote().open(path, compression_type="uncompressed")


def open_write(path: str) -> BinaryIO:
    if is_local(path):
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        return open(path, "wb")
    return _remote().create(path, compression_type="uncompressed")


def read(path: str) -> bytes:
    with open_read(path) as stream:
        return stream.read()


def write(path: str, content: bytes) -> None:
    with open_write(path) as stream:
        stream.write(content)


def copy(source: str, destination: str) -> None:
    with open_read(source) as reader, open_write(destination) as writer:
        shutil.copyfileobj(reader, writer, 1 << 22)


def move(sources: Sequence[str], destinations: Sequence[str]) -> None:
    """Renames files within one file system."""
    if sources and not is_local(sources[0]):
        _remote().rename(list(sources), list(destinations))
        return
    for source, destination in zip(sources, destinations, strict=True):
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        os.replace(source, destination)


def delete(paths: Sequence[str]) -> None:
    """Deletes files; those already gone are no error."""
    if paths and not is_local(paths[0]):
        _remote().delete(list(paths))
        return
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def sha256(path: str) -> str:
    stream: IO[bytes]
    digest = hashlib.sha256()
    with open_read(path) as stream:
        while block := stream.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()


@contextlib.contextmanager
def on_disk(path: str) -> Iterator[str]:
    """A local path for a file or folder, since TensorFlow opens few of Beam's file systems."""
    if is_local(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as scratch:
        local = join(scratch, path.rsplit("/", 1)[-1])
        for source in [path] if exists(path) else [entry.path for entry in walk(path)]:
            copy(source, local + source.removeprefix(path))
        yield local

"""File access on a local disk or any Beam file system.

Local paths bypass Beam: importing it takes seconds that `head` and `verify` need not spend.
"""

import contextlib
import dataclasses
import errno
import functools
import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, BinaryIO

from tft_sparse.errors import Error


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


def _remote(path: str) -> Any:
    from apache_beam.io.filesystems import FileSystems

    try:
        if path.startswith("s3://"):
            _give_s3_options()
        return FileSystems.get_filesystem(path)
    except ValueError:
        raise Error(
            f"Cannot open {path}: no Beam file system handles {path.split('://')[0]}://. Use a "
            "plain path, or install the file system: s3:// needs tft-sparse's extra `s3`."
        ) from None


@functools.cache
def _give_s3_options() -> None:
    """Outside a pipeline Beam has no options, and without any it will not make an S3 client."""
    from apache_beam.io.filesystems import FileSystems
    from apache_beam.options.pipeline_options import PipelineOptions

    system = FileSystems.get_filesystem("s3://")
    try:
        system.copy([], [])
    except ValueError:
        FileSystems.set_options(PipelineOptions([]))


def exists(path: str) -> bool:
    """Whether `path` is a file."""
    if is_local(path):
        return os.path.isfile(path)
    system = _remote(path)
    is_bucket = "/" not in path.split("://")[1]
    return not is_bucket and bool(system.exists(path))


def stat(path: str) -> Entry | None:
    """The file at exactly this path."""
    if not is_local(path):
        return next((entry for entry in _stored(glob.escape(path)) if entry.path == path), None)
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return Entry(path, status.st_size, status.st_mtime)


def matches(pattern: str) -> list[str]:
    """The files, and on a disk the folders, that a glob matches."""
    if is_local(pattern):
        return [match.rstrip("/") for match in glob.glob(pattern, recursive=True)]
    return [entry.path for entry in _stored(pattern)]


def walk(folder: str, skip: Callable[[str], bool] = lambda _: False) -> list[Entry]:
    """Every file below `folder`, sorted by path; none if the folder does not exist."""
    if is_local(folder):
        entries = list(_walk_disk(folder, skip, frozenset()))
    else:
        entries = [e for e in _stored(join(glob.escape(folder), "**")) if not skip(e.path)]
    return sorted(entries, key=lambda entry: entry.path)


def _stored(pattern: str) -> list[Entry]:
    (found,) = _remote(pattern).match([pattern])
    return [
        Entry(match.path, match.size_in_bytes, match.last_updated_in_seconds)
        for match in found.metadata_list
        if not match.path.endswith("/")  # Consoles store such objects to stand for folders.
    ]


def _walk_disk(
    folder: str, skip: Callable[[str], bool], ancestors: frozenset[str]
) -> Iterator[Entry]:
    """Unlike os.walk, never passes over a linked folder, an unreadable one or a broken link."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    try:
        children = list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    for child in children:
        # A mounted volume has this folder at its top, and only root may read it.
        if child.name == "lost+found" or skip(child.path):
            continue
        if child.is_dir():
            yield from _walk_disk(child.path, skip, ancestors | {real})
            continue
        with contextlib.suppress(FileNotFoundError):
            status = child.stat(follow_symlinks=child.is_file())
            yield Entry(child.path, status.st_size, status.st_mtime)


def open_read(path: str) -> BinaryIO:
    """A seekable stream of the file's bytes as stored, whatever its extension."""
    if is_local(path):
        return open(path, "rb")
    return _remote(path).open(path, compression_type="uncompressed")


def open_write(path: str) -> BinaryIO:
    if is_local(path):
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        return open(path, "wb")
    stream = _remote(path).create(path, compression_type="uncompressed")
    from tft_sparse.upstream.beam_sdk import S3Writer

    return S3Writer(stream.detach()) if path.startswith("s3://") else stream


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
        _remote(sources[0]).rename(list(sources), list(destinations))
        return
    for source, destination in zip(sources, destinations, strict=True):
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        os.replace(source, destination)


def delete(paths: Sequence[str]) -> None:
    """Deletes files; those already gone are no error."""
    if paths and not is_local(paths[0]):
        # Beam reads the paths to delete from Cloud Storage as patterns.
        literal = [glob.escape(path) if path.startswith("gs://") else path for path in paths]
        _remote(paths[0]).delete(literal)
        return
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def delete_tree(folder: str) -> None:
    """Deletes a folder of temporary files, as far as it can: a stray worker may be writing."""
    if is_local(folder):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        delete([entry.path for entry in walk(folder)])


def flush(paths: Iterable[str]) -> None:
    """Makes files, or folders' lists of names, survive a power cut. Stored objects already do."""
    for path in filter(is_local, paths):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network disks cannot flush a folder.
                raise
        finally:
            os.close(descriptor)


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

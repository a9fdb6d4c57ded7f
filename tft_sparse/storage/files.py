"""File access on a disk, gs://, s3:// or any other Beam file system. Failures are `OSError`s."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO

from tft_sparse.storage.backend import (
    Backend,
    Changed,
    Claim,
    Entry as Entry,
    in_parallel as in_parallel,
)
from tft_sparse.storage.disk import Disk
from tft_sparse.storage.patterns import Pattern

_DISK = Disk()
_BLOCK_BYTES = 1 << 22


def is_local(path: str) -> bool:
    return "://" not in path


def backend(path: str) -> Backend:
    if is_local(path):
        return _DISK
    # Importing Beam takes seconds that `head` and `verify` on a disk need not spend.
    from tft_sparse.storage.stores import store_of

    return store_of(path)


def absolute(path: str | os.PathLike[str]) -> str:
    """The spelling of `path` that means the same on every worker."""
    path = os.fspath(path)
    return os.path.abspath(os.path.expanduser(path)) if is_local(path) else path.rstrip("/")


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def exists(path: str) -> bool:
    """Whether `path` is a file."""
    return backend(path).exists(path)


def stat(path: str) -> Entry | None:
    """The file at exactly this path."""
    return backend(path).stat(path)


def walk(folder: str, skip: Callable[[str], bool] = lambda _: False) -> list[Entry]:
    """Every file below `folder`, sorted by path; none if the folder does not exist."""
    return _sorted(backend(folder).walk(folder.rstrip("/") or "/", skip))


def match(pattern: str, skip: Callable[[str], bool] = lambda _: False) -> list[Entry]:
    """The files that an absolute glob matches, and those below the folders that it matches."""
    glob = Pattern(pattern)
    found = backend(pattern).walk(
        glob.folder, lambda path: not glob.may_cover(path) or skip(path), glob.prefix
    )
    return _sorted(entry for entry in found if glob.covers(entry.path))


def fixed_folder(pattern: str) -> str:
    """The folder in which a glob's first wildcard stands."""
    return Pattern(pattern).folder


def _sorted(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.path)


def check_unchanged(entries: Sequence[Entry]) -> None:
    """Raises unless these files, all on one kind of storage, are still as they were listed."""
    paths = [entry.path for entry in entries]
    for entry, now in zip(entries, backend(paths[0]).stat_all(paths) if paths else [], strict=True):
        if now != entry:
            raise Changed.of(entry, removed=now is None)


@contextlib.contextmanager
def unchanged(entry: Entry) -> Iterator[None]:
    """Raises if the block may have read the file in another state than it was listed in."""
    to_check = [] if backend(entry.path).pins_reads else [entry]
    try:
        yield
    except Exception:
        check_unchanged(to_check)  # That would be the real cause.
        raise
    check_unchanged(to_check)


def open_read(file: str | Entry, stop: int | None = None, *, start: int = 0) -> BinaryIO:
    """A seekable stream of the file's bytes as stored, positioned at `start`.

    On an object store an `Entry` saves a request. `stop` says that the caller will read on to
    there, so those bytes are fetched in few requests; the stream itself goes on to the file's end.
    """
    return backend(file.path if isinstance(file, Entry) else file).open_read(file, start, stop)


def open_write(path: str) -> BinaryIO:
    return backend(path).open_write(path)


def read(file: str | Entry) -> bytes:
    with open_read(file) as stream:
        return stream.read()


def read_range(entry: Entry, start: int, stop: int) -> bytes:
    """These bytes, or as many of them as the file has, by one request."""
    return backend(entry.path).read_range(entry, start, stop)


def write(path: str, content: bytes) -> None:
    with open_write(path) as stream:
        stream.write(content)


def copy(source: str | Entry, destination: str) -> None:
    with open_read(source) as reader, open_write(destination) as writer:
        shutil.copyfileobj(reader, writer, _BLOCK_BYTES)


def move(sources: Sequence[str], destinations: Sequence[str]) -> None:
    """Renames files within one disk or bucket. A source goes only once its destination is whole."""
    if sources:
        backend(sources[0]).move(list(zip(sources, destinations, strict=True)))


def delete(paths: Sequence[str]) -> None:
    """Deletes files from one disk or bucket; those already gone are no error."""
    if paths:
        backend(paths[0]).delete(paths)


def delete_tree(folder: str) -> None:
    """Deletes a folder of temporary files, as far as it can: a stray worker may be writing."""
    backend(folder).delete_tree(folder.rstrip("/"))


def flush(paths: Iterable[str]) -> None:
    """Makes files, or folders' lists of names, survive a power cut. Stored objects already do."""
    for path in paths:
        backend(path).flush(path)


def claim(folder: str) -> Claim:
    """Takes the lock that is kept in `folder`, or raises BlockingIOError if another run has it."""
    return backend(folder).claim(folder)


def sha256(file: str | Entry) -> str:
    digest = hashlib.sha256()
    with open_read(file) as stream:
        while block := stream.read(_BLOCK_BYTES):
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
        sources = [file] if (file := stat(path)) else walk(path)
        in_parallel(lambda entry: copy(entry, local + entry.path.removeprefix(path)), sources)
        yield local

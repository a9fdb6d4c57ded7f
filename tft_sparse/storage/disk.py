"""A local or mounted disk."""

import contextlib
import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

from tft_sparse.storage.backend import Backend, Claim, Entry

_FULL_BELOW_BYTES = 1 << 20


class Disk(Backend):
    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _entry(path, status) if stat.S_ISREG(status.st_mode) else None

    def exists(self, path: str) -> bool:
        return os.path.isfile(path)

    def walk(self, folder: str, skip: Callable[[str], bool], prefix: str = "") -> list[Entry]:
        return list(_walk(folder, skip, frozenset()))

    def open_read(self, file: str | Entry, start: int, stop: int | None) -> BinaryIO:
        stream = open(file.path if isinstance(file, Entry) else file, "rb")  # noqa: SIM115
        if start:
            stream.seek(start)
        return stream

    def open_write(self, path: str) -> BinaryIO:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        return open(path, "wb")

    def move(self, pairs: Sequence[tuple[str, str]]) -> None:
        for source, destination in pairs:
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            os.replace(source, destination)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def delete_tree(self, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    def claim(self, folder: str) -> Claim:
        return FileLock(os.path.join(folder, "lock"))

    def resolved(self, path: str) -> str:
        return os.path.realpath(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def is_link(self, path: str) -> bool:
        return os.path.islink(path)

    def is_full(self, path: str) -> bool:
        return os.path.isdir(path) and shutil.disk_usage(path).free < _FULL_BELOW_BYTES

    def remove_if_empty(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(folder)

    def flush(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network disks cannot flush a folder.
                raise
        finally:
            os.close(descriptor)


class FileLock:
    """A lock that the operating system drops when the process ends."""

    def __init__(self, path: str) -> None:
        self._path = path
        # A run that is leaving removes the file and its folders, perhaps between these steps.
        for _ in range(3):
            with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as unless_locked:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
                unless_locked.callback(os.close, self._descriptor)
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if self.is_held():
                    unless_locked.pop_all()
                    return
        raise FileNotFoundError("check that it is not behind a broken link")

    def is_held(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except FileNotFoundError:
            return False

    def release(self) -> None:
        if self.is_held():
            os.remove(self._path)
        os.close(self._descriptor)


def _entry(path: str, status: os.stat_result) -> Entry:
    return Entry(path, status.st_size, str(status.st_mtime_ns))


def _walk(folder: str, skip: Callable[[str], bool], ancestors: frozenset[str]) -> Iterator[Entry]:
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
            yield from _walk(child.path, skip, ancestors | {real})
            continue
        with contextlib.suppress(FileNotFoundError):
            yield _entry(child.path, child.stat(follow_symlinks=child.is_file()))

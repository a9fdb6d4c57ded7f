"""Object stores, where every operation is a request and a rename is a copy.

`ObjectStore` builds all that `files` needs from a few kinds of request, which stores.py makes.
"""

import abc
import collections
import io
import itertools
import logging
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from os.path import commonprefix
from typing import IO, Any, BinaryIO, cast

from tft_sparse.storage.backend import Backend, Claim, Entry, in_parallel

PULSE_SECONDS = 2.0
"""Cloud Storage allows one write a second to an object."""
SILENT_PULSES = 10

_SMALLEST_FETCH = 64 << 10
_LARGEST_FETCH = 16 << 20
_WORTH_A_LISTING = 8
"""From this many files in one folder on, one listing replaces a request for each."""


class ObjectStore(Backend):
    @abc.abstractmethod
    def list_prefix(self, prefix: str) -> Iterable[Entry]:
        """The objects whose paths start with `prefix`."""

    @abc.abstractmethod
    def download(self, entry: Entry, start: int, stop: int) -> bytes:
        """At least one byte, and none past the object's end."""

    @abc.abstractmethod
    def upload(self, path: str, content: IO[bytes], size: int) -> None: ...

    def walk(self, folder: str, skip: Callable[[str], bool], prefix: str = "") -> list[Entry]:
        return [
            entry
            for entry in self.list_prefix(f"{folder}/{prefix}")
            # Consoles store objects that end in a slash, to stand for folders.
            if not entry.path.endswith("/") and not skip(entry.path)
        ]

    def stat_all(self, paths: Sequence[str]) -> list[Entry | None]:
        by_folder = collections.defaultdict(list)
        for path in paths:
            by_folder[path.rpartition("/")[0]].append(path)
        crowded = [own for own in by_folder.values() if len(own) >= _WORTH_A_LISTING]
        prefixes = map(commonprefix, crowded)
        listings = in_parallel(lambda prefix: list(self.list_prefix(prefix)), prefixes)
        found: dict[str, Entry | None] = {e.path: e for entries in listings for e in entries}
        rest = [path for path in paths if path not in found]
        found.update(zip(rest, in_parallel(self.stat, rest), strict=True))
        return [found[path] for path in paths]

    def read_range(self, entry: Entry, start: int, stop: int) -> bytes:
        stop = min(stop, entry.size)
        return self.download(entry, start, stop) if start < stop else b""

    def open_read(self, file: str | Entry, start: int, stop: int | None) -> BinaryIO:
        entry = file if isinstance(file, Entry) else self.stat(file)
        if entry is None:
            raise FileNotFoundError(f"{file} does not exist")
        return cast(BinaryIO, _Download(self, entry, start, stop))

    def open_write(self, path: str) -> BinaryIO:
        return cast(BinaryIO, _Upload(self, path))

    def delete_tree(self, folder: str) -> None:
        self.delete([entry.path for entry in self.walk(folder, lambda _: False)])

    def claim(self, folder: str) -> Claim:
        return Lease(self, f"{folder}/leases/")


class _Download(io.BufferedIOBase):
    """Fetches about what is read: a fixed buffer wastes either requests or bytes."""

    def __init__(self, store: ObjectStore, entry: Entry, start: int, stop: int | None) -> None:
        self._store, self._entry = store, entry
        self._wanted = range(start, start if stop is None else stop)
        self._position = start
        self._window, self._window_start = b"", -1
        self._ahead = _SMALLEST_FETCH

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._entry.size)[whence], 0)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        size = self._limited(size)
        pieces = []
        while size:
            pieces.append(self.read1(size))
            size -= len(pieces[-1])
        return b"".join(pieces)

    def read1(self, size: int = -1) -> bytes:
        if not (size := self._limited(size if size >= 0 else _SMALLEST_FETCH)):
            return b""
        offset = self._offset_in_window(size)
        piece = self._window[offset : offset + size]
        self._position += len(piece)
        return piece

    def readline(self, size: int | None = -1) -> bytes:
        size = self._limited(size)
        pieces = [b""]
        while size and not pieces[-1].endswith(b"\n"):
            offset = self._offset_in_window(1)
            end = self._window.find(b"\n", offset) + 1 or len(self._window)
            pieces.append(self.read1(min(end - offset, size)))
            size -= len(pieces[-1])
        return b"".join(pieces)

    def _limited(self, size: int | None) -> int:
        left = max(self._entry.size - self._position, 0)
        return left if size is None or size < 0 else min(size, left)

    def _offset_in_window(self, size: int) -> int:
        """Where the position is in the window, after fetching a new window if need be."""
        start, offset = self._position, self._position - self._window_start
        if 0 <= offset < len(self._window):
            return offset
        if start in self._wanted:
            size = max(size, min(self._wanted.stop - start, _LARGEST_FETCH))
            self._ahead = _SMALLEST_FETCH // 2
        elif size < _SMALLEST_FETCH:
            follows_on = offset == len(self._window)
            size = min(self._ahead * 2, _LARGEST_FETCH) if follows_on else _SMALLEST_FETCH
            self._ahead = size
        # Parquet is read from its end first, and what came with that is not fetched again.
        kept = self._window if start < self._window_start <= start + size else b""
        stop = self._window_start if kept else start + size
        fetched = self._store.read_range(self._entry, start, stop)
        if len(fetched) != min(stop, self._entry.size) - start:
            raise OSError(f"{self._entry.path} is shorter than it was listed")
        self._window, self._window_start = fetched + kept, start
        return 0


class _Upload(io.BufferedIOBase):
    """Stores the object when it is closed, so that a failed writer leaves no part of it."""

    def __init__(self, store: ObjectStore, path: str) -> None:
        self._store, self._path = store, path
        self._spool = tempfile.SpooledTemporaryFile(_LARGEST_FETCH)  # noqa: SIM115

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        return self._spool.write(content)

    def tell(self) -> int:
        return self._spool.tell()

    def close(self) -> None:
        if not self._spool.closed:
            with self._spool:
                size = self._spool.tell()
                self._spool.seek(0)
                self._store.upload(self._path, self._spool, size)
        super().close()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if error is not None:
            self._spool.close()
        self.close()

    def __del__(self) -> None:
        self._spool.close()


class Lease:
    """A `claim` object, and beside it a `pulse` that its holder rewrites.

    A newcomer deletes a claim whose pulse has stopped. The holder never writes its claim twice,
    so if it was only asleep it finds the claim gone, and does not commit. No clocks are compared.
    """

    def __init__(self, store: ObjectStore, prefix: str) -> None:
        self._store, self._prefix = store, prefix
        own = prefix + uuid.uuid4().hex
        self._claim, self._pulse = f"{own}.claim", f"{own}.pulse"
        self._clear_dead_leases()
        # Of two runs that write a claim and then look, at least one sees the other's.
        self._write(self._claim, b"claimed")
        if _claims(store.list_prefix(prefix)) != [self._claim]:
            store.delete([self._claim])
            raise BlockingIOError
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def is_held(self) -> bool:
        return self._store.exists(self._claim)

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        self._store.delete([self._claim, self._pulse])

    def _write(self, path: str, content: bytes) -> None:
        self._store.upload(path, io.BytesIO(content), len(content))

    def _clear_dead_leases(self) -> None:
        leases = set(self._store.list_prefix(self._prefix))
        for _ in range(SILENT_PULSES if _claims(leases) else 0):
            time.sleep(PULSE_SECONDS)
            if set(self._store.list_prefix(self._prefix)) != leases:
                raise BlockingIOError
        self._store.delete([entry.path for entry in leases])

    def _beat(self) -> None:
        for count in itertools.count():
            if self._released.wait(PULSE_SECONDS):
                return
            try:
                # The size changes too, because some stores list times coarsely.
                self._write(self._pulse, b"." * (1 + count % 100))
            except Exception:
                logging.getLogger(__name__).info("Missed a pulse", exc_info=True)


def _claims(entries: Iterable[Entry]) -> list[str]:
    return [entry.path for entry in entries if entry.path.endswith(".claim")]

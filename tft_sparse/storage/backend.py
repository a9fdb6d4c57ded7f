"""What a kind of storage must provide."""

import abc
import concurrent.futures
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO, Protocol, TypeVar

from tft_sparse.errors import Error

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

THREADS = 16
"""How many requests are in flight at once."""


@dataclasses.dataclass(frozen=True)
class Entry:
    """A file as listed. Two entries differ once the file has been rewritten."""

    path: str
    size: int
    version: str
    """The object's generation or ETag, or else the time of its last change."""


class Changed(Error):
    """A file is no longer what was listed."""

    @classmethod
    def of(cls, entry: Entry, removed: bool) -> "Changed":
        what = "was removed" if removed else "changed"
        return cls(f"{entry.path} {what} during the run. Run again once the input is at rest.")


class Claim(Protocol):
    """An exclusive right, which ends by itself when its holder dies."""

    def is_held(self) -> bool: ...

    def release(self) -> None: ...


class Backend(abc.ABC):
    """`files` documents each method. All failures are `OSError`s."""

    pins_reads = False
    """Whether reading an `Entry` fails by itself once the file has changed."""

    @abc.abstractmethod
    def stat(self, path: str) -> Entry | None: ...

    @abc.abstractmethod
    def walk(self, folder: str, skip: Callable[[str], bool], prefix: str = "") -> list[Entry]:
        """Every file below `folder`. Only those whose names there start with `prefix` matter."""

    @abc.abstractmethod
    def open_read(self, file: str | Entry, start: int, stop: int | None) -> BinaryIO: ...

    @abc.abstractmethod
    def open_write(self, path: str) -> BinaryIO: ...

    @abc.abstractmethod
    def move(self, pairs: Sequence[tuple[str, str]]) -> None: ...

    @abc.abstractmethod
    def delete(self, paths: Sequence[str]) -> None: ...

    @abc.abstractmethod
    def delete_tree(self, folder: str) -> None: ...

    @abc.abstractmethod
    def claim(self, folder: str) -> Claim: ...

    def exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def stat_all(self, paths: Sequence[str]) -> list[Entry | None]:
        return list(map(self.stat, paths))

    def read_range(self, entry: Entry, start: int, stop: int) -> bytes:
        with self.open_read(entry, start, stop) as stream:
            return stream.read(stop - start)

    # The rest concerns folders, links and write caches, which only a disk has.

    def resolved(self, path: str) -> str:
        return path

    def is_folder(self, path: str) -> bool:
        return False

    def is_link(self, path: str) -> bool:
        return False

    def is_full(self, path: str) -> bool:
        return False

    def remove_if_empty(self, folder: str) -> None:
        return

    def flush(self, path: str) -> None:
        return


def in_parallel(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """`function` of each item, in order. Threads overlap the waits for a store's answers."""
    items = list(items)
    if len(items) < 2:
        return list(map(function, items))
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, items))

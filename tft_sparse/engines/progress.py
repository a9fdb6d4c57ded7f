"""How a launcher follows its workers: progress, stopping them, and why one failed.

A run is known by its scratch folder. Workers that are threads of the launcher find its `Progress`
under that name. Workers elsewhere find none, and leave a failure's message in that folder.
"""

import contextlib
import json
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from tft_sparse.engines.passes import Earlier, Wrapped
from tft_sparse.errors import Error
from tft_sparse.storage import files

_running: dict[str, "Progress"] = {}
_counters: dict[str, Callable[[int], None]] = {}


class Progress:
    """Shows the rows done on a terminal. On leaving, it waits for the workers to stop."""

    def __init__(self, scratch: str) -> None:
        self.scratch = scratch
        self.total_rows: int | None = None
        self.failure: Exception | None = None
        """The first that a worker in this process raised."""
        self._changed = threading.Condition()
        self._workers = 0
        self._stop: Error | None = None
        self._bar: Any = None

    def __enter__(self) -> Self:
        _running[self.scratch] = self
        self.advance("starting", 0)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # No thread may still be writing when the caller cleans up.
        with self._changed:
            self._stop, self.failure = Error("the job was stopped."), None
            self._changed.wait_for(lambda: self._workers == 0, timeout=60)
        if kind is None:  # After a failure, a thread that starts late must still be told to stop.
            del _running[self.scratch]
        if self._bar is not None:
            self._bar.close()

    def advance(self, step: str, rows: int) -> None:
        with self._changed:
            if self._stop:
                raise self._stop
            if self._bar is not None and self._bar.desc == step:
                self._bar.update(rows)
            elif sys.stderr is not None and sys.stderr.isatty():
                from tqdm import tqdm

                if self._bar is not None:
                    self._bar.close()
                self._bar = tqdm(None, step, self.total_rows, False, initial=rows, unit=" rows")

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with self._changed:
            if self._stop:
                raise self._stop
            self._workers += 1
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error
            if isinstance(error, Error):  # A retry would fail alike, so nobody need go on.
                self._stop = self._stop or error
            raise
        finally:
            with self._changed:
                self._workers -= 1
                self._changed.notify_all()


def advance(scratch: str, step: str, rows: int) -> None:
    """Counts rows; raises once the run has failed or been interrupted."""
    if progress := _running.get(scratch):
        progress.advance(step, rows)
    elif count := _counters.get(scratch):
        count(rows)


@contextlib.contextmanager
def counting(scratch: str, count: Callable[[int], None]) -> Iterator[None]:
    """In a worker process, hands rows to an engine that has its own way to tell the launcher."""
    _counters[scratch] = count
    try:
        yield
    finally:
        del _counters[scratch]


class Watched(Wrapped):
    """A pass whose failure reaches the launcher as raised, however an engine would wrap it."""

    def plan(self, earlier: Earlier) -> list[Any]:
        with self._watching():
            return list(self.inner.plan(earlier))

    def map(self, part: Any, earlier: Earlier) -> Iterator[tuple[int, Any]]:
        with self._watching():
            yield from self.inner.map(part, earlier)

    def merge(self, key: int, values: Iterable[Any]) -> Any:
        with self._watching():
            return self.inner.merge(key, values)

    def finish(self, merged: Iterable[tuple[int, Any]], earlier: Earlier) -> Any:
        with self._watching():
            return self.inner.finish(merged, earlier)

    def _watching(self) -> contextlib.AbstractContextManager[None]:
        progress = _running.get(self.scratch)
        return progress.working() if progress else _leaving_word(self.scratch)


@contextlib.contextmanager
def _leaving_word(scratch: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        with contextlib.suppress(Exception):
            path = files.join(scratch, "failures", uuid.uuid4().hex)
            files.write(path, json.dumps(str(error)).encode())
        raise


@contextlib.contextmanager
def unwrapping(scratch: str) -> Iterator[None]:
    """Replaces an engine's own exception by the failure of a `Watched` pass that caused it."""
    try:
        yield
    except Exception as wrapped:
        if (progress := _running.get(scratch)) and progress.failure:
            raise progress.failure from progress.failure.__cause__
        for entry in files.walk(files.join(scratch, "failures")):
            with contextlib.suppress(json.JSONDecodeError):  # Its worker may have been killed.
                raise Error(json.loads(files.read(entry.path))) from wrapped
        raise

"""Progress and cancellation for workers that are threads of the launching process.

Workers elsewhere find no `Progress` under their run's name, and carry on without one.
"""

import collections
import contextlib
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Self

from tft_sparse.errors import Error

_running: dict[str, "Progress"] = {}


class Progress:
    def __init__(self) -> None:
        self.run = uuid.uuid4().hex
        self.total_rows: int | None = None
        self._on_terminal = sys.stderr.isatty()
        self._rows: collections.Counter[str] = collections.Counter()
        self._changed = threading.Condition()
        self._workers = 0
        self._stop: Error | None = None
        self._shown_at = 0.0

    def __enter__(self) -> Self:
        _running[self.run] = self
        return self

    def __exit__(self, *exception: object) -> None:
        # No thread may still be writing when the caller cleans up.
        with self._changed:
            self._stop = Error("the job was stopped.")
            self._changed.wait_for(lambda: self._workers == 0, timeout=60)
        if exception[0] is None:
            del _running[self.run]
        self.show("")

    def show(self, text: str) -> None:
        if self._on_terminal:
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)

    def advance(self, step: str, rows: int) -> None:
        with self._changed:
            if self._stop:
                raise self._stop
            self._rows[step] += rows
            if time.monotonic() - self._shown_at > 0.1:
                self._shown_at = time.monotonic()
                total = f" of {self.total_rows:,}" if self.total_rows else ""
                self.show(f"{step}: {self._rows[step]:,}{total} rows")

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with self._changed:
            if self._stop:
                raise self._stop
            self._workers += 1
        try:
            yield
        except Error as error:
            # A retry would fail alike, so the other threads need not finish their share.
            self._stop = self._stop or error
            raise
        finally:
            with self._changed:
                self._workers -= 1
                self._changed.notify_all()


def advance(run: str, step: str, rows: int) -> None:
    """Counts rows; raises once the run has failed or been interrupted."""
    if progress := _running.get(run):
        progress.advance(step, rows)


def working(run: str) -> contextlib.AbstractContextManager[None]:
    progress = _running.get(run)
    return progress.working() if progress else contextlib.nullcontext()

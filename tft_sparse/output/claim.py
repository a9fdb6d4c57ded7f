"""The exclusive right to write an output, which ends by itself when its holder dies."""

import contextlib
import fcntl
import itertools
import logging
import os
import threading
import time
import uuid

from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.storage import files

# Cloud Storage allows one write a second to an object.
PULSE_SECONDS = 2.0
SILENT_PULSES = 10


def claim(output: str) -> "FileLock | Lease":
    """Claims `output`, or raises Error if another run has."""
    return FileLock(output) if files.is_local(output) else Lease(output)


def _busy(output: str) -> Error:
    return Error(f"Another run is writing {output}. Wait for it to end, or choose another OUTPUT.")


class FileLock:
    """On a disk: a lock that the operating system drops when the process ends."""

    def __init__(self, output: str) -> None:
        self._path = files.join(output, layout.WORK, "lock")
        # A run that is leaving removes the file and its folders, perhaps between these steps.
        for _ in range(3):
            with contextlib.suppress(FileNotFoundError):
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
                with contextlib.ExitStack() as unless_locked:
                    unless_locked.callback(os.close, self._descriptor)
                    try:
                        fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        raise _busy(output) from None
                    if self.is_held():
                        unless_locked.pop_all()
                        return
        raise Error(f"Cannot create {output}: check that it is not behind a broken link.")

    def is_held(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except FileNotFoundError:
            return False

    def release(self) -> None:
        if self.is_held():
            os.remove(self._path)
        os.close(self._descriptor)


class Lease:
    """On an object store: a `claim` object, and beside it a `pulse` that its holder rewrites.

    A newcomer deletes a claim whose pulse has stopped. The holder never writes its claim twice,
    so if it was only asleep it finds the claim gone, and does not commit. No clocks are compared.
    """

    def __init__(self, output: str) -> None:
        self._folder = files.join(output, layout.WORK, "leases")
        own = files.join(self._folder, uuid.uuid4().hex)
        self._claim, self._pulse = f"{own}.claim", f"{own}.pulse"
        self._clear_dead_leases(output)
        # Of two runs that write a claim and then look, at least one sees the other's.
        files.write(self._claim, b"claimed")
        if self._claims() != [self._claim]:
            files.delete([self._claim])
            raise _busy(output)
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def is_held(self) -> bool:
        return files.exists(self._claim)

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        files.delete([self._claim, self._pulse])

    def _claims(self) -> list[str]:
        return [entry.path for entry in files.walk(self._folder) if entry.path.endswith(".claim")]

    def _clear_dead_leases(self, output: str) -> None:
        leases = files.walk(self._folder)
        for _ in range(SILENT_PULSES if self._claims() else 0):
            time.sleep(PULSE_SECONDS)
            if files.walk(self._folder) != leases:
                raise _busy(output)
        files.delete([entry.path for entry in leases])

    def _beat(self) -> None:
        for count in itertools.count():
            if self._released.wait(PULSE_SECONDS):
                return
            try:
                # The size changes too, because some stores list times coarsely.
                files.write(self._pulse, b"." * (1 + count % 100))
            except Exception:
                logging.getLogger(__name__).info("Missed a pulse", exc_info=True)

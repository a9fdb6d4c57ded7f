"""Passes that misbehave on a Spark executor, once each. They travel to it by value."""

import os
import pathlib
import signal
import time

from tft_sparse.engines.passes import Once, Wrapped
from tft_sparse.engines.spark.engine import SparkEngine


class Sabotaged(SparkEngine):
    def __init__(self, session, options, mischief, notes):
        super().__init__(session, options)
        self.mischief, self.notes = mischief, notes

    def run(self, passes, scratch):
        passes = [
            p if isinstance(p, Once) else Saboteur(p, self.mischief, self.notes) for p in passes
        ]
        return super().run(passes, scratch)


class Saboteur(Wrapped):
    """Lets the first attempt at a pass's last part do all its work, and then its mischief."""

    def __init__(self, inner, mischief, notes):
        super().__init__(inner, "")
        self.mischief, self.note = mischief, pathlib.Path(notes, inner.name)

    def map(self, part, earlier):
        is_chosen = part.place == part.count - 1
        is_first_attempt = is_chosen and not self.note.exists()
        if is_first_attempt:
            self.note.write_text("started")
        yield from self.inner.map(part, earlier)
        if is_first_attempt or (is_chosen and self.mischief is hang):
            self.mischief(self.note)
        elif is_chosen:
            self.note.write_text("done again")

    def merge(self, key, values):
        return self.inner.merge(key, values)

    def finish(self, merged, earlier):
        return self.inner.finish(merged, earlier)

    def beam_steps(self):
        return self.inner.beam_steps()


def kill_the_executor(note):
    """This worker's parent is PySpark's daemon, and its parent is the executor's JVM."""
    executor = int(pathlib.Path(f"/proc/{os.getppid()}/stat").read_text().split()[3])
    assert b"ExecutorBackend" in pathlib.Path(f"/proc/{executor}/cmdline").read_bytes()
    os.kill(executor, signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)


def straggle(note):
    """Ends as soon as a speculative copy has, so that both attempts' outputs exist."""
    deadline = time.monotonic() + 240
    while note.read_text() != "done again" and time.monotonic() < deadline:
        time.sleep(0.05)


def hang(note):
    note.with_name("hanging").touch()
    time.sleep(600)

"""Takes back what Beam and TFT change in the process that calls them."""

import contextlib
import functools
import logging
import os
import threading
from collections.abc import Callable, Iterator

Guard = Callable[[], contextlib.AbstractContextManager[None]]


def shared_by_threads(guard: Guard) -> Guard:
    """Of overlapping calls, the first enters `guard` and the last leaves it."""
    lock, held, users = threading.Lock(), contextlib.ExitStack(), 0

    @functools.wraps(guard)
    @contextlib.contextmanager
    def shared() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                held.enter_context(guard())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    held.close()

    return shared


@shared_by_threads
@contextlib.contextmanager
def kept_as_it_is() -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        if "TF_USE_LEGACY_KERAS" not in os.environ:  # Importing TFT sets it.
            restore.callback(os.environ.pop, "TF_USE_LEGACY_KERAS", None)
        # Both call logging.basicConfig. This handler stops that, and logs go where they did before.
        if not logging.root.handlers and logging.lastResort:
            logging.root.addHandler(logging.lastResort)
            restore.callback(logging.root.removeHandler, logging.lastResort)
        yield

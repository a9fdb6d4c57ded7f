"""The passes on one machine's threads, with the shuffle on disk: for passes that move every row."""

import collections
import concurrent.futures
import functools
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tft_sparse.engines.passes import Earlier, Engine, Pass
from tft_sparse.storage import files

Places = dict[int, list[tuple[str, int]]]
"""For each key, the file and the offset of each of its values."""


def spill_folder(scratch: str) -> tempfile.TemporaryDirectory[str]:
    """Beside the output if that is on a disk, as the system's temporary folder may be memory."""
    if not files.is_local(scratch):
        return tempfile.TemporaryDirectory(prefix="tft_sparse-")
    os.makedirs(scratch, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="spilt-", dir=scratch)


class Spilling(Engine):
    """Holds one value for each thread in memory, and what `merge` gives."""

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def run(self, passes: Sequence[Pass], scratch: str) -> Any:
        results: list[Any] = []
        for each in passes:
            with spill_folder(scratch) as folder:
                results.append(_Run(each, results, folder, self.workers).result())
        return results[-1]


class _Run:
    def __init__(self, running: Pass, earlier: Earlier, folder: str, workers: int) -> None:
        self._pass, self._earlier, self._folder, self._workers = running, earlier, folder, workers
        self._stopped = threading.Event()

    def result(self) -> Any:
        places: Places = collections.defaultdict(list)
        for some in self._spread(self._map, enumerate(self._pass.plan(self._earlier))):
            for key, found in some.items():
                places[key] += found
        return self._pass.finish(self._spread(self._merge, places.items()), self._earlier)

    def _spread(self, function: Callable[..., Any], calls: Iterable[Any]) -> list[Any]:
        """The first failure, or Ctrl-C, stops the other threads at their next value."""
        with concurrent.futures.ThreadPoolExecutor(self._workers) as pool:
            futures = [pool.submit(functools.partial(function, *call)) for call in calls]
            try:
                for future in concurrent.futures.as_completed(futures):
                    future.result()
            except BaseException:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def _map(self, number: int, part: Any) -> Places:
        path = os.path.join(self._folder, str(number))
        places: Places = collections.defaultdict(list)
        with open(path, "wb") as file:
            for key, value in self._until_stopped(self._pass.map(part, self._earlier)):
                places[key].append((path, file.tell()))
                pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        return places

    def _merge(self, key: int, places: Sequence[tuple[str, int]]) -> tuple[int, Any]:
        return key, self._pass.merge(key, self._until_stopped(_load(*at) for at in places))

    def _until_stopped(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            if self._stopped.is_set():
                raise concurrent.futures.CancelledError
            yield item


def _load(path: str, offset: int) -> Any:
    with open(path, "rb") as file:
        file.seek(offset)
        return pickle.load(file)

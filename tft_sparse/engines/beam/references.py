"""Hands Arrow batches from step to step by reference, where every worker is a thread.

Beam copies an element several times at each shuffle, in one thread. Batches never change, so a
number can travel in a batch's place.
"""

import contextlib
import io
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from tft_sparse.engines.passes import FOR_BEAM, Earlier, Once, Pass, Wrapped

_held: dict[str, dict[str, dict[int, pa.RecordBatch]]] = {}
"""By run, by pass and by number."""


@contextlib.contextmanager
def by_reference(passes: Sequence[Pass], scratch: str) -> Iterator[list[Pass]]:
    _held[scratch] = {}
    try:
        yield [each if isinstance(each, Once) else _Sharing(each, scratch) for each in passes]
    finally:
        del _held[scratch]


class _Sharing(Wrapped):
    def plan(self, earlier: Earlier) -> Iterable[Any]:
        _held[self.scratch] = {self.name: {}}  # The passes before it have ended.
        return self.inner.plan(earlier)

    def map(self, part: Any, earlier: Earlier) -> Iterator[tuple[int, Any]]:
        for key, value in self.inner.map(part, earlier):
            yield key, value if key == FOR_BEAM else self._pack(value)

    def merge(self, key: int, values: Iterable[bytes]) -> bytes:
        return self._pack(self.inner.merge(key, map(self._unpack, values)))

    def finish(self, merged: Iterable[tuple[int, Any]], earlier: Earlier) -> Any:
        pairs = ((key, value if key == FOR_BEAM else self._unpack(value)) for key, value in merged)
        return self.inner.finish(pairs, earlier)

    def beam_steps(self) -> Any:
        return self.inner.beam_steps()

    def _pack(self, value: Any) -> bytes:
        batches = _held[self.scratch][self.name]

        class Pickler(pickle.Pickler):
            def persistent_id(self, item: Any) -> int | None:
                if isinstance(item, pa.RecordBatch):
                    batches[id(item)] = item
                    return id(item)
                return None

        Pickler(packed := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
        return packed.getvalue()

    def _unpack(self, packed: bytes) -> Any:
        batches = _held[self.scratch][self.name]

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, number: int) -> pa.RecordBatch:
                return batches[number]

        return Unpickler(io.BytesIO(packed)).load()

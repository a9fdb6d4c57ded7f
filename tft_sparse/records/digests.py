"""Digests of a shard's rows, for the round trip. They are stored, so they must never change."""

import functools
from collections.abc import Sequence

import numpy as np
from numba import types

from tft_sparse.output.manifest import Shard
from tft_sparse.records import stable_hashes, wire
from tft_sparse.records.columns import Columns
from tft_sparse.records.stable_hashes import combined as combined
from tft_sparse.upstream.compiled import Bytes, Ints, compiled, inlined

_salt = functools.lru_cache(1 << 16)(stable_hashes.salt)


def feature_hashes(columns: Columns) -> np.ndarray:
    """A uint64 for each feature and row, from its keys, its values and their order."""
    nrows = len(next(iter(next(iter(columns.values())).values())))
    hashes = np.zeros((len(columns), nrows), np.uint64)
    for of_feature, stored in zip(hashes, columns.values(), strict=True):
        for key, lists in stored.items():
            _add_hashes(_salt(key), *wire.buffers(lists), of_feature)
    return hashes


def format_1_hashes(columns: Columns) -> np.ndarray:
    return np.stack([stable_hashes.combined(stored.items()) for stored in columns.values()])


@inlined
def _absorb(state: np.uint64, word: int) -> np.uint64:
    """One to one in each argument, so that no single change of a value can go unseen."""
    state = (state ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ state >> np.uint64(29)


@compiled(types.uint64, types.int64, Ints, Ints, Bytes, types.uint64[::1])
def _add_hashes(
    salt: np.uint64,
    kind: int,
    splits: np.ndarray,
    numbers: np.ndarray,
    content: np.ndarray,
    hashes: np.ndarray,
) -> None:
    for row in range(len(hashes)):
        start, stop = splits[row], splits[row + 1]
        state = _absorb(salt, stop - start)
        for at in range(start, stop):
            if kind == wire.INTS:
                state = _absorb(state, numbers[np.uint64(at)])
            elif kind == wire.FLOATS:
                state = _absorb(state, wire.little_endian(content, 4 * at, 4))
            else:
                first, end = numbers[at], numbers[at + 1]
                state = _absorb(state, end - first)
                for place in range(first, end, 8):
                    state = _absorb(state, wire.little_endian(content, place, min(end - place, 8)))
        hashes[row] += _absorb(state, 0)


class Digest:
    """Sums, modulo 2^64, over the rows of one shard."""

    def __init__(self, features: Sequence[str]) -> None:
        self._features = features
        self._rows = 0
        self._whole_rows = np.zeros(1, np.uint64)
        """Does not depend on the order of rows."""
        self._by_feature = np.zeros(len(features), np.uint64)
        """Does depend on it, so as to name a feature whose values merely changed rows."""

    def add(self, hashes: np.ndarray) -> None:
        first, self._rows = self._rows, self._rows + hashes.shape[1]
        self._whole_rows += stable_hashes.mix(hashes.sum(axis=0)).sum()
        self._by_feature += hashes @ (np.arange(first, self._rows, dtype=np.uint64) * 2 + 1)

    def shard(self, path: str, size: int, sha256: str) -> Shard:
        sums = zip(self._features, self._by_feature, strict=True) if self._rows else ()
        by_feature = {name: f"{digest:016x}" for name, digest in sums}
        return Shard(path, size, sha256, self._rows, f"{self._whole_rows[0]:016x}", by_feature)

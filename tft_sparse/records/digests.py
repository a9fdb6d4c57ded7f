"""Hashes of rows, for the round trip and for splits. They are stored, so they must never change."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tft_sparse.output.manifest import Shard
from tft_sparse.records.columns import Columns
from tft_sparse.rows import arrow_tensors

_MODULUS = 2**64


def row_hashes(column: pa.Array) -> np.ndarray:
    """A uint64 for each list, from its values and their order."""
    values = column.flatten()
    if pa.types.is_large_list(values.type):
        numbers = row_hashes(values)
    elif pa.types.is_large_binary(values.type):
        numbers = arrow_tensors.fingerprints(arrow_tensors.to_vector(values))
    else:
        numbers = values.to_numpy()
    return arrow_tensors.row_fingerprints(numbers, arrow_tensors.row_splits(column))


def combined(named_columns: Iterable[tuple[str, pa.Array]]) -> np.ndarray:
    """A uint64 for each row of these columns, whatever their order."""
    return _joined(_mix(row_hashes(column) ^ _salt(name)) for name, column in named_columns)


def _joined(hashes: Iterable[np.ndarray]) -> np.ndarray:
    return _mix(functools.reduce(np.add, hashes))


def _mix(hashes: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer: every input bit affects every output bit."""
    hashes = (hashes ^ (hashes >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ (hashes >> 27)) * np.uint64(0x94D049BB133111EB)
    return hashes ^ (hashes >> 31)


def _salt(name: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little"))


def feature_hashes(columns: Columns) -> dict[str, np.ndarray]:
    return {name: combined(lists.items()) for name, lists in columns.items()}


@dataclasses.dataclass
class Digest:
    """Sums over the rows of one shard."""

    rows: int = 0
    whole_rows: int = 0
    """Does not depend on the order of rows."""
    features: dict[str, int] = dataclasses.field(default_factory=dict)
    """Does depend on it, so as to name a feature whose values merely changed rows."""

    def add(self, hashes: dict[str, np.ndarray]) -> None:
        whole = _joined(hashes.values())
        places = np.arange(self.rows, self.rows + len(whole), dtype=np.uint64) * 2 + 1
        self.rows += len(whole)
        self.whole_rows = (self.whole_rows + int(whole.sum())) % _MODULUS
        for name, feature in hashes.items():
            self.features[name] = (self.features.get(name, 0) + int(feature @ places)) % _MODULUS

    def shard(self, path: str, size: int, sha256: str) -> Shard:
        features = {name: f"{digest:016x}" for name, digest in self.features.items()}
        return Shard(path, size, sha256, self.rows, f"{self.whole_rows:016x}", features)

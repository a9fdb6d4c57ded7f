"""Hashes of rows that decide their splits, and made format 1's digests. They must never change."""

import functools
import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tft_sparse.rows import arrow_tensors


def row_hashes(column: pa.Array) -> np.ndarray:
    """A uint64 for each list, from its values and their order."""
    values = column.flatten()
    if pa.types.is_large_list(values.type):
        numbers = row_hashes(values)
    elif pa.types.is_large_binary(values.type):
        numbers = arrow_tensors.fingerprints(arrow_tensors.to_vector(values))
    else:
        numbers = values.to_numpy()
    splits = arrow_tensors.row_splits(column) * numbers.itemsize
    rows = arrow_tensors.cut(numbers.view(np.uint8), splits[:-1], np.diff(splits))
    return arrow_tensors.fingerprints(rows).view(np.uint64)


def combined(named_columns: Iterable[tuple[str, pa.Array]]) -> np.ndarray:
    """A uint64 for each row of these columns, whatever their order."""
    return mix(
        functools.reduce(
            np.add, (mix(row_hashes(column) ^ salt(name)) for name, column in named_columns)
        )
    )


def mix(hashes: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer: every input bit affects every output bit."""
    hashes = (hashes ^ (hashes >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ (hashes >> 27)) * np.uint64(0x94D049BB133111EB)
    return hashes ^ (hashes >> 31)


def salt(name: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little"))

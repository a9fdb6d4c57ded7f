"""Dividing a batch among splits by a hash that never changes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tft_sparse.records import digests


def split_masks(
    batch: pa.RecordBatch, columns: Sequence[str], shares: Mapping[str, float], by_key: bool
) -> dict[str, np.ndarray]:
    # A key's name stays out of the hash, so that one user falls in one split in every table.
    hashes = digests.combined(("" if by_key else name, batch[name]) for name in columns)
    bounds = np.cumsum(list(shares.values()), dtype=np.float64)
    places = np.searchsorted(bounds[:-1] / bounds[-1], (hashes >> 11) / 2**53, side="right")
    return {name: places == place for place, name in enumerate(shares)}

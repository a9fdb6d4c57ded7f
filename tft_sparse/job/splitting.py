"""Dividing a batch among splits by a hash that never changes.

A column's inferred type can change from one day's data to the next: one NULL turns pandas' integers
into floats, and one `guest` turns them into text. So a whole number hashes as an int64 whichever
way it is stored. Other text hashes as its bytes, and other floats as float32.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.records import stable_hashes
from tft_sparse.rows import arrow_tensors
from tft_sparse.schema.limits import EXACT_IN_FLOAT32

_WHOLE_NUMBER = r"^(?P<digits>-?(?:0|[1-9][0-9]{0,18}))(?:\.0+)?$"


def split_places(
    batch: pa.RecordBatch, columns: Sequence[str], shares: Mapping[str, float], by_key: bool
) -> np.ndarray:
    """For each row, the index of its split among `shares`."""
    # A key's name stays out of the hash, so that one user falls in one split in every table.
    salts = [str(place or "") for place in range(len(columns))] if by_key else columns
    values = (_as_integers(batch[name]) for name in columns)
    hashes = stable_hashes.combined(zip(salts, values, strict=True))
    bounds = np.cumsum(list(shares.values()), dtype=np.float64)
    return np.searchsorted(bounds[:-1] / bounds[-1], (hashes >> 11) / 2**53, side="right")


def _as_integers(lists: pa.LargeListArray) -> pa.LargeListArray:
    """The same lists, with the integers whose bytes stand for their values."""
    values, offsets = lists.flatten(), arrow_tensors.row_splits(lists)
    if pa.types.is_large_list(values.type):
        values = _as_integers(values)
    elif pa.types.is_large_binary(values.type):
        values = _from_text(values)
    elif pa.types.is_floating(values.type):
        values, starts = _from_floats(values.to_numpy())
        offsets = starts[offsets]
    return pa.LargeListArray.from_arrays(offsets, values)


def _from_text(texts: pa.Array) -> np.ndarray:
    numbers = arrow_tensors.fingerprints(arrow_tensors.to_vector(texts)).astype(np.int64)
    # A regular expression is slow, and most text is ruled out by its first byte.
    maybe = pc.indices_nonzero(pc.and_(pc.greater(texts, b"-"), pc.less(texts, b":")))
    found = pc.extract_regex(texts.take(maybe), _WHOLE_NUMBER)
    wide = pa.decimal128(19)
    whole = found.drop_null().field("digits").cast(pa.string()).cast(wide)
    low, high = (pa.scalar(bound).cast(wide) for bound in (-(2**63), 2**63 - 1))
    fits = pc.and_(pc.greater_equal(whole, low), pc.less_equal(whole, high))
    places = maybe.filter(found.is_valid()).filter(fits)
    numbers[places.to_numpy()] = whole.filter(fits).cast(pa.int64()).to_numpy()
    return numbers


def _from_floats(floats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """32-bit words, two for an int64 or float64 and one for a float32, and each value's first."""
    floats = floats.astype(np.float64)
    whole = (floats == np.floor(floats)) & (np.abs(floats) < 2**63)
    long = whole | (np.isfinite(floats) & (np.abs(floats) >= EXACT_IN_FLOAT32))
    bits = floats.view(np.int64).copy()
    bits[whole] = floats[whole].astype(np.int64)
    words = bits.view(np.int32).reshape(-1, 2)
    words[~long, 0] = floats[~long].astype(np.float32).view(np.int32)
    used = np.stack([np.ones_like(long), long], axis=1)
    return words[used], np.concatenate([[0], np.cumsum(1 + long)])

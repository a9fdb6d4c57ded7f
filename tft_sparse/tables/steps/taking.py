"""Rows in another order. Arrow's `take` waits for each string's memory in turn, and is slow."""

import numpy as np
import pyarrow as pa

from tft_sparse.schema.arrow_compat import string_buffers
from tft_sparse.upstream.compiled import Bytes, Ints, compiled, prefetch

_AHEAD = 16
_WORD = 16
"""Strings are copied this many bytes at a time."""


def take(rows: pa.RecordBatch, places: np.ndarray) -> pa.RecordBatch:
    """As `rows.take(places)`, for places that are known to lie among the rows."""

    def taken(column: pa.Array) -> pa.Array:
        if column.type not in (pa.large_string(), pa.large_binary()) or column.null_count:
            return column.take(places)
        buffers = map(pa.py_buffer, _take_strings(*string_buffers(column), places))
        return pa.Array.from_buffers(column.type, len(places), [None, *buffers])

    return pa.RecordBatch.from_arrays(list(map(taken, rows.columns)), schema=rows.schema)


@compiled(Ints, Bytes, Ints)
def _take_strings(
    offsets: np.ndarray, text: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count = len(places)
    starts, ends = np.empty(count, np.int64), np.zeros(count + 1, np.int64)
    for n in range(count):
        starts[n] = offsets[places[n]]
        ends[n + 1] = ends[n] + offsets[places[n] + 1] - starts[n]
    taken = np.empty(ends[count] + _WORD, np.uint8)
    for n in range(count):
        prefetch(text, starts[min(n + _AHEAD, count - 1)])
        source, target, length = np.uint64(starts[n]), np.uint64(ends[n]), ends[n + 1] - ends[n]
        if length <= _WORD and starts[n] + _WORD <= len(text):  # The next overwrites any excess.
            for at in range(_WORD):
                taken[target + np.uint64(at)] = text[source + np.uint64(at)]
        else:
            for at in range(length):
                taken[target + np.uint64(at)] = text[source + np.uint64(at)]
    return ends, taken[: ends[count]]

"""Sorting one partition: in memory if it fits, and else by DuckDB, which spills to disk."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.schema import limits
from tft_sparse.schema.arrow_compat import concat_batches
from tft_sparse.tables.steps import sql

_HELD_BYTES = 128 << 20

Keyed = tuple[list[pa.Array], pa.RecordBatch]
"""What some rows are sorted by, and those rows."""


def in_order(pieces: Iterable[Keyed], scratch: str) -> Iterator[pa.RecordBatch]:
    """The rows of at least one piece, lowest keys first. Only a nested key may hold NULL."""
    pieces, held, size = iter(pieces), [], 0
    for keys, rows in pieces:
        held.append((keys, rows))
        size += rows.nbytes
        if size > _HELD_BYTES or any(pa.types.is_nested(key.type) for key in keys):
            return _by_duckdb(itertools.chain(_drained(held), pieces), scratch)
    return _in_memory(held)


def _drained(held: list[Keyed]) -> Iterator[Keyed]:
    while held:
        yield held.pop()


def _in_memory(pieces: list[Keyed]) -> Iterator[pa.RecordBatch]:
    """Several times as quick as DuckDB or Arrow, which compare whole keys again and again."""
    # The last key is a position, which this order of the pieces leaves sorted.
    pieces.sort(key=lambda piece: _numbers(piece[0][-1][:1])[0])
    columns = zip(*(keys for keys, _ in pieces), strict=True)
    order = _stable_order([_numbers(pa.concat_arrays(some)) for some in columns])
    rows = concat_batches([rows for _, rows in pieces])
    step = _batch_rows(len(rows), rows.nbytes)
    return (taken(rows, order[start : start + step]) for start in range(0, len(rows), step))


def taken(rows: pa.RecordBatch, places: np.ndarray) -> pa.RecordBatch:
    if len(rows) < limits.BATCH_ROWS:
        return rows.take(places)
    from tft_sparse.tables.steps import taking  # Loading compiled code pays only on many rows.

    return taking.take(rows, places)


def _numbers(key: pa.Array) -> np.ndarray:
    """Integers in the key's order."""
    if pa.types.is_temporal(key.type) and key.type.bit_width == 64:
        key = key.view(pa.int64())
    if not pa.types.is_integer(key.type):
        encoded = key.dictionary_encode()
        key = pc.rank(encoded.dictionary, tiebreaker="dense").take(encoded.indices)
    return key.to_numpy()


def _stable_order(keys: list[np.ndarray]) -> np.ndarray:
    """As `np.lexsort(keys[::-1])`, by NumPy's vectorized sort of plain 64-bit words.

    Each word is a piece of a key above the row's place so far, from the least significant piece up.
    """
    order = np.arange(len(keys[0]))
    places, place_bits = order.astype(np.uint64), len(order).bit_length()
    for key in reversed(keys):
        offsets = key.astype(np.uint64) - key.min(keepdims=True).astype(np.uint64)
        for shift in range(0, int(offsets.max()).bit_length(), 64 - place_bits):
            words = offsets[order] >> shift << place_bits | places
            if (words[1:] < words[:-1]).any():
                words.sort()
                order = order[(words & (1 << place_bits) - 1).view(np.int64)]
    return order


def _by_duckdb(pieces: Iterable[Keyed], scratch: str) -> Iterator[pa.RecordBatch]:
    count = size = 0
    with sql.spilling(scratch) as connection:
        for keys, rows in pieces:
            # The user's names stay out of the SQL.
            by = {f"k{at}": key for at, key in enumerate(keys)}
            values = {f"v{at}": column for at, column in enumerate(rows.columns)}
            relation = connection.from_arrow(pa.table(by | values))
            (relation.insert_into if count else relation.create)("piled")
            count, size = count + len(rows), size + rows.nbytes
        query = f"SELECT {', '.join(values)} FROM piled ORDER BY {', '.join(by)}"
        for batch in connection.sql(query).to_arrow_reader(_batch_rows(count, size)):
            yield batch.rename_columns(rows.schema.names).cast(rows.schema)


def _batch_rows(rows: int, size: int) -> int:
    return max(1, min(8 * limits.BATCH_ROWS, limits.BATCH_BYTES * rows // max(size, 1)))

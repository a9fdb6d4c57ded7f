"""Sorting one partition: in memory if it fits, and else by DuckDB, which spills to disk."""

import itertools
from collections.abc import Iterable, Iterator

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
    """Over twice as quick as DuckDB on text keys, since each distinct one is compared only once."""
    columns = zip(*(keys for keys, _ in pieces), strict=True)
    keys = {str(at): _ranked(pa.concat_arrays(some)) for at, some in enumerate(columns)}
    order = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys])
    rows = concat_batches([rows for _, rows in pieces])
    step = _batch_rows(len(rows), rows.nbytes)
    return (rows.take(order[start : start + step]) for start in range(0, len(rows), step))


def _ranked(key: pa.Array) -> pa.Array:
    """Text as numbers in the same order."""
    if pa.types.is_primitive(key.type):
        return key
    encoded = key.dictionary_encode()
    return pc.rank(encoded.dictionary).take(encoded.indices)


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

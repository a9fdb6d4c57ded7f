"""Blocks from data that is in Arrow's form already: in memory, or in Parquet, ORC and IPC files."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.schema import limits
from tft_sparse.tables.batches import SourceRows, numbered_from


@dataclasses.dataclass(frozen=True)
class RangeIndex:
    """A named pandas index that counts evenly. pandas stores it in the metadata alone."""

    name: str
    start: int
    step: int

    def values(self, row: int, count: int) -> pa.Array:
        return pa.array(self.start + self.step * np.arange(row, row + count, dtype=np.int64))


def range_index(schema: pa.Schema, count_rows: Callable[[], int]) -> RangeIndex | None:
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and isinstance(name := index.get("name"), str):
            # Metadata outlives the rows that it describes, when they are filtered or divided.
            is_current = len(range(index["start"], index["stop"], index["step"])) == count_rows()
            if is_current and schema.get_field_index(name) < 0:
                return RangeIndex(name, index["start"], index["step"])
    return None


def one_batch(table: pa.Table) -> pa.RecordBatch:
    batches = table.combine_chunks().to_batches()
    return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)


def blocks(batches: Iterable[pa.RecordBatch], file: str, first: int) -> Iterator[SourceRows]:
    """Cuts batches of any size, of which the first starts at the row numbered `first`."""
    for batch in batches:
        size = max(sum(map(_decoded_bytes, batch.columns)), 1)
        rows = min(limits.BATCH_ROWS, max(limits.BATCH_BYTES * len(batch) // size, 1))
        yield from SourceRows(batch, file, numbered_from(first)).cut(rows)
        first += len(batch)


def longest_entry(array: pa.Array) -> int:
    """The most bytes that one value of a dictionary within this array decodes to."""
    if isinstance(array, pa.StructArray):
        return max(map(longest_entry, array.flatten()), default=0)
    if isinstance(array, pa.DictionaryArray):
        texts = (pa.StringArray, pa.BinaryArray, pa.LargeStringArray, pa.LargeBinaryArray)
        is_text = isinstance(array.dictionary, texts)
        return (pc.max(pc.binary_length(array.dictionary)).as_py() or 0) if is_text else 0
    return longest_entry(array.values) if hasattr(array, "values") else 0


def stored_bytes(rows: pa.Array | pa.Table) -> int:
    try:
        return rows.nbytes
    except pa.ArrowTypeError:  # Older versions cannot measure a slice of string views.
        return rows.get_total_buffer_size()


def _decoded_bytes(array: pa.Array) -> int:
    return stored_bytes(array) + longest_entry(array) * len(array)

"""Joining batches, which the oldest supported pyarrow cannot do."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa


def concat_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """The batches' rows in fresh buffers, so that no value stays hidden behind a slice."""
    if not batches[0].num_columns:
        return blank_batch(sum(map(len, batches)))
    return pa.RecordBatch.from_struct_array(
        pa.concat_arrays([batch.to_struct_array() for batch in batches])
    )


def joined(
    batches: Iterable[pa.RecordBatch], enough_rows: int, enough_bytes: int
) -> Iterator[pa.RecordBatch]:
    """Joins small batches of one schema, until they have enough rows or bytes."""
    held: list[pa.RecordBatch] = []
    rows = size = 0

    def whole() -> pa.RecordBatch:
        nonlocal held, rows, size
        some, held, rows, size = held, [], 0, 0
        return some[0] if len(some) == 1 else concat_batches(some)

    for batch in batches:
        if held and batch.schema != held[0].schema:
            yield whole()
        held.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= enough_rows or size >= enough_bytes:
            yield whole()
    if held:
        yield whole()


def blank_batch(rows: int) -> pa.RecordBatch:
    """A batch with rows but no columns."""
    return pa.record_batch([pa.nulls(rows)], names=[""]).select([])


def string_buffers(values: pa.LargeBinaryArray) -> tuple[np.ndarray, np.ndarray]:
    """Where each string starts and the last one ends, and the bytes in which they lie."""
    _, offsets, content = values.buffers()
    splits = np.frombuffer(offsets, np.int64, len(values) + 1, values.offset * 8)
    return splits, np.frombuffer(content or b"", np.uint8)

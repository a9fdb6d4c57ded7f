"""What the oldest supported pyarrow lacks."""

from collections.abc import Sequence

import pyarrow as pa


def concat_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """The batches' rows in fresh buffers, so that no value stays hidden behind a slice."""
    if not batches[0].num_columns:
        return blank_batch(sum(map(len, batches)))
    return pa.RecordBatch.from_struct_array(
        pa.concat_arrays([batch.to_struct_array() for batch in batches])
    )


def blank_batch(rows: int) -> pa.RecordBatch:
    """A batch with rows but no columns."""
    return pa.record_batch([pa.nulls(rows)], names=[""]).select([])

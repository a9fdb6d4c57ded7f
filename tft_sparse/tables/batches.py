"""What reading a table gives: batches of features, and the rows that were set aside."""

import dataclasses
from typing import Any

import pyarrow as pa


@dataclasses.dataclass(frozen=True)
class RejectedRow:
    file: str
    row: int
    """Counted from 1 within the file, as the user would count it."""
    column: str | None
    reason: str
    content: Any
    """The row as read, in a form that `json.dumps` takes."""


@dataclasses.dataclass(frozen=True)
class FeatureRows:
    """Consecutive rows of a table.

    Each column has its feature's `arrow_type`, no NULL at any level, and is compact at every
    level: offsets start at 0 and no value is hidden behind a slice.
    """

    batch: pa.RecordBatch
    rejected: tuple[RejectedRow, ...] = ()

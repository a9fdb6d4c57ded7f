"""What a table's columns become: the contract between readers and the job."""

import dataclasses
from typing import Any, Literal

import pyarrow as pa

DType = Literal["int64", "float32", "string"]
VALUE_TYPES = {"int64": pa.int64(), "float32": pa.float32(), "string": pa.large_binary()}


@dataclasses.dataclass(frozen=True)
class Feature:
    """One input of `preprocessing_fn`."""

    dtype: DType
    depth: int
    """0 for a dense tensor, 1 for a SparseTensor, 2 or more for a RaggedTensor's ragged rank."""
    shape: tuple[int, ...] = ()
    """A dense feature's shape without the batch."""

    @property
    def arrow_type(self) -> pa.DataType:
        """Always a list per row, as tfx-bsl expects; a dense row holds all its values flat."""
        arrow_type = VALUE_TYPES[self.dtype]
        for _ in range(max(self.depth, 1)):
            arrow_type = pa.large_list(arrow_type)
        return arrow_type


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
class Chunk:
    """Consecutive rows of a table.

    Each column has its feature's `arrow_type`, no NULL at any level, and is compact at every
    level: offsets start at 0 and no value is hidden behind a slice.
    """

    batch: pa.RecordBatch
    rejected: tuple[RejectedRow, ...] = ()

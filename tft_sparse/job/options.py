"""How to write an output."""

import dataclasses
import numbers
from typing import Literal

from tft_sparse.errors import Error


@dataclasses.dataclass(frozen=True)
class WriteOptions:
    compression: Literal["gzip"] | None = None
    shard_size: float = 256
    """The most megabytes of records in one shard, before compression."""
    batch_check: bool = True
    """Whether sample rows must give the same result alone as in their batch."""

    def __post_init__(self) -> None:
        if self.compression not in (None, "gzip"):
            raise Error(f"--compression can only be gzip, not {self.compression!r}.")
        if not (isinstance(self.shard_size, numbers.Real) and 0 < self.shard_size < 1e9):
            raise Error(f"--shard-size is in megabytes, above 0, not {self.shard_size!r}.")

    @property
    def shard_bytes(self) -> int:
        return max(1, int(self.shard_size * 1e6))

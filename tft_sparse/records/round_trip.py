"""The check that what was written is what the transform gave."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tft_sparse.errors import Error
from tft_sparse.output.manifest import Shard
from tft_sparse.records import digests, parsing
from tft_sparse.records.columns import Columns, to_columns
from tft_sparse.records.specs import Spec, lists_as_ragged, parsing_spec

_BATCH_BYTES, _BYTES_PER_FEATURE, _MOST_BYTES = 2 << 20, 64 << 10, 30 << 20


def check_shard_of(shard: Shard, features: Any, format_version: Any) -> int:
    """As `check_shard`, for a shard of a finished output. Gives the number of rows."""
    hashes = digests.format_1_hashes if format_version == 1 else digests.feature_hashes
    check_shard(shard, parsing_spec(features), hashes)
    return shard.rows


def check_shard(
    shard: Shard,
    specs: Mapping[str, Spec],
    hashes: Callable[[Columns], np.ndarray] = digests.feature_hashes,
) -> None:
    """Reads the shard back, and compares it with the digest taken before encoding."""
    digest, specs = digests.Digest(list(specs)), lists_as_ragged(specs)
    # A batch should fit the processor's cache, but each feature costs some calls per batch.
    batch_bytes = min(_BATCH_BYTES + len(specs) * _BYTES_PER_FEATURE, _MOST_BYTES)
    for nrows, tensors in parsing.read_shard(shard.path, specs, batch_bytes):
        digest.add(hashes(to_columns(tensors, specs, nrows)))
    read = digest.shard(shard.path, shard.bytes, shard.sha256)
    if (read.rows, read.digest) == (shard.rows, shard.digest):
        return
    names = _names(n for n in specs if read.feature_digests.get(n) != shard.feature_digests.get(n))
    if read.rows != shard.rows:
        fault = "lost" if read.rows < shard.rows else "doubled"
        raise Error(
            f"round trip failed: {shard.rows} rows were written to {shard.path} and {read.rows} "
            f"read back. Records were {fault}, with their values of {names}."
        )
    raise Error(
        f"round trip failed: values of {names} in {shard.path} changed, or moved within their "
        "row or to another, after the transform gave them."
    )


def _names(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:10]) + (f" and {len(quoted) - 10} more" if len(quoted) > 10 else "")

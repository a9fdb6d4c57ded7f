"""The check that what was written is what the transform gave."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.output.manifest import Shard
from tft_sparse.records import digests, parsing
from tft_sparse.records.columns import to_columns
from tft_sparse.records.specs import Spec, lists_as_ragged, parsing_spec

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 16_384


def check_shard_of(shard: Shard, features: Any) -> int:
    """As `check_shard`, for a finished output's features. Gives the number of rows."""
    check_shard(shard, parsing_spec(features))
    return shard.rows


def check_shard(shard: Shard, specs: Mapping[str, Spec]) -> None:
    """Reads the shard back, and compares it with the digest taken before encoding."""
    digest, specs = digests.Digest(), lists_as_ragged(specs)
    # Each feature costs a few dozen calls per batch, so wide rows come in larger batches.
    batch_bytes = _BATCH_BYTES * min(1 + len(specs) // 250, 8)
    batch_size = min(max(1, batch_bytes * shard.rows // max(shard.bytes, 1)), _BATCH_ROWS)
    try:
        for nrows, tensors in parsing.read_shard(shard.path, specs, batch_size):
            digest.add(digests.feature_hashes(to_columns(tensors, specs, nrows)))
    except tf.errors.OpError as error:
        raise Error(f"round trip failed: cannot read {shard.path}: {error.message}") from None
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

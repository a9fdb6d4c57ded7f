"""The checks that what was written is what the transform gave."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.output.manifest import Shard
from tft_sparse.records import digests, parsing
from tft_sparse.records.columns import Columns, to_columns, values_of
from tft_sparse.records.specs import Spec, lists_as_ragged

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 16_384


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


def check_rows_alone(together: Columns, alone: Callable[[int], Columns], most: int) -> int:
    """Checks that up to `most` rows give the same result alone as in their batch; how many."""
    values = values_of(together)
    sizes = np.sum([lists.value_lengths().to_numpy() for lists in values.values()], axis=0)
    sample = _sample(sizes, most)
    for row in sample:
        for name, lists in alone(row).items():
            for key, single in lists.items():
                in_batch = together[name][key][row].values
                if not _same(in_batch, single[0].values):
                    raise Error(
                        f"round trip failed: output {name!r} depends on the rest of its batch, so "
                        f"serving would disagree with the files. One row gives {_brief(in_batch)} "
                        f"in its batch and {_brief(single[0].values)} alone. Use an analyzer for "
                        "anything computed across rows. If the function is random on purpose, "
                        "pass --no-batch-check (batch_check=False)."
                    )
    return len(sample)


def _sample(sizes: np.ndarray, most: int) -> list[int]:
    """The rows most likely to show a fault come first: shortest, last and longest."""
    spread = np.linspace(0, len(sizes) - 1, most).astype(int).tolist()
    rows = [int(sizes.argmin()), len(sizes) - 1, int(sizes.argmax()), *spread]
    return list(dict.fromkeys(rows))[:most]


def _same(first: pa.Array, second: pa.Array) -> bool:
    if not pa.types.is_floating(first.type) or len(first) != len(second):
        return first.equals(second)
    # Vectorized and scalar kernels may round differently.
    return np.allclose(first.to_numpy(), second.to_numpy(), rtol=1e-4, atol=1e-6, equal_nan=True)


def _brief(values: pa.Array) -> str:
    shown = ", ".join(repr(value)[:40] for value in values[:8].to_pylist())
    return f"[{shown}, ...] ({len(values)} values)" if len(values) > 8 else f"[{shown}]"


def _names(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:10]) + (f" and {len(quoted) - 10} more" if len(quoted) > 10 else "")

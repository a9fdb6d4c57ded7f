"""The check that a row's result does not depend on the rest of its batch."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.records.columns import Columns, values_of

Transform = Callable[[pa.RecordBatch], Columns]


def check_alone(transform: Transform, batch: pa.RecordBatch, outputs: Columns, most: int) -> int:
    """Transforms up to `most` rows one at a time, and says how many it took."""
    lengths = [lists.value_lengths().to_numpy() for lists in values_of(outputs).values()]
    sizes = np.sum(lengths, axis=0)
    spread = np.linspace(0, len(sizes) - 1, most).astype(int).tolist()
    # The rows most likely to show a fault come first: shortest, last and longest.
    rows = [int(sizes.argmin()), len(sizes) - 1, int(sizes.argmax()), *spread]
    sample = list(dict.fromkeys(rows))[:most]
    for row in sample:
        _compare(transform(batch[row : row + 1]), outputs, [row])
    return len(sample)


def check_every_column(
    transform: Transform, batch: pa.RecordBatch, outputs: Columns, columns: Sequence[str]
) -> None:
    """Transforms a few rows apart from the rest, among them one with a value for each column.

    It takes one call however many columns there are, so every batch can afford it.
    """
    rows = set()
    for name in columns:
        lengths = np.diff(batch[name].offsets.to_numpy())
        if len(filled := lengths[lengths > 0]):
            # A short row shows a dependence on the batch's width, and of sorted rows, one a third
            # of the way along is neither their least, their greatest nor their mean.
            shortest = np.flatnonzero(lengths == filled.min())
            rows.add(int(shortest[len(shortest) // 3]))
    if 0 < len(rows) < len(batch):
        _compare(transform(batch.take(sorted(rows))), outputs, sorted(rows))


def _compare(apart: Columns, together: Columns, rows: list[int]) -> None:
    places = pa.array(rows)
    for name, stored in apart.items():
        for key, lists in stored.items():
            whole = together[name][key]
            in_batch = whole.take(places) if rows[1:] else whole.slice(rows[0], 1)
            if not _same(in_batch, lists):
                at = next(
                    i for i in range(len(rows)) if not _same(in_batch[i : i + 1], lists[i : i + 1])
                )
                raise Error(
                    f"round trip failed: output {name!r} depends on the rest of its batch, so "
                    f"serving would disagree with the files. One row gives {_brief(in_batch[at])} "
                    f"in its batch and {_brief(lists[at])} apart from it. Use an analyzer for "
                    "anything computed across rows. If the function is random on purpose, "
                    "pass --no-batch-check."
                )


def _same(first: pa.Array, second: pa.Array) -> bool:
    if first.equals(second):
        return True
    if not pa.types.is_floating(first.type.value_type):
        return False
    # Vectorized and scalar kernels may round differently.
    return first.value_lengths().equals(second.value_lengths()) and np.allclose(
        first.flatten().to_numpy(), second.flatten().to_numpy(), 1e-4, 1e-6, equal_nan=True
    )


def _brief(row: pa.Scalar) -> str:
    shown = ", ".join(repr(value)[:40] for value in row.values[:8].to_pylist())
    return f"[{shown}, ...] ({len(row)} values)" if len(row) > 8 else f"[{shown}]"

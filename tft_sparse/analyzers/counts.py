"""Exact counts of small integers, such as row lengths and ids."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tft_sparse.analyzers.combining import Summarizer, Summary, run_starts


@dataclasses.dataclass(frozen=True)
class Counts(Summarizer):
    """Summarizes one int64 vector as its distinct values, in order, and their counts."""

    def empty(self) -> Summary:
        return {"value": np.empty(0, np.int64), "count": np.empty(0, np.int64)}

    def summarize(self, batch: Sequence[np.ndarray]) -> Summary:
        values, counts = np.unique(batch[0], return_counts=True)
        return {"value": values, "count": counts}

    def merge(self, joined: Summary) -> Summary:
        order = np.argsort(joined["value"], kind="stable")
        values = joined["value"][order]
        starts = run_starts(values)
        return {"value": values[starts], "count": np.add.reduceat(joined["count"][order], starts)}

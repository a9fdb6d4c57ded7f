"""A bounded summary of a column's distribution that does not depend on the order of its values.

A bin holds the values that agree in their leading `precision` significant bits, and remembers
their count, least and greatest. `precision` is the highest that needs at most MAX_BINS bins, so
up to that many distinct values each have a bin of their own.
"""

import bisect
import dataclasses
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tft_sparse.analyzers.arguments import finite
from tft_sparse.analyzers.combining import Summarizer, Summary, run_starts

MAX_BINS = 2**16
_FULL_PRECISION = 63


@dataclasses.dataclass(frozen=True)
class Histogram(Summarizer):
    dtype: str

    def empty(self) -> Summary:
        return self.summarize([np.empty(0, self.dtype)])

    def summarize(self, batch: Sequence[np.ndarray]) -> Summary:
        # Adding 0 turns -0.0 into 0.0.
        values, counts = np.unique(finite(batch[0])[0] + 0, return_counts=True)
        return _binned(values, values, counts, _FULL_PRECISION)

    def merge(self, joined: Summary) -> Summary:
        order = np.argsort(joined["low"], kind="stable")
        low, high, counts = (joined[name][order] for name in ("low", "high", "count"))
        return _binned(low, high, counts, int(joined["precision"].min()))


class Ranking:
    """The column in sorted order, as far as its histogram tells. An empty one reads as one 0."""

    def __init__(self, summary: Summary) -> None:
        self._low, self._high = summary["low"].tolist() or [0], summary["high"].tolist() or [0]
        self._starts = [0, *(np.cumsum(summary["count"]).tolist() or [1])]
        self.last_rank: int = self._starts[-1] - 1

    def value(self, rank: Fraction) -> Fraction:
        """Between two ranks it interpolates linearly, as NumPy's `quantile` does."""
        whole, part = divmod(rank, 1)
        below = self._value_at(whole)
        return below + part * (self._value_at(whole + 1) - below) if part else below

    def middle_rank(self, rank: Fraction) -> Fraction:
        """The middle of the run of equal values that `rank` is in; itself if it is in none."""
        place, first, last = self._bin_of(int(rank))
        tied = self._low[place] == self._high[place] and rank <= last
        return Fraction(first + last, 2) if tied else rank

    def _value_at(self, rank: int) -> Fraction:
        place, first, last = self._bin_of(rank)
        low, high = Fraction(self._low[place]), Fraction(self._high[place])
        return low + (high - low) * (rank - first) / max(last - first, 1)

    def _bin_of(self, rank: int) -> tuple[int, int, int]:
        place = bisect.bisect_right(self._starts, rank) - 1
        return place, self._starts[place], self._starts[place + 1] - 1


def _binned(low: np.ndarray, high: np.ndarray, counts: np.ndarray, precision: int) -> Summary:
    """Joins neighbouring bins, given in order, at `precision` or as much less as it takes."""
    bits, significant = _significant_bits(low)
    differences = bits[1:] ^ bits[:-1]

    def overflows(kept: int) -> bool:
        return int(np.count_nonzero(differences & ~(significant[1:] >> kept))) >= MAX_BINS

    if overflows(precision):
        precision = bisect.bisect_left(range(precision), True, key=overflows) - 1
    starts = run_starts(bits & ~(significant >> precision))
    return {
        "low": low[starts],
        "high": np.maximum.reduceat(high, starts),
        "count": np.add.reduceat(counts, starts),
        "precision": np.array([precision]),
    }


def _significant_bits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bits as an int64, and a mask of those that follow its sign and magnitude."""
    if values.dtype.kind == "f":
        return values.astype(np.float64).view(np.int64), np.full(len(values), 2**52 - 1)
    mask = values ^ (values >> 63)
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift
    return values, mask >> 1

"""Exact counts, extremes, sums and sums of squares, for a column or for each of its keys.

Sums are Python integers, in units of the smallest step of the column's type. Rounding happens
once, at the end, so it cannot depend on the order in which values arrived.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tft_sparse.analyzers.arguments import finite
from tft_sparse.analyzers.combining import Summarizer, Summary, run_starts

NO_KEY = -(2**63)
"""The key of values that have none. It sorts first."""

_REDUCERS = {"key": np.minimum, "min": np.minimum, "max": np.maximum}
# One limb holds a float32's mantissa, and a chunk's sum of products of two limbs fits in int64.
_LIMB_BITS = 24
_CHUNK = 2**15 - 1


@dataclasses.dataclass(frozen=True)
class Moments(Summarizer):
    """Summarizes `(values,)` or `(values, keys)`, with one entry for each key."""

    dtype: str
    with_sums: bool = True

    def empty(self) -> Summary:
        return self.summarize([np.empty(0, self.dtype)])

    def summarize(self, batch: Sequence[np.ndarray]) -> Summary:
        values, *keys = finite(*batch)
        if keys:
            distinct, groups = _factorize(keys[0])
            summary = {"key": distinct, "count": np.bincount(groups)}
            for name in ("min", "max"):
                summary[name] = np.empty(len(distinct), values.dtype)
                summary[name][groups] = values
                _REDUCERS[name].at(summary[name], groups, values)
        else:
            groups = np.zeros(len(values), np.intp)
            start = groups[:1]
            summary = {
                "key": start + NO_KEY,
                "count": start + len(values),
                "min": np.minimum.reduceat(values, start),
                "max": np.maximum.reduceat(values, start),
            }
        if self.with_sums:
            summary["sum"], summary["squares"] = sums = np.zeros((2, len(summary["key"])), object)
            for at in range(0, len(values), _CHUNK):
                _add_sums(sums, values[at : at + _CHUNK], groups[at : at + _CHUNK])
        return summary

    def merge(self, joined: Summary) -> Summary:
        order = np.argsort(joined["key"], kind="stable")
        starts = run_starts(joined["key"][order])
        return {
            name: _REDUCERS.get(name, np.add).reduceat(vector[order], starts)
            for name, vector in joined.items()
        }

    def whole_column_first(self, summary: Summary) -> Summary:
        """An entry for the whole column, all zeros if it is empty, and then the keys in order."""
        if not len(summary["key"]):
            summary = {name: np.zeros(1, vector.dtype) for name, vector in summary.items()}
            summary["key"][:] = NO_KEY
        whole = self.merge({**summary, "key": np.full_like(summary["key"], NO_KEY)})
        by_key = self.merge(summary)
        keyed = by_key["key"] != NO_KEY
        result = {name: np.concatenate([whole[name], by_key[name][keyed]]) for name in summary}
        # Which of 0.0 and -0.0 is the extreme would depend on their order.
        return {**result, "min": result["min"] + 0, "max": result["max"] + 0}

    def mean(self, summary: Summary) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's mean, as an exact numerator and denominator."""
        counts = np.maximum(summary["count"], 1).astype(object)
        return summary["sum"], counts << _fraction_bits(np.dtype(self.dtype))

    def deviation(self, summary: Summary) -> np.ndarray:
        """Each entry's population standard deviation."""
        sums, denominators = self.mean(summary)
        spread = summary["squares"] * summary["count"].astype(object) - sums * sums
        roots = np.frompyfunc(math.isqrt, 1, 1)(spread << 128)
        return (roots / (denominators << 64)).astype(np.float64)


def _fraction_bits(dtype: np.dtype) -> int:
    """How far to shift a value left so that even the smallest has a whole mantissa."""
    if dtype.kind != "f":
        return 0
    return 2 * np.finfo(dtype).nmant - np.finfo(dtype).minexp


def _factorize(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    encoded = pa.array(keys).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy().astype(np.intp)


def _add_sums(sums: np.ndarray, values: np.ndarray, groups: np.ndarray) -> None:
    """Adds each value to `sums[0, group]`, and its square to `sums[1, group]`."""
    if values.dtype.kind != "f":
        cells, places = _factorize(groups) if sums.shape[1] > 1 else (groups[:1], groups)
        sums[:, cells] += _integer_sums(values, places, len(cells))
        return
    # Floats with one exponent add up as integers, so each group gets a cell for each exponent.
    digits = np.finfo(values.dtype).nmant + 1
    fractions, exponents = np.frexp(values)
    lowest = int(exponents.min())
    span = int(exponents.max()) - lowest + 1
    cells, places = np.arange(span), np.subtract(exponents, lowest, dtype=np.intp)
    if sums.shape[1] > 1:
        cells, places = _factorize(groups * span + places)
    mantissas = (fractions * 2.0**digits).astype(np.int64)
    totals, squares = _integer_sums(mantissas, places, len(cells))
    shifts = (cells % span + (lowest - digits + _fraction_bits(values.dtype))).astype(object)
    np.add.at(sums[0], cells // span, totals << shifts)
    np.add.at(sums[1], cells // span, squares << 2 * shifts)


def _integer_sums(values: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    def total(terms: np.ndarray) -> np.ndarray:
        if size == 1:
            return terms.sum(keepdims=True).astype(object)
        totals = np.zeros(size, np.int64)
        np.add.at(totals, groups, terms)
        return totals.astype(object)

    limbs = []
    for _ in range((max(-int(values.min()), int(values.max())) >> 1).bit_length() // _LIMB_BITS):
        limbs.append(values & (2**_LIMB_BITS - 1))
        values = values >> _LIMB_BITS
    limbs.append(values)
    sums = np.zeros((2, size), object)
    for i, limb in enumerate(limbs):
        sums[0] += total(limb) << (i * _LIMB_BITS)
    for i, j in itertools.combinations_with_replacement(range(len(limbs)), 2):
        sums[1] += total(limbs[i] * limbs[j]) << ((i + j) * _LIMB_BITS + (i != j))
    return sums

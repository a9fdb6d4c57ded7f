"""Distances from 0 to 1 between two distributions.

Two samples of one distribution never match, least of all small ones. So each distance leaves out
what chance explains, and stretches the rest to end at 1 again.
"""

import math
from collections.abc import Hashable, Mapping

import numpy as np

Counted = tuple[np.ndarray, np.ndarray]
"""Distinct numbers in order, and how often each occurs."""


def between_numbers(a: Counted, b: Counted, rows: tuple[int, int]) -> float:
    """The Kolmogorov-Smirnov distance. Values of one row count as no more than one draw."""
    if not (a[1].any() and b[1].any()):
        return 0.0
    points = np.concatenate([a[0], b[0]])
    below_a, below_b = (
        np.concatenate([[0], np.cumsum(times) / times.sum()])[
            np.searchsorted(numbers, points, side="right")
        ]
        for numbers, times in (a, b)
    )
    draws = min(a[1].sum(), rows[0]), min(b[1].sum(), rows[1])
    # Chance exceeds this one time in a thousand.
    chance = 1.95 * math.sqrt(1 / draws[0] + 1 / draws[1])
    return _beyond(min(chance, 0.9), float(np.abs(below_a - below_b).max()))


def between_categories(
    a: Mapping[Hashable, int], b: Mapping[Hashable, int], rows: tuple[int, int]
) -> float:
    """The total variation distance: the share of values that would have to change."""
    keys = list({**a, **b})
    in_a, in_b = (np.array([counts.get(key, 0) for key in keys], np.int64) for counts in (a, b))
    if not (in_a.any() and in_b.any()):
        return 0.0
    # Chance is found by dealing the pooled values out again, in clumps as large as a row, since
    # a row may repeat one value.
    pooled = in_a + in_b
    clumps = np.maximum(pooled // max(pooled.sum() / sum(rows), 1), 1).astype(np.int64)
    dealt = np.random.default_rng(0).binomial(clumps, in_a.sum() / pooled.sum(), (30, len(keys)))
    dealt_a = dealt * (pooled / clumps)
    by_chance = _variation(dealt_a, pooled - dealt_a)
    return _beyond(by_chance.mean() + 3 * by_chance.std(), float(_variation(in_a, in_b)))


def _variation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shares_a, shares_b = (x / np.maximum(x.sum(axis=-1, keepdims=True), 1e-9) for x in (a, b))
    return np.abs(shares_a - shares_b).sum(axis=-1) / 2


def _beyond(chance: float, measured: float) -> float:
    return round(float((measured - chance) / (1 - chance)), 3) if measured > chance + 1e-9 else 0.0

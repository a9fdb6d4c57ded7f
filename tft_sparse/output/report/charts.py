"""A feature's histograms and top values, as plain data for a template to draw."""

import collections
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tft_sparse.output.report.figures import count, number, percent
from tft_sparse.output.report.tally import COUNTED, EXACT_LENGTHS, FeatureTally, bin_start

_TOP = 6
_MOST_BARS = 32


class Histogram(NamedTuple):
    title: str
    bars: dict[str, list[tuple[int, str]]]
    """By split: each bar's height in percent, and what it stands for."""
    axis: tuple[str, str, str]
    starts_with_empty_rows: bool = False


class Top(NamedTuple):
    title: str
    shares: list[tuple[str | bytes, float]]


def lengths(tallies: Mapping[str, FeatureTally]) -> Histogram | None:
    """Only for rows that may hold several values. Empty rows always have a bar of their own."""
    tallies = {split: tally for split, tally in tallies.items() if tally.rows}
    if (longest := max((tally.longest for tally in tallies.values()), default=0)) < 2:
        return None
    first = next(iter(tallies.values()))
    if longest < EXACT_LENGTHS:
        edges = [0, *range(1, longest + 1, 1 + longest // _MOST_BARS), longest + 1]
    else:
        edges = [0, *(1 << power for power in range(longest.bit_length())), longest + 1]
    rows = {}
    for split, tally in tallies.items():
        starts = [bin_start(index) for index in range(len(tally.length_bins))]
        rows[split] = np.histogram(starts, edges, weights=tally.length_bins)[0]
    names = [f"length {name}" for name in _whole_ranges(edges)]
    title = "Row lengths" + _without_padding(first, any(t.blanks for t in tallies.values()))
    axis = ("0", "doubling steps" if longest >= EXACT_LENGTHS else "", number(longest))
    return Histogram(title, _bars(rows, names, lambda n, _: count(n, "row")), axis, True)


def values(tallies: Mapping[str, FeatureTally]) -> Histogram | None:
    """The finite numbers of each split, on one axis."""
    first = next(iter(tallies.values()))
    if first.feature.dtype == "string" or first.holds_ids:
        return None
    found = {}
    for split, tally in tallies.items():
        numbers, times = tally.numbers()
        if (finite := np.isfinite(numbers)).any():
            found[split] = numbers[finite].astype(np.float64), times[finite]
    if not found:
        return None
    least, greatest = min(x[0] for x, _ in found.values()), max(x[-1] for x, _ in found.values())
    if least == greatest:
        return None
    # A few outliers would squeeze all else into one bar, so they join the bars at the ends.
    middles = [quantiles(*each, [0.01, 0.99]) for each in found.values()]
    low, high = min(each[0] for each in middles), max(each[1] for each in middles)
    if low == high or greatest - least < 2 * (high - low):
        low, high = least, greatest
    if first.feature.dtype == "int64":
        low, high = int(low), int(high)
        step = math.ceil((high - low + 1) / _MOST_BARS)
        high = min(high + (low - high - 1) % step, int(greatest))  # The last bar is as wide too.
        edges: Sequence[float] = [*range(low, high + 1, step), high + 1]
        names = _whole_ranges(edges)
    else:
        edges = np.linspace(low, high, _MOST_BARS + 1).tolist()
        names = [f"{number(start)} to {number(end)}" for start, end in itertools.pairwise(edges)]
    bins = np.array(edges, np.float64)
    counts = {
        split: np.histogram(numbers.clip(bins[0], float(high)), bins, weights=times)[0]
        for split, (numbers, times) in found.items()
    }
    # The sample may have missed the extremes.
    least = least if first.fixed_width else min(tally.low for tally in tallies.values())
    greatest = greatest if first.fixed_width else max(tally.high for tally in tallies.values())
    names[0] += " or less" * bool(least < low)
    names[-1] += " or more" * bool(greatest > high)
    is_sample = any(t.sample.stride > 1 and not t.all_counted for t in tallies.values())
    title = "Values" + _without_padding(first, any(t.blanks for t in tallies.values()))
    left, right = (
        "≤ " * bool(least < low) + number(low),
        "≥ " * bool(greatest > high) + number(high),
    )
    bars = _bars(counts, names, lambda _, share: percent(share))
    return Histogram(title + ", sampled" * is_sample, bars, (left, "", right))


def quantiles(numbers: np.ndarray, times: np.ndarray, shares: Sequence[float]) -> list[float]:
    """Of distinct numbers in order, each of which occurs so many times."""
    below = np.cumsum(times)
    return numbers[np.searchsorted(below, np.multiply(shares, below[-1]))].tolist()


def _without_padding(tally: FeatureTally, has_blanks: bool) -> str:
    if has_blanks and tally.holds_ids:
        return ", without padding"
    if has_blanks and tally.fixed_width:
        return f", without {'empty strings' if tally.feature.dtype == 'string' else 'zeros'}"
    return ""


def _whole_ranges(edges: Sequence[float]) -> list[str]:
    pairs = itertools.pairwise(edges)
    return [f"{low:,}" if low == end - 1 else f"{low:,} to {end - 1:,}" for low, end in pairs]


def _bars(
    counts: Mapping[str, np.ndarray], names: Sequence[str], amount: Callable[[int, float], str]
) -> dict[str, list[tuple[int, str]]]:
    """Heights are shares of each split, on one scale, so that splits of any size compare."""
    shares = {split: (own / own.sum()).tolist() for split, own in counts.items()}
    tallest = max(map(max, shares.values()))
    return {
        split: [
            (
                max(round(100 * share / tallest), 2) if times else 0,
                f"{name}: {amount(times, share)}",
            )
            for name, times, share in zip(names, own.tolist(), shares[split], strict=True)
        ]
        for split, own in counts.items()
    }


def top(tally: FeatureTally, tokens: Callable[[str, int], Sequence[bytes]]) -> Top | None:
    """`tokens(name, limit)` gives a vocabulary's first known tokens."""
    title, total = "Top values", tally.real_values
    found: list[tuple[str | bytes, int]] = []
    if tally.first_known_id is not None:
        ranked = _most_common(tally.counts[tally.first_known_id :])
        known = tokens(tally.feature.vocabulary or "", max((i + 1 for i, _ in ranked), default=0))
        found = [(known[index], times) for index, times in ranked if index < len(known)]
        title = "Top tokens"
    elif tally.feature.dtype == "string":
        strings = tally.sample.values.sort().to_pylist()
        found, total = [*collections.Counter(strings).most_common(_TOP)], len(strings)
        title += f", in a sample of {total:,}" * (tally.sample.stride > 1)
    elif tally.has_columns or tally.all_counted:
        found = [(f"{value}", times) for value, times in _most_common(tally.counts)]
        title, total = "Top columns" if tally.has_columns else title, tally.values
    if not found:
        return None
    if len(tally.counts) and tally.values - tally.counts.sum() >= found[-1][1]:
        title += f", among the first {COUNTED // 1000 * 1000:,}"
    return Top(title, [(value, times / total) for value, times in found])


def _most_common(counts: np.ndarray) -> list[tuple[int, int]]:
    """The indices of the largest counts, with those counts."""
    order = np.argsort(-counts, kind="stable")[:_TOP]
    return [(int(index), int(counts[index])) for index in order if counts[index]]

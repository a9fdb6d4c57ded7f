"""One feature's part of the report: its figures by split, its row lengths and its top values."""

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tft_sparse.output.manifest import Manifest
from tft_sparse.output.report import figures
from tft_sparse.output.report.figures import count, number, percent, visible
from tft_sparse.output.report.tally import COUNTED, EXACT_LENGTHS, Column, bin_start
from tft_sparse.schema.features import Feature

Tokens = Callable[[str, int], list[bytes]]
_TOP = 6
_MOST_BARS = 40
_KINDS = {"dense": "dense", "list": "list", "ragged": "ragged", "coo": "positional sparse"}


class Histogram(NamedTuple):
    title: str
    bars: list[tuple[int, str]]
    """Each with its height in percent, and what it stands for."""
    axis: tuple[str, ...]


class Top(NamedTuple):
    title: str
    shares: list[tuple[str | bytes, float]]


class Card(NamedTuple):
    name: str
    description: str
    parts: list[str]
    figures: dict[str, list[str]]
    histograms: list[Histogram]
    top: Top | None


def card(name: str, columns: Mapping[str, Column], manifest: Manifest, tokens: Tokens) -> Card:
    feature = manifest.features[name]
    whole = Column(feature, 0)
    for column in columns.values():
        whole.merge(column)
    cells = [dict(_figures(column, whole, manifest)) for column in columns.values()]
    labels = [label for label, _ in _figures(whole, whole, manifest)]
    table = {label: [split.get(label, "-") for split in cells] for label in labels}
    histograms = [_histogram(whole)] if whole.rows and feature.shape else []
    top = _top_values(whole, manifest, tokens)
    return Card(name, _describe(feature, manifest), list(columns), table, histograms, top)


def _describe(feature: Feature, manifest: Manifest) -> str:
    shape = ", ".join(["batch", *("…" if size is None else f"{size}" for size in feature.shape)])
    parts = [f"{_KINDS[feature.kind]} {feature.dtype} [{shape}]"]
    if feature.vocabulary in manifest.vocabularies:
        known = count(manifest.vocabularies[feature.vocabulary].tokens, "known token")
        parts.append(f"vocabulary “{visible(feature.vocabulary, 60)}”, {known}")
    elif feature.id_range:
        parts.append("ids {:,} to {:,}".format(*feature.id_range))
    return " · ".join(parts)


def _figures(column: Column, whole: Column, manifest: Manifest) -> Iterator[tuple[str, str]]:
    feature = column.feature
    if column.rows == 0:
        return
    blank = "Empty strings" if feature.dtype == "string" else "Zeros"
    empty = percent(figures.empty_rows(column) / column.rows)
    if column.fixed_width and not column.holds_ids:
        # Nothing that was written tells a zero that is a value from one that is padding.
        yield f"Rows of {blank.lower()}", empty
        blank += " or padding"
    elif feature.kind != "dense" or column.holds_ids:
        yield "Empty rows", empty
        if feature.shape:
            yield "Mean length", number(round(figures.real_values(column) / column.rows, 1))
    if column.values == 0:
        return
    if not column.holds_ids:
        yield blank, percent(column.blanks / column.values)
    elif whole.blanks or column.fixed_width:
        yield "Padding", percent(column.blanks / column.values)
    if (unknown := figures.unknown_share(column, manifest)) is not None:
        yield "Unknown tokens", percent(unknown)
    if column.holds_ids:
        yield "Id range", f"{number(column.low)} to {number(column.high)}"
    elif column.low <= column.high:
        yield "Smallest", number(column.low)
        yield "Mean", number(column.total / (column.values - column.nans - column.infinities))
        yield "Largest", number(column.high)
    if whole.nans:
        yield "NaN", number(column.nans)
    if whole.infinities:
        yield "Infinite", number(column.infinities)


def _histogram(column: Column) -> Histogram:
    title = "Row lengths"
    if column.blanks and column.holds_ids:
        title += ", without padding"
    elif column.blanks and column.fixed_width:
        title += f", without {'empty strings' if column.feature.dtype == 'string' else 'zeros'}"
    bars = _bars(column)
    tallest = max(rows for _, rows in bars)
    drawn = [
        (max(100 * rows // tallest, 2) if rows else 0, f"length {lengths}: {count(rows, 'row')}")
        for lengths, rows in bars
    ]
    scale = "doubling steps" if column.longest >= EXACT_LENGTHS else ""
    return Histogram(title, drawn, ("0", scale, number(column.longest)))


def _bars(column: Column) -> list[tuple[str, int]]:
    """Each bar's lengths and rows. Empty rows always have their own."""
    if column.longest < EXACT_LENGTHS:
        edges = [0, *range(1, column.longest + 1, 1 + column.longest // _MOST_BARS)]
    else:
        edges = [0, *(1 << power for power in range(column.longest.bit_length()))]
    starts = [bin_start(index) for index in range(len(column.length_bins))]
    rows = np.add.reduceat(column.length_bins, np.searchsorted(starts, edges)).tolist()
    ranges = itertools.pairwise([*edges, column.longest + 1])
    names = [f"{low:,}" if low == end - 1 else f"{low:,} to {end - 1:,}" for low, end in ranges]
    return list(zip(names, rows, strict=True))


def _top_values(column: Column, manifest: Manifest, tokens: Tokens) -> Top | None:
    title, total = "Top values", figures.real_values(column)
    top: list[tuple[str | bytes, int]] = []
    if (first_known := figures.first_known_id(column, manifest)) is not None:
        name = column.feature.vocabulary or ""
        ranked = figures.most_common(column.counts[first_known:], _TOP)
        known = tokens(name, max((index + 1 for index, _ in ranked), default=0))
        top = [(known[index], times) for index, times in ranked if index < len(known)]
        title = "Top tokens"
        if total - column.counts[1:].sum() >= max(1, min((times for _, times in top), default=0)):
            title += f", among the vocabulary's first {COUNTED // 1000 * 1000:,}"
    elif column.feature.dtype == "string":
        sample = column.sample
        top = [*collections.Counter(sorted(sample.strings)).most_common(_TOP)]
        total = len(sample.strings)
        title += f", in a sample of {total:,}" if total < sample.seen else ""
    elif column.all_counted:
        top = [(f"{value}", times) for value, times in figures.most_common(column.counts, _TOP)]
    return Top(title, [(value, times / total) for value, times in top]) if top else None

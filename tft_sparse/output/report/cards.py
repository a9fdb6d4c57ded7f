"""One feature's part of a page: a table of figures, and charts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tft_sparse.output.manifest import Manifest
from tft_sparse.output.report import charts
from tft_sparse.output.report.figures import count, number, percent, visible
from tft_sparse.output.report.tally import FeatureTally
from tft_sparse.schema.features import Feature

MOST_CHARTED = 300
"""Features after so many get no charts: thousands of them would stall a browser."""

_KINDS = {"dense": "dense", "list": "list", "ragged": "ragged", "coo": "positional sparse"}


class Card(NamedTuple):
    name: str
    description: str
    parts: list[str]
    """The heads of the table's columns: splits, or the outputs that are compared."""
    figures: dict[str, list[str]]
    histograms: list[charts.Histogram]
    tops: list[charts.Top]


def card(
    name: str,
    description: str,
    tallies: Mapping[str, FeatureTally],
    tops: Sequence[charts.Top | None],
    charted: bool,
) -> Card:
    cells = [dict(_figures(tally, list(tallies.values()))) for tally in tallies.values()]
    labels = dict.fromkeys(label for own in sorted(cells, key=len, reverse=True) for label in own)
    table = {label: [own.get(label, "-") for own in cells] for label in labels}
    drawn = [charts.lengths(tallies), charts.values(tallies)] if charted else []
    histograms = [each for each in drawn if each]
    return Card(name, description, list(tallies), table, histograms, [top for top in tops if top])


def type_of(feature: Feature) -> str:
    shape = ", ".join(["batch", *("…" if size is None else f"{size}" for size in feature.shape)])
    return f"{_KINDS[feature.kind]} {feature.dtype} [{shape}]"


def describe(feature: Feature, manifest: Manifest) -> str:
    parts = [type_of(feature)]
    if feature.vocabulary in manifest.vocabularies:
        known = count(manifest.vocabularies[feature.vocabulary].tokens, "known token")
        parts.append(f"vocabulary “{visible(feature.vocabulary, 60)}”, {known}")
    elif feature.id_range:
        parts.append("ids {:,} to {:,}".format(*feature.id_range))
    return " · ".join(parts)


def _figures(tally: FeatureTally, every: Sequence[FeatureTally]) -> Iterator[tuple[str, str]]:
    feature = tally.feature
    if tally.rows == 0:
        return
    blank = "Empty strings" if feature.dtype == "string" else "Zeros"
    empty = percent(tally.empty_rows / tally.rows)
    if tally.fixed_width and not tally.holds_ids:
        # Nothing that was written tells a zero that is a value from one that is padding.
        yield f"Rows of {blank.lower()}", empty
        blank += " or padding"
    elif feature.kind != "dense" or tally.holds_ids:
        yield "Empty rows", empty
        if any(each.longest > 1 for each in every):
            yield "Mean length", number(round(tally.real_values / tally.rows, 1))
    if tally.values == 0:
        return
    has_blanks = any(each.blanks for each in every)
    if tally.holds_ids:
        if has_blanks or tally.fixed_width:
            yield "Padding", percent(tally.blanks / tally.values)
    elif has_blanks or not tally.has_columns:
        yield blank, percent(tally.blanks / tally.values)
    if tally.unknown_share is not None:
        yield "Unknown tokens", percent(tally.unknown_share)
    if tally.holds_ids:
        yield "Id range", f"{number(tally.low)} to {number(tally.high)}"
    elif tally.has_columns and all(each.low == each.high for each in every if each.values):
        yield "Every value", number(tally.low)
    elif tally.low <= tally.high:
        yield "Smallest", number(tally.low)
        yield "Mean", number(tally.total / (tally.values - tally.nans - tally.infinities))
        yield "Largest", number(tally.high)
    if any(each.nans for each in every):
        yield "NaN", number(tally.nans)
    if any(each.infinities for each in every):
        yield "Infinite", number(tally.infinities)

"""How one feature or vocabulary differs between the outputs A and B, in words."""

import collections
import dataclasses
import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from tft_sparse.output.compare import distances
from tft_sparse.output.compare.outputs import Output
from tft_sparse.output.manifest import VocabularyEntry
from tft_sparse.output.report.charts import quantiles
from tft_sparse.output.report.figures import count, number, percent, visible
from tft_sparse.output.report.tally import COUNTED, FeatureTally
from tft_sparse.schema.features import Feature

_RESCALED = 2
"""The factor by which all that an analyzer learned must grow or shrink to be mentioned."""
_NO_UNIT = ("count", "idf", "keys", "length", "q")
_TOO_MANY_TO_MISS = 10


def is_retyped(a: Feature, b: Feature) -> bool:
    """Columns that a vocabulary adds at its end leave the type as it was."""
    if a.kind == "coo" and a.vocabulary and b.vocabulary and len(a.shape) == len(b.shape) == 1:
        b = dataclasses.replace(b, shape=a.shape)
    return (a.kind, a.dtype, a.shape) != (b.kind, b.dtype, b.shape)


def of_ids(a: Output, b: Output, name: str) -> tuple[str | None, str | None]:
    """Why a model would misread the feature's ids, or else what became of them."""
    old, new = a.manifest.features[name], b.manifest.features[name]
    before, after = a.manifest.vocabularies, b.manifest.vocabularies
    if old.vocabulary in before and new.vocabulary in after:
        if moved := moved_ids(a, b, old.vocabulary, new.vocabulary):
            return moved, None
        pairs = [(before[old.vocabulary], after[new.vocabulary])]
    elif old.vocabulary and old.id_range and not new.vocabulary:
        return "no longer holds the ids of a vocabulary", None
    elif new.vocabulary and new.id_range and not old.id_range:
        return "now holds the ids of a vocabulary", None
    else:
        # Stock TFT's ids do not name their vocabulary, which is compared on its own.
        pairs = [(before[key], after[key]) for key in before if key in after]
        pairs = [pair for pair in pairs if pair[0].num_oov_buckets is None]
    if old.shape != new.shape:
        (low, high), (new_low, new_high) = ((0, (x.shape[0] or 0) - 1) for x in (old, new))
    elif old.id_range and new.id_range and old.id_range != new.id_range:
        (low, high), (new_low, new_high) = old.id_range, new.id_range
    else:
        return None, None
    # An id past the last token's, for padding or unknown tokens, now belongs to a new token.
    if low == new_low and (high, new_high) in [tuple(map(_last_id, pair)) for pair in pairs]:
        return None, f"{count(new_high - high, 'new id')} at the end"
    return f"ids were {low:,} to {high:,}, and are {new_low:,} to {new_high:,}", None


def _last_id(vocabulary: VocabularyEntry) -> int:
    buckets = vocabulary.num_oov_buckets
    return vocabulary.tokens - 1 if buckets is None else vocabulary.tokens + buckets


def moved_ids(a: Output, b: Output, name_a: str, name_b: str) -> str | None:
    """Says so if a token of A's vocabulary has another id in B's, or none."""
    entry_a, entry_b = a.manifest.vocabularies[name_a], b.manifest.vocabularies[name_b]
    buckets = entry_a.num_oov_buckets, entry_b.num_oov_buckets
    if None not in buckets and buckets[0] != buckets[1]:
        return "all ids moved: num_oov_buckets was {}, and is {}".format(*buckets)
    before, after = a.tokens(name_a), b.tokens(name_b)
    pairs = itertools.zip_longest(before, after[: len(before)])
    if not (moved := [line for line, (old, new) in enumerate(pairs) if old != new]):
        return None
    token, first_id = before[moved[0]], 0 if buckets[0] is None else 1 + buckets[0]
    now = f"is {first_id + after.index(token):,}" if token in after else "is unknown"
    return (
        f"{len(moved):,} of {count(len(before), 'id')} moved: "
        f"'{visible(token, 40)}' was {first_id + moved[0]:,}, and {now}"
    )


def distance(a: Output, b: Output, name: str) -> tuple[float, str]:
    """The largest distance in any respect, and a figure that shows that respect."""
    return max(_distances(a, b, name), key=lambda found: found[0])


def _distances(a: Output, b: Output, name: str) -> Iterator[tuple[float, str]]:
    old, new = a.features[name], b.features[name]
    before, after = ((np.arange(len(x.length_bins)), x.length_bins) for x in (old, new))
    yield distances.between_numbers(before, after, (old.rows, new.rows)), _of_lengths(old, new)
    rows = old.rows - old.empty_rows, new.rows - new.empty_rows
    if not all(rows):
        # However sparse a feature was, to lose every value is a change, unless chance may do it.
        if (
            sum(rows) * (new.rows / old.rows if rows[0] else old.rows / new.rows)
            >= _TOO_MANY_TO_MISS
        ):
            yield (
                1.0,
                f"empty rows {' → '.join(percent(x.empty_rows / x.rows) for x in (old, new))}",
            )
        return
    if old.feature.dtype != "string" and not (old.holds_ids or new.holds_ids):
        numbers = old.numbers(), new.numbers()
        yield distances.between_numbers(*numbers, rows=rows), _of_numbers(old, new)
    if categories := _categories(a, b, name):
        yield distances.between_categories(*categories, rows=rows), _of_categories(*categories)


def _of_lengths(old: FeatureTally, new: FeatureTally) -> str:
    empty = [each.empty_rows / each.rows for each in (old, new)]
    real = [each.values - each.blanks * (each.holds_ids or each.fixed_width) for each in (old, new)]
    if abs(empty[0] - empty[1]) >= 0.05:
        return f"empty rows {percent(empty[0])} → {percent(empty[1])}"
    return f"mean length {real[0] / old.rows:,.1f} → {real[1] / new.rows:,.1f}"


def _of_numbers(old: FeatureTally, new: FeatureTally) -> str:
    nans = [each.nans / each.values for each in (old, new)]
    if abs(nans[0] - nans[1]) >= 0.05:
        return f"NaN {percent(nans[0])} → {percent(nans[1])}"
    counted = [each.numbers() for each in (old, new)]
    if not all(len(numbers) for numbers, _ in counted):
        return ""
    quartiles = (", ".join(map(number, quantiles(*each, [0.25, 0.5, 0.75]))) for each in counted)
    return "quartiles {} → {}".format(*(f"({each})" for each in quartiles))


def _of_categories(old: dict[Hashable, int], new: dict[Hashable, int]) -> str:
    totals = sum(old.values()) or 1, sum(new.values()) or 1
    shares = {key: (old.get(key, 0) / totals[0], new.get(key, 0) / totals[1]) for key in old | new}
    key = max(shares, key=lambda key: abs(shares[key][0] - shares[key][1]))
    words = f"'{visible(key, 40)}'" if isinstance(key, bytes) else key
    return f"{words} {percent(shares[key][0])} → {percent(shares[key][1])}"


def _categories(a: Output, b: Output, name: str) -> tuple[dict[Any, int], dict[Any, int]] | None:
    """How often each token, string, column or small integer occurs on either side."""
    old, new = a.features[name], b.features[name]
    if old.feature.dtype == "string":
        first, second = (collections.Counter(x.sample.values.to_pylist()) for x in (old, new))
        return first, second
    if old.first_known_id and new.first_known_id:
        # By token, so that ids that moved are not taken for a change in the data. A token that
        # one side knows, but too far down to have counted it, joins the rest on both sides.
        tokens = a.tokens(old.feature.vocabulary or ""), b.tokens(new.feature.vocabulary or "")
        counted = {*tokens[0][: COUNTED - 1], *tokens[1][: COUNTED - 1]}
        counted = counted.difference(*(own[COUNTED - 1 :] for own in tokens))
        return _by_token(old, tokens[0], counted), _by_token(new, tokens[1], counted)
    if all(each.has_columns or each.holds_ids or each.all_counted for each in (old, new)):
        return _by_number(old), _by_number(new)
    return None


def _by_token(tally: FeatureTally, tokens: list[bytes], counted: set[bytes]) -> dict[Any, int]:
    known = zip(tokens, tally.counts[tally.first_known_id :].tolist(), strict=False)
    found: dict[Any, int] = {token: times for token, times in known if token in counted}
    found["unknown tokens"] = int(tally.counts[1 : tally.first_known_id].sum())
    return {**found, "rare tokens": tally.real_values - sum(found.values())}


def _by_number(tally: FeatureTally) -> dict[Any, int]:
    noun = "column" if tally.has_columns else "the value"
    start = int(tally.holds_ids or tally.fixed_width)  # Padding shows in the lengths.
    found = {f"{noun} {n}": times for n, times in enumerate(tally.counts[start:].tolist(), start)}
    return {**found, "larger ones": tally.values - int(tally.counts.sum())}


def rescaled(old: Any, new: Any) -> str | None:
    """Says so if an analyzer's numbers all grew or all shrank, as a new unit makes them.

    Scaling and bucketizing hide such a change from the features themselves.
    """
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return None
    sizes = {key: (_size(old[key]), _size(new[key])) for key in old if key in new}
    sizes = {key: pair for key, pair in sizes.items() if all(pair) and key not in _NO_UNIT}
    ratios = [after / before for before, after in sizes.values()]
    # One number alone, such as a mean near zero, may double by chance.
    is_enough = len(sizes) > 1 or any(isinstance(old[key], list) and old[key][1:] for key in sizes)
    if not is_enough or (min(ratios) < _RESCALED and max(ratios) > 1 / _RESCALED):
        return None
    return ", ".join(f"{key} {number(x)} → {number(y)}" for key, (x, y) in sizes.items())


def _size(value: Any) -> float:
    """A number's size, or a list's median size; 0 for anything else."""
    numbers = [
        x for x in (value if isinstance(value, list) else [value]) if type(x) in (int, float)
    ]
    return float(np.median(np.abs(numbers))) if numbers else 0.0

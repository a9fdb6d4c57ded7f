"""What a user would want to know about an output, in plain sentences."""

from collections.abc import Iterator, Mapping

from tft_sparse.output.manifest import Manifest
from tft_sparse.output.report.figures import count, number, percent
from tft_sparse.output.report.tally import FeatureTally, Tally

_MANY_UNKNOWN = 0.2
_MOSTLY_PADDING = 0.9
_DRIFT = 0.2
_ENOUGH_ROWS = 30
"""With fewer rows, a constant feature or a difference between splits may well be chance."""
_HUGE_FLOAT = 1e7


def findings(manifest: Manifest, tallies: Mapping[str, Tally]) -> list[str]:
    """The most serious first."""
    by_feature = {
        name: {split: tally.features[name] for split, tally in tallies.items()}
        for name in manifest.features
    }
    found = list(_about_rows(manifest))
    for check in (_not_finite, _without_information, _unknown_tokens, _drift, _wasteful):
        for name, splits in by_feature.items():
            filled = {split: tally for split, tally in splits.items() if tally.rows}
            if filled:
                found += [f"{name!r} {finding}" for finding in check(filled, manifest)]
    return found


def _about_rows(manifest: Manifest) -> Iterator[str]:
    if manifest.rows_written == 0:
        yield "No row was written."
    else:
        for split, shards in manifest.splits.items():
            if not any(shard.rows for shard in shards):
                yield f"The split {split!r} has no rows."
    if manifest.rows_rejected:
        yield (
            f"{count(manifest.rows_rejected, 'row')} of {manifest.rows_read:,} broke the schema. "
            "They are in rejected/, with the reasons."
        )
    if manifest.examples_rejected:
        rejected = count(manifest.examples_rejected, "bad example")
        yield f"{rejected} went to rejected/, with the reasons."


def _not_finite(splits: Mapping[str, FeatureTally], manifest: Manifest) -> Iterator[str]:
    if nans := sum(tally.nans for tally in splits.values()):
        yield (
            f"holds {count(nans, 'NaN')}, and one is enough to make a loss NaN. "
            "Replace NULLs with --fill COLUMN=VALUE, or a scalar's NaN with tfs.fill_missing; "
            "or drop them with tfs.boolean_mask."
        )
    if infinities := sum(tally.infinities for tally in splits.values()):
        yield f"holds {count(infinities, 'infinite value')}. Look for a log or a division."


def _without_information(splits: Mapping[str, FeatureTally], manifest: Manifest) -> Iterator[str]:
    every = list(splits.values())
    empty = [split for split, tally in splits.items() if tally.real_values == 0]
    if empty:
        where = "" if len(empty) == len(every) else f" of {', '.join(empty)}"
        yield f"is empty in every row{where}."
        return
    low, high = min(tally.low for tally in every), max(tally.high for tally in every)
    rows, values = sum(tally.rows for tally in every), sum(tally.values for tally in every)
    if every[0].feature.kind == "dense" and rows >= _ENOUGH_ROWS:
        if low == high and not any(tally.nans + tally.infinities for tally in every):
            yield f"is {number(low)} in every row."
        elif sum(tally.blanks for tally in every) == values:
            yield "is the empty string in every row."


def _unknown_tokens(splits: Mapping[str, FeatureTally], manifest: Manifest) -> Iterator[str]:
    shares = {split: tally.unknown_share for split, tally in splits.items()}
    first = next(iter(shares))
    for split, share in shares.items():
        if share is None or share < _MANY_UNKNOWN:
            continue
        fitted = shares[first]
        if split == first:
            where = f" in {split}" if len(manifest.splits) > 1 else ""
            yield (
                f"has {percent(share)} unknown tokens{where}. "
                "Check top_k and frequency_threshold, and that the vocabulary suits this data."
            )
        elif fitted is None or share - fitted >= _MANY_UNKNOWN / 2:
            against = "" if fitted is None else f", against {percent(fitted)} in {first}"
            yield f"has {percent(share)} unknown tokens in {split}{against}."


def _drift(splits: Mapping[str, FeatureTally], manifest: Manifest) -> Iterator[str]:
    shares = {
        split: tally.empty_rows / tally.rows
        for split, tally in splits.items()
        if tally.rows >= _ENOUGH_ROWS and tally.real_values
    }
    first = next(iter(shares), "")
    for split, share in shares.items():
        if abs(share - shares[first]) >= _DRIFT:
            yield (
                f"is empty in {percent(share)} of the rows of {split}, "
                f"against {percent(shares[first])} in {first}."
            )


def _wasteful(splits: Mapping[str, FeatureTally], manifest: Manifest) -> Iterator[str]:
    every = list(splits.values())
    values, blanks = sum(tally.values for tally in every), sum(tally.blanks for tally in every)
    if every[0].holds_ids and _MOSTLY_PADDING * values <= blanks < values:
        longest = max(tally.longest for tally in every)
        yield (
            f"is {percent(blanks / values)} padding; its longest row has {count(longest, 'id')}. "
            "A smaller width, or a list, would be quicker to read."
        )
    largest = max(max(-tally.low, tally.high) for tally in every)
    if every[0].feature.dtype == "float32" and largest >= _HUGE_FLOAT:
        yield (
            f"holds numbers as large as {number(largest)}, of which float32 keeps 7 digits. "
            "Scale it, or keep it as integers."
        )

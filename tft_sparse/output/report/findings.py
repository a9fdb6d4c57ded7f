"""What a user would want to know about an output, in plain sentences."""

from collections.abc import Iterator, Mapping

from tft_sparse.output.manifest import Manifest
from tft_sparse.output.report import figures
from tft_sparse.output.report.figures import count, number, percent
from tft_sparse.output.report.tally import Column, Tally

_MANY_UNKNOWN = 0.2
_MOSTLY_PADDING = 0.9
_DRIFT = 0.2
_ENOUGH_ROWS = 30
"""With fewer rows, a constant feature or a difference between splits may well be chance."""
_HUGE_FLOAT = 1e7


def findings(manifest: Manifest, tallies: Mapping[str, Tally]) -> list[str]:
    """The most serious first."""
    by_feature = {
        name: {split: tally.columns[name] for split, tally in tallies.items()}
        for name in manifest.features
    }
    found = list(_about_rows(manifest))
    for check in (_not_finite, _without_information, _unknown_tokens, _drift, _wasteful):
        for name, columns in by_feature.items():
            filled = {split: column for split, column in columns.items() if column.rows}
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


def _not_finite(columns: Mapping[str, Column], manifest: Manifest) -> Iterator[str]:
    if nans := sum(column.nans for column in columns.values()):
        yield (
            f"holds {count(nans, 'NaN')}, and one is enough to make a loss NaN. "
            "Replace them with tfs.fill_missing, or drop them with tfs.boolean_mask."
        )
    if infinities := sum(column.infinities for column in columns.values()):
        yield f"holds {count(infinities, 'infinite value')}. Look for a log or a division."


def _without_information(columns: Mapping[str, Column], manifest: Manifest) -> Iterator[str]:
    every = list(columns.values())
    empty = [split for split, column in columns.items() if figures.real_values(column) == 0]
    if empty:
        where = "" if len(empty) == len(every) else f" of {', '.join(empty)}"
        yield f"is empty in every row{where}."
        return
    low, high = min(column.low for column in every), max(column.high for column in every)
    rows, values = sum(column.rows for column in every), sum(column.values for column in every)
    if every[0].feature.kind == "dense" and rows >= _ENOUGH_ROWS:
        if low == high and not any(column.nans + column.infinities for column in every):
            yield f"is {number(low)} in every row."
        elif sum(column.blanks for column in every) == values:
            yield "is the empty string in every row."


def _unknown_tokens(columns: Mapping[str, Column], manifest: Manifest) -> Iterator[str]:
    shares = {split: figures.unknown_share(column, manifest) for split, column in columns.items()}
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


def _drift(columns: Mapping[str, Column], manifest: Manifest) -> Iterator[str]:
    shares = {
        split: figures.empty_rows(column) / column.rows
        for split, column in columns.items()
        if column.rows >= _ENOUGH_ROWS and figures.real_values(column)
    }
    first = next(iter(shares), "")
    for split, share in shares.items():
        if abs(share - shares[first]) >= _DRIFT:
            yield (
                f"is empty in {percent(share)} of the rows of {split}, "
                f"against {percent(shares[first])} in {first}."
            )


def _wasteful(columns: Mapping[str, Column], manifest: Manifest) -> Iterator[str]:
    every = list(columns.values())
    values, blanks = sum(column.values for column in every), sum(column.blanks for column in every)
    if every[0].holds_ids and _MOSTLY_PADDING * values <= blanks < values:
        longest = max(column.longest for column in every)
        yield (
            f"is {percent(blanks / values)} padding; its longest row has {count(longest, 'id')}. "
            "A smaller width, or a list, would be quicker to read."
        )
    largest = max(max(-column.low, column.high) for column in every)
    if every[0].feature.dtype == "float32" and largest >= _HUGE_FLOAT:
        yield (
            f"holds numbers as large as {number(largest)}, of which float32 keeps 7 digits. "
            "Scale it, or keep it as integers."
        )

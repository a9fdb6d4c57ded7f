"""The figures that the page and the findings draw from a feature's counts."""

import numpy as np

from tft_sparse.output.manifest import Manifest
from tft_sparse.output.report.tally import Column


def empty_rows(column: Column) -> int:
    """Rows with no value, or with padding ids only."""
    return int(column.length_bins[:1].sum())


def real_values(column: Column) -> int:
    return column.values - column.blanks if column.holds_ids else column.values


def first_known_id(column: Column, manifest: Manifest) -> int | None:
    """None unless the feature holds the ids of a tft_sparse vocabulary."""
    vocabulary = manifest.vocabularies.get(column.feature.vocabulary or "")
    if not column.holds_ids or vocabulary is None or vocabulary.num_oov_buckets is None:
        return None
    return 1 + vocabulary.num_oov_buckets


def unknown_share(column: Column, manifest: Manifest) -> float | None:
    """The share of unknown tokens among the ids that are not padding."""
    first_known = first_known_id(column, manifest)
    if first_known is None or real_values(column) == 0:
        return None
    return int(column.counts[1:first_known].sum()) / real_values(column)


def most_common(counts: np.ndarray, limit: int) -> list[tuple[int, int]]:
    """The indices of the largest counts, with those counts."""
    order = np.argsort(-counts, kind="stable")[:limit]
    return [(int(index), int(counts[index])) for index in order if counts[index]]


def percent(share: float) -> str:
    """Never rounds to all or nothing."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def size(stored: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if stored < 999.5:
            return f"{stored:.3g} {unit}"
        stored /= 1000
    return f"{stored:,.1f} TB"


def visible(text: str | bytes, limit: int) -> str:
    """A user's text, shortened, with invalid bytes and invisible characters spelt out."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:limit])
    return shown + ("…" if len(text) > limit else "")

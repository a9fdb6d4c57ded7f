"""Statistics of the written values, taken batch by batch, in bounded memory."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.output.manifest import VocabularyEntry
from tft_sparse.output.report.sample import Sample
from tft_sparse.schema.features import Feature, value_type

COUNTED = 1024
"""How many small integers, columns, or ids of known tokens are counted one by one."""
EXACT_LENGTHS = 128
"""Rows shorter than this are counted by their length, the others by the power of two below it."""
SAMPLE_SIZE = 4096
_SAMPLED_IN_ALL = 1 << 20
"""With very many features, each gets a smaller sample."""
TOTALS = ("rows", "values", "blanks", "nans", "infinities", "total")


class Tally:
    """The statistics of one split, by feature."""

    def __init__(
        self, features: Mapping[str, Feature], vocabularies: Mapping[str, VocabularyEntry]
    ) -> None:
        buckets = {name: item.num_oov_buckets for name, item in vocabularies.items()}
        sample_size = min(SAMPLE_SIZE, max(_SAMPLED_IN_ALL // max(len(features), 1), 128))
        self.features = {
            name: FeatureTally(feature, buckets.get(feature.vocabulary or ""), sample_size)
            for name, feature in features.items()
        }

    def add(self, lists: Mapping[str, pa.LargeListArray]) -> None:
        """Counts a batch that holds a flat list per row under each of the stored keys."""
        for name, tally in self.features.items():
            keys = tally.feature.stored_keys(name)
            columns = lists[keys[-1]] if tally.has_columns else None
            tally.add(lists[keys[0]], columns)

    def merge(self, other: "Tally") -> None:
        for name, tally in self.features.items():
            tally.merge(other.features[name])


class FeatureTally:
    """The statistics of one feature. All are exact but `sample`."""

    def __init__(self, feature: Feature, num_oov_buckets: int | None, sample_size: int) -> None:
        self.feature, self.num_oov_buckets = feature, num_oov_buckets
        self.holds_ids = feature.vocabulary is not None and feature.kind != "coo"
        self.has_columns = feature.kind == "coo" and len(feature.shape) == 1
        """Whether each value stands in a column, as those of `multi_hot` do."""
        self.fixed_width = feature.kind == "dense" and bool(feature.shape)
        self.rows = self.values = self.nans = self.infinities = 0
        self.blanks = 0
        """Padding ids, or else zeros or empty strings."""
        self.length_bins = np.zeros(0, np.int64)
        """Rows by length, in the bins of `bin_start`. Ids and fixed widths leave blanks out."""
        self.longest = 0
        self.low, self.high, self.total = math.inf, -math.inf, 0.0
        """Of the finite values."""
        self.counts = np.zeros(0, np.int64)
        """How often the first ids or columns occur; or else 0, 1, 2..., if `all_counted`."""
        self.sample = Sample(pa.array([], value_type(feature.dtype)), sample_size)
        """Of all values but ids, and the blanks of a fixed width."""
        self._counted = COUNTED + (num_oov_buckets or 0)

    @property
    def all_counted(self) -> bool:
        is_integer = self.feature.dtype == "int64" and not self.has_columns
        return is_integer and self.low >= 0 and self.high < self._counted

    @property
    def first_known_id(self) -> int | None:
        """None unless the feature's values or columns are the ids of a tft_sparse vocabulary."""
        has_ids = self.holds_ids or (self.has_columns and self.feature.id_range is None)
        return 1 + self.num_oov_buckets if has_ids and self.num_oov_buckets is not None else None

    @property
    def empty_rows(self) -> int:
        """Rows with no value, or with padding only."""
        return int(self.length_bins[:1].sum())

    @property
    def real_values(self) -> int:
        return self.values - self.blanks if self.holds_ids else self.values

    @property
    def unknown_share(self) -> float | None:
        """The share of unknown tokens among the ids that are not padding."""
        if self.first_known_id is None or self.real_values == 0:
            return None
        return int(self.counts[1 : self.first_known_id].sum()) / self.real_values

    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct numbers in order, NaN last, and how often each was counted or sampled."""
        if not self.all_counted:
            return np.unique(self.sample.values.to_numpy(), return_counts=True)
        present = np.flatnonzero(self.counts)
        present = present[present > 0] if self.fixed_width else present
        return present, self.counts[present]

    def add(self, rows: pa.LargeListArray, columns: pa.LargeListArray | None = None) -> None:
        if len(rows) == 0:
            return
        offsets = rows.offsets.to_numpy()
        lengths = offsets[1:] - offsets[:-1]
        values = rows.values.slice(offsets[0], offsets[-1] - offsets[0])
        self.rows += len(rows)
        self.values += len(values)
        if len(values):
            real = self._add_values(values)
            blanks = len(real) - int(np.count_nonzero(real))
            self.blanks += blanks
            if is_padded := blanks and (self.holds_ids or self.fixed_width):
                filled = lengths > 0
                starts = offsets[:-1][filled] - offsets[0]
                lengths[filled] = np.add.reduceat(real, starts, dtype=np.int32)
            if not self.holds_ids:
                self.sample.add(values, np.flatnonzero(real) if is_padded else None)
            if columns is not None:
                self._count(columns.flatten().to_numpy())
        self._add_lengths(lengths)

    def merge(self, other: "FeatureTally") -> None:
        for name in TOTALS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.length_bins = _sum(self.length_bins, other.length_bins)
        self.counts = _sum(self.counts, other.counts)
        self.longest = max(self.longest, other.longest)
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.sample.merge(other.sample)

    def _add_lengths(self, lengths: np.ndarray) -> None:
        longest = int(lengths.max())
        self.longest = max(self.longest, longest)
        if longest >= EXACT_LENGTHS:
            doublings = np.frexp(lengths // EXACT_LENGTHS)[1]
            lengths = np.minimum(lengths, EXACT_LENGTHS - 1) + doublings
        self.length_bins = _sum(self.length_bins, np.bincount(lengths))

    def _add_values(self, values: pa.Array) -> np.ndarray:
        """Returns which values are not blank."""
        if self.feature.dtype == "string":
            return pc.binary_length(values).to_numpy() > 0
        numbers = values.to_numpy()
        if not self.holds_ids:
            self._add_numbers(numbers)
            return numbers != 0
        self.low = min(self.low, numbers.min().item())
        self.high = max(self.high, numbers.max().item())
        self._count(numbers)
        return numbers > 0

    def _count(self, ids: np.ndarray) -> None:
        counts = np.bincount(ids.clip(0, self._counted))[: self._counted]
        self.counts = _sum(self.counts, counts)

    def _add_numbers(self, numbers: np.ndarray) -> None:
        low, high = numbers.min().item(), numbers.max().item()
        if not (math.isfinite(low) and math.isfinite(high)):
            nans, finite = int(np.count_nonzero(np.isnan(numbers))), numbers[np.isfinite(numbers)]
            self.nans += nans
            self.infinities += len(numbers) - len(finite) - nans
            if len(finite):
                self._add_numbers(finite)
            return
        self.low, self.high = min(self.low, low), max(self.high, high)
        self.total += float(numbers.sum(dtype=np.float64))
        if self.all_counted:
            self.counts = _sum(self.counts, np.bincount(numbers))


def pooled(tallies: Iterable[FeatureTally]) -> FeatureTally:
    """One feature's statistics over all of these splits, which stay as they are."""
    first, *others = tallies
    if not others:
        return first
    whole = FeatureTally(first.feature, first.num_oov_buckets, first.sample.limit)
    for tally in (first, *others):
        whole.merge(tally)
    return whole


def bin_start(index: int) -> int:
    return index if index < EXACT_LENGTHS else EXACT_LENGTHS << (index - EXACT_LENGTHS)


def _sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    longer, shorter = (first, second) if len(first) > len(second) else (second, first)
    total = longer.copy()
    total[: len(shorter)] += shorter
    return total

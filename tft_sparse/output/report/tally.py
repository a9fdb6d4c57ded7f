"""Counts of the written values, taken batch by batch, in bounded memory."""

import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.output.manifest import VocabularyEntry
from tft_sparse.schema.features import Feature

COUNTED = 1024
"""How many small integers, or ids of known tokens, are counted one by one."""
EXACT_LENGTHS = 128
"""Rows shorter than this are counted by their length, the others by the power of two below it."""
SAMPLE_SIZE = 1000
SAMPLE_BYTES = 100


class Tally:
    """The counts of one split, by feature."""

    def __init__(
        self, features: Mapping[str, Feature], vocabularies: Mapping[str, VocabularyEntry]
    ) -> None:
        buckets = {name: item.num_oov_buckets for name, item in vocabularies.items()}
        self.columns = {
            name: Column(feature, buckets.get(feature.vocabulary or "") or 0)
            for name, feature in features.items()
        }

    def add(self, values: Mapping[str, pa.LargeListArray]) -> None:
        """Counts a batch that holds each row's values flat."""
        for name, column in self.columns.items():
            column.add(values[name])

    def merge(self, other: "Tally") -> None:
        for name, column in self.columns.items():
            column.merge(other.columns[name])


class Column:
    """The counts of one feature. All are exact but `sample`."""

    def __init__(self, feature: Feature, num_oov_buckets: int) -> None:
        self.feature = feature
        self.holds_ids = feature.vocabulary is not None and feature.kind != "coo"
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
        """How often 0, 1, 2... occur. Unless these are ids, whole only if `all_counted`."""
        self.sample = Sample()
        self._counted = COUNTED + num_oov_buckets

    @property
    def all_counted(self) -> bool:
        return self.feature.dtype == "int64" and self.low >= 0 and self.high < self._counted

    def add(self, rows: pa.LargeListArray) -> None:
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
            if blanks and (self.holds_ids or self.fixed_width):
                filled = lengths > 0
                starts = offsets[:-1][filled] - offsets[0]
                lengths[filled] = np.add.reduceat(real, starts, dtype=np.int32)
        self._add_lengths(lengths)

    def merge(self, other: "Column") -> None:
        for name in ("rows", "values", "nans", "infinities", "blanks", "total"):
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
            self.sample.add(values)
            return pc.binary_length(values).to_numpy() > 0
        numbers = values.to_numpy()
        if self.holds_ids:
            self._add_ids(numbers)
            return numbers > 0
        self._add_numbers(numbers)
        return numbers != 0

    def _add_ids(self, ids: np.ndarray) -> None:
        self.low, self.high = min(self.low, ids.min().item()), max(self.high, ids.max().item())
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


class Sample:
    """A uniform sample of strings, each cut to `SAMPLE_BYTES`. It holds all while they are few."""

    def __init__(self) -> None:
        self.strings: list[bytes] = []
        self.seen = 0

    def add(self, strings: pa.Array) -> None:
        if len(chosen := self._make_room(len(strings), len(strings))):
            self.strings += pc.binary_slice(strings.take(chosen), 0, SAMPLE_BYTES).to_pylist()

    def merge(self, other: "Sample") -> None:
        chosen = self._make_room(other.seen, len(other.strings))
        self.strings += map(other.strings.__getitem__, chosen.tolist())

    def _make_room(self, newly_seen: int, available: int) -> np.ndarray:
        """Drops strings in favour of new ones, and returns which of those to take."""
        self.seen += newly_seen
        if self.seen <= SAMPLE_SIZE:
            return np.arange(available)
        chance = np.random.default_rng(self.seen)
        wanted = min(available, int(SAMPLE_SIZE * newly_seen / self.seen + chance.random()))
        surplus = max(0, len(self.strings) + wanted - SAMPLE_SIZE)
        dropped = chance.choice(len(self.strings), surplus, replace=False)
        for index in sorted(dropped.tolist(), reverse=True):
            del self.strings[index]
        return chance.choice(available, wanted, replace=False)


def bin_start(index: int) -> int:
    return index if index < EXACT_LENGTHS else EXACT_LENGTHS << (index - EXACT_LENGTHS)


def _sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    longer, shorter = (first, second) if len(first) > len(second) else (second, first)
    total = longer.copy()
    total[: len(shorter)] += shorter
    return total

"""Scaling by the statistics of a whole column, or of each key."""

import abc
import dataclasses
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tft_sparse.analyzers.arguments import as_tokens, numeric_values
from tft_sparse.analyzers.combining import Summary, output
from tft_sparse.analyzers.moments import NO_KEY, Moments
from tft_sparse.rows.checks import fail_if, public
from tft_sparse.rows.rows import AnyTensor, Rows, read
from tft_sparse.upstream import tft_analyzers

# An int64 without these low bits fits a float64 exactly.
_LOW_BITS = 2**11 - 1
# This factor gives 0 in float32, and unlike 0 itself does not turn infinity into NaN.
_NO_SPREAD = np.finfo(np.float64).tiny


@public
def scale_to_z_score(x: AnyTensor, *, key: AnyTensor | None = None) -> AnyTensor:
    """Scales each value to `(x - mean) / standard deviation`.

    Args:
        x: A feature of numbers.
        key: Strings or ints, one for the row or one for each value. Each key then has its own
            statistics, and a missing or unseen one uses the whole column's.

    Returns:
        Floats in the rows of `x`. A constant column gives 0; NaN and infinities stay.

    >>> import tft_sparse as tfs
    >>> rows = [{"ms": [1_700_000_000_000, 1_700_000_000_002]}]
    >>> tfs.testing.transform(lambda inputs: {"z": scale_to_z_score(inputs["ms"])}, rows)
    [{'z': [-1.0, 1.0]}]
    """
    return _scale(x, key, _ZScore)


@public
def scale_to_0_1(x: AnyTensor, *, key: AnyTensor | None = None) -> AnyTensor:
    """Scales each value to `(x - min) / (max - min)`. Later values are not clipped to that range.

    Args:
        x: A feature of numbers.
        key: As in `scale_to_z_score`.

    Returns:
        Floats in the rows of `x`. A constant column gives 0; NaN and infinities stay.

    >>> import tft_sparse as tfs
    >>> def scale(inputs):
    ...     return {"price": scale_to_0_1(inputs["price"], key=inputs["shop"])}
    >>> rows = [{"shop": "a", "price": [0, 2]}, {"shop": "b", "price": [10, 15, 20]}]
    >>> tfs.testing.transform(scale, rows)
    [{'price': [0.0, 1.0]}, {'price': [0.0, 0.5, 1.0]}]
    """
    return _scale(x, key, _MinMax)


@dataclasses.dataclass(frozen=True)
class _Scaler(Moments):
    """Gives a centre, as the sum of two floats, and a factor: for the column, then for each key."""

    keyed: bool = False
    terms: ClassVar[tuple[str, str]]
    """What the centre and the spread are called."""

    @abc.abstractmethod
    def centres_and_spreads(self, summary: Summary) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numerator and denominator of each centre, and what to divide by."""

    def output_tensor_infos(self) -> list[tft_analyzers.TensorInfo]:
        if self.keyed:
            return [output(tf.float64, None, 3), output(tf.int64, None)]
        return [output(tf.float64, 3)]

    def finish(self, summary: Summary) -> list[np.ndarray]:
        summary = self.whole_column_first(summary)
        numerators, denominators, spreads = self.centres_and_spreads(summary)
        centres = numerators / denominators
        tops, bottoms = _as_ratios(centres)
        remainders = (numerators * bottoms - tops * denominators) / (denominators * bottoms)
        factors = np.full(len(spreads), _NO_SPREAD)
        np.divide(1, spreads, out=factors, where=spreads > 0)
        table = np.stack([centres, remainders, factors], axis=1).astype(np.float64)
        return [table, summary["key"]] if self.keyed else [table[0]]

    def describe(self, results: list[np.ndarray]) -> dict[str, Any]:
        centre, remainder, factor = np.reshape(results[0], (-1, 3))[0]
        spread = 0.0 if factor == _NO_SPREAD else 1 / factor
        summary = dict(zip(self.terms, (centre + remainder, spread), strict=True))
        return summary | ({"keys": len(results[1]) - 1} if self.keyed else {})


class _ZScore(_Scaler):
    function, terms = "scale_to_z_score", ("mean", "deviation")

    def centres_and_spreads(self, summary: Summary) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return *self.mean(summary), self.deviation(summary)


@dataclasses.dataclass(frozen=True)
class _MinMax(_Scaler):
    with_sums: bool = False
    function, terms = "scale_to_0_1", ("min", "range")

    def centres_and_spreads(self, summary: Summary) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low, high = summary["min"].astype(object), summary["max"].astype(object)
        return *_as_ratios(low), (high - low).astype(np.float64)


def _as_ratios(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.frompyfunc(lambda number: number.as_integer_ratio(), 1, 2)(numbers)


def _scale(x: AnyTensor, key: AnyTensor | None, scaler: type[_Scaler]) -> AnyTensor:
    rows = read(x, nested=key is None)
    values = numeric_values(rows)
    if key is None:
        (parameters,) = scaler(values.dtype.name).analyze(values)
    else:
        key_rows = read(key, "key")
        keys = _key_of_each_value(rows, key_rows)
        table, known = scaler(values.dtype.name, keyed=True).analyze(values, keys)
        slots = tf.maximum(tf.searchsorted(known, keys, side="right") - 1, 0)
        parameters = tf.gather(table, tf.where(tf.equal(tf.gather(known, slots), keys), slots, 0))
        rows = dataclasses.replace(rows, kind=max(rows.kind, key_rows.kind))
    centre, remainder, factor = tf.unstack(parameters, num=3, axis=-1)
    if values.dtype.is_integer:
        low = tf.bitwise.bitwise_and(values, _LOW_BITS)
        offsets = tf.cast(values - low, tf.float64) - centre + tf.cast(low, tf.float64)
    else:
        offsets = tf.cast(values, tf.float64) - centre
    return rows.with_values((offsets - remainder) * factor).to_tensor()


def _key_of_each_value(rows: Rows, key: Rows) -> tf.Tensor:
    """64-bit fingerprints, which cross into NumPy far faster than strings; or NO_KEY."""
    fingerprints = tf.bitcast(tf.fingerprint(as_tokens(key, "key").values), tf.int64)
    row_ids = rows.partition.row_ids
    if key.row_shape == ():
        return tf.gather(fingerprints, row_ids)
    lengths, key_lengths = rows.partition.lengths, key.partition.lengths
    check = fail_if(
        (lengths > 0) & (key_lengths > 1) & tf.not_equal(lengths, key_lengths),
        "row {} has {} values in `x` and {} in `key`. Give one key for the row or one per value.",
        lambda first: [first, tf.gather(lengths, first), tf.gather(key_lengths, first)],
    )
    starts = tf.where(key_lengths > 0, key.partition.splits[:-1] + 1, check)
    steps = tf.cast(key_lengths > 1, tf.int64)
    places = tf.gather(starts, row_ids) + tf.gather(steps, row_ids) * rows.partition.positions
    return tf.gather(tf.concat([tf.constant([NO_KEY], tf.int64), fingerprints], axis=0), places)

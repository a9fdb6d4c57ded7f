"""Quantiles of a column, and buckets that hold equal shares of it."""

import dataclasses
import itertools
import math
import numbers
import reprlib
import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import tensorflow as tf

from tft_sparse.analyzers.arguments import numeric_values, share, whole_number
from tft_sparse.analyzers.combining import Summary, output
from tft_sparse.analyzers.histogram import MAX_BINS, Histogram, Ranking
from tft_sparse.errors import Error
from tft_sparse.rows import ids, precision
from tft_sparse.rows.checks import public
from tft_sparse.rows.rows import AnyTensor, read
from tft_sparse.upstream import tft_analyzers


@public
def quantile(x: AnyTensor, q: float) -> tf.Tensor:
    """Learns a quantile of every finite value, interpolated as by NumPy's `quantile`.

    It is exact up to 65,536 distinct values; docs/analyzers.md gives the error bound beyond that.

    Args:
        x: A feature of numbers.
        q: From 0 to 1; 0.5 gives the median.

    Returns:
        A float scalar or, for integers, the nearest int64; 0 without any value.

    >>> import tft_sparse as tfs
    >>> def cap(inputs):
    ...     return {"x": tfs.map_values(tf.minimum, inputs["x"], quantile(inputs["x"], 0.75))}
    >>> tfs.testing.transform(cap, [{"x": [1, 2]}, {"x": [3, 4, 1000]}])
    [{'x': [1, 2]}, {'x': [3, 4, 4]}]
    """
    rows = read(x, nested=True)
    values = numeric_values(rows)
    (result,) = _Quantile(values.dtype.name, share(q)).analyze(values)
    return precision.result(result, rows.float_type)


@public
def bucketize(
    x: AnyTensor, edges: Sequence[float] | int | None = None, *, num_buckets: int | None = None
) -> AnyTensor:
    """Replaces each number by the id of its bucket, between given or learned edges.

    Args:
        x: A feature of numbers.
        edges: The least value of each bucket but the first, as a rising Python list, which needs
            no pass over the data. An int in its place is `num_buckets`.
        num_buckets: Learns this many buckets, at most 65,536, that hold equal shares of the
            values. Equal values share a bucket, so ties can leave others empty.

    Returns:
        Ids from 1 on, in the rows of `x`. NaN gets 0, the padding id.

    >>> bucketize([[0, 5, 9]], [5, 8]).to_list()
    [[1, 2, 3]]
    >>> import tft_sparse as tfs
    >>> rows = [{"x": [1.0, 2.0]}, {"x": [float("nan"), 30.0, 400.0]}]
    >>> tfs.testing.transform(lambda inputs: {"id": bucketize(inputs["x"], 2)}, rows)
    [{'id': [1, 1]}, {'id': [0, 2, 2]}]
    """
    if (edges is None) == (num_buckets is None):
        raise Error("give either a list of `edges` or `num_buckets`.")
    rows = read(x, nested=True)
    values = numeric_values(rows)
    if edges is None or isinstance(edges, numbers.Number):
        count = whole_number(num_buckets if edges is None else edges, "num_buckets", 1, MAX_BINS)
        (starts,) = _Edges(values.dtype.name, count).analyze(values)
    else:
        edges = _rising(edges)
        count, starts = len(edges) + 1, _starts(edges, values.dtype, rows.float_type)
        values = precision.comparable(values, rows.float_type)
    found = tf.searchsorted(starts, tf.cast(values, starts.dtype), side="right", out_type=tf.int64)
    if values.dtype.is_floating:
        found = tf.where(tf.math.is_nan(values), tf.constant(0, tf.int64), found)
    return rows.with_values(found, ids.known_range(count, num_oov_buckets=0)).to_tensor()


def _rising(edges: Any) -> list[float]:
    if isinstance(edges, Sequence | np.ndarray) and not isinstance(edges, str | bytes):
        given = [edge.item() if isinstance(edge, np.generic) else edge for edge in edges]
        are_numbers = all(isinstance(edge, int | float) and math.isfinite(edge) for edge in given)
        if are_numbers and all(low < high for low, high in itertools.pairwise(given)):
            return given
    raise Error(
        f"`edges` is {reprlib.repr(edges)}, but must be a Python list of finite numbers, each "
        "greater than the one before."
    )


def _starts(edges: list[float], dtype: tf.DType, float_type: tf.DType) -> tf.Tensor:
    """The least value that each bucket takes, in a type that compares exactly with the values."""
    if dtype == tf.int64:
        whole = [max(math.ceil(edge), dtype.min) for edge in edges if edge <= dtype.max]
        return tf.constant([dtype.min, *whole], dtype)
    starts = np.array([-math.inf, *edges], np.float64)
    with np.errstate(over="ignore"):
        nearest = starts.astype(np.float32)
    if float_type == tf.float32:  # So the edge 0.7 takes the float32 0.7, which is a little less.
        starts = np.where(abs(starts) < precision.EXACT_IN_FLOAT32, nearest, starts)
    if dtype == tf.float32:
        starts = np.where(nearest < starts, np.nextafter(nearest, np.float32("inf")), nearest)
    return tf.constant(starts, dtype)


@dataclasses.dataclass(frozen=True)
class _Quantile(Histogram):
    q: Fraction
    function = "quantile"

    def output_tensor_infos(self) -> list[tft_analyzers.TensorInfo]:
        return [output(tf.int64 if self.dtype == "int64" else tf.float64)]

    def finish(self, summary: Summary) -> list[np.ndarray]:
        ranking = Ranking(summary)
        value = ranking.value(self.q * ranking.last_rank)
        return [np.array(round(value) if self.dtype == "int64" else float(value))]

    def describe(self, results: list[np.ndarray]) -> dict[str, Any]:
        return {"q": float(self.q), "quantile": results[0]}


@dataclasses.dataclass(frozen=True)
class _Edges(Histogram):
    """Gives the least value that each bucket takes."""

    num_buckets: int
    function = "bucketize"

    def output_tensor_infos(self) -> list[tft_analyzers.TensorInfo]:
        return [output(tf.int64 if self.dtype == "int64" else tf.float64, self.num_buckets)]

    def finish(self, summary: Summary) -> list[np.ndarray]:
        ranking = Ranking(summary)
        least = ranking.value(Fraction(0))
        edges = [tf.int64.min if self.dtype == "int64" else -math.inf]
        for bucket in range(1, self.num_buckets):
            rank = Fraction(bucket * ranking.last_rank, self.num_buckets)
            value = ranking.value(rank)
            # Equal values on an edge go to the side where most of them are. Always sending them
            # up, or always down, can put both values of a 0/1 column in one bucket.
            stays_below = value == least or ranking.middle_rank(rank) < rank
            edges.append(self._edge(value, stays_below))
        return [np.array(edges)]

    def describe(self, results: list[np.ndarray]) -> dict[str, Any]:
        return {"edges": results[0][1:]}

    def _edge(self, value: Fraction, stays_below: bool) -> float:
        if self.dtype == "int64":
            return min(math.ceil(value) + stays_below, tf.int64.max)
        edge = float(value)
        # TensorFlow reads numbers nearer to 0 than float_info.min as 0.
        return edge + max(math.ulp(edge), sys.float_info.min) if stays_below else edge

"""Quantiles of a column, and buckets that hold equal shares of it."""

import dataclasses
import math
import numbers
import sys
from fractions import Fraction
from typing import Any

import numpy as np
import tensorflow as tf

from tft_sparse.analyzers.arguments import numeric_values, share
from tft_sparse.analyzers.combining import Summary, output
from tft_sparse.analyzers.histogram import MAX_BINS, Histogram, Ranking
from tft_sparse.errors import Error
from tft_sparse.rows import precision
from tft_sparse.rows.checks import public
from tft_sparse.rows.ids import IdRange
from tft_sparse.rows.rows import AnyTensor, read
from tft_sparse.upstream import tft_analyzers


@public
def quantile(x: AnyTensor, q: float) -> tf.Tensor:
    """The `q`-quantile of every finite value in the data set, as in NumPy; 0 without any.

    Floats give a float32 scalar, and integers the nearest int64. It is exact up to 65,536 distinct
    values; docs/analyzers.md gives the error bound beyond that.
    """
    rows = read(x, nested=True)
    values = numeric_values(rows)
    (result,) = _Quantile(values.dtype.name, share(q)).analyze(values)
    return precision.result(result, rows.float_type)


@public
def bucketize(x: AnyTensor, num_buckets: int) -> AnyTensor:
    """Ids from 1 to `num_buckets`, each for an equal share of the column. NaN gets 0.

    Equal values share a bucket, so ties can leave others empty.
    """
    is_int = isinstance(num_buckets, numbers.Integral) and not isinstance(num_buckets, bool)
    if not is_int or not 1 <= num_buckets <= MAX_BINS:
        raise Error(
            f"`num_buckets` is {num_buckets!r}, but must be a Python int from 1 to {MAX_BINS:,}."
        )
    rows = read(x, nested=True)
    values = numeric_values(rows)
    (edges,) = _Edges(values.dtype.name, int(num_buckets)).analyze(values)
    ids = tf.searchsorted(edges, tf.cast(values, edges.dtype), side="right", out_type=tf.int64)
    with tf.init_scope():  # Eager bounds make the shapes that follow from them static.
        padding, last = tf.constant(0, tf.int64), tf.constant(num_buckets, tf.int64)
    if values.dtype.is_floating:
        ids = tf.where(tf.math.is_nan(values), padding, ids)
    return rows.with_values(ids, IdRange(padding, last, num_oov_buckets=0)).to_tensor()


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

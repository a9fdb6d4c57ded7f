"""Widths learned from the lengths of a column's rows."""

import dataclasses
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import tensorflow as tf

from tft_sparse.analyzers.arguments import share
from tft_sparse.analyzers.combining import Summarizer, Summary, output
from tft_sparse.analyzers.counts import Counts
from tft_sparse.rows.checks import public
from tft_sparse.rows.rows import AnyTensor, read
from tft_sparse.upstream import tft_analyzers


@public
def max_length(x: AnyTensor) -> tf.Tensor:
    """Learns the length of the longest row, such as for the width of `to_dense`.

    Args:
        x: A feature. A list of vectors is as long as it has vectors.

    Returns:
        An int64 scalar; 0 without rows.

    >>> import tft_sparse as tfs
    >>> def widen(inputs):
    ...     return {"x": tfs.to_dense(inputs["x"], max_length(inputs["x"]))}
    >>> tfs.testing.transform(widen, [{"x": [1, 2, 3]}, {"x": [4]}])
    [{'x': [1, 2, 3]}, {'x': [4, 0, 0]}]
    """
    return _MaxLength().analyze(read(x, nested=True).partition.dense_shape)[0]


@public
def length_quantile(x: AnyTensor, q: float) -> tf.Tensor:
    """Learns the smallest length that at least a share of the rows do not exceed.

    Args:
        x: A feature. Its empty rows count.
        q: The share, from 0 to 1. With 0.95, truncating to the result cuts at most 5% of the rows.

    Returns:
        An exact int64 scalar.

    >>> import tft_sparse as tfs
    >>> def cut(inputs):
    ...     return {"x": tfs.truncate(inputs["x"], length_quantile(inputs["x"], 0.5))}
    >>> tfs.testing.transform(cut, [{"x": [1, 2, 3, 4]}, {"x": [5]}, {"x": [6, 7]}])
    [{'x': [1, 2]}, {'x': [5]}, {'x': [6, 7]}]
    """
    return _LengthQuantile(share(q)).analyze(read(x, nested=True).partition.lengths)[0]


@dataclasses.dataclass(frozen=True)
class _MaxLength(Summarizer):
    function = "max_length"

    def output_tensor_infos(self) -> list[tft_analyzers.TensorInfo]:
        return [output(tf.int64)]

    def empty(self) -> Summary:
        return {"width": np.zeros(1, np.int64)}

    def summarize(self, batch: Sequence[np.ndarray]) -> Summary:
        nrows, width = batch[0]
        return {"width": np.array([width])} if nrows else self.empty()

    def merge(self, joined: Summary) -> Summary:
        return {"width": joined["width"].max(keepdims=True)}

    def finish(self, summary: Summary) -> list[np.ndarray]:
        return [summary["width"].reshape(())]

    def describe(self, results: list[np.ndarray]) -> dict[str, Any]:
        return {"length": results[0]}


@dataclasses.dataclass(frozen=True)
class _LengthQuantile(Counts):
    q: Fraction
    function = "length_quantile"

    def output_tensor_infos(self) -> list[tft_analyzers.TensorInfo]:
        return [output(tf.int64)]

    def finish(self, summary: Summary) -> list[np.ndarray]:
        rows_held = np.cumsum(summary["count"])
        if not len(rows_held):
            return [np.zeros((), np.int64)]
        place = np.searchsorted(rows_held, math.ceil(self.q * int(rows_held[-1])))
        return [np.asarray(summary["value"][place])]

    def describe(self, results: list[np.ndarray]) -> dict[str, Any]:
        return {"q": float(self.q), "length": results[0]}

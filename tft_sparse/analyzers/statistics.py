"""The count, mean, variance and range of a column."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tft_sparse.analyzers.arguments import numeric_values
from tft_sparse.analyzers.combining import Summary, output
from tft_sparse.analyzers.moments import Moments
from tft_sparse.rows import precision
from tft_sparse.rows.checks import public
from tft_sparse.rows.rows import AnyTensor, read
from tft_sparse.upstream import tft_analyzers


class Statistics(NamedTuple):
    """Scalars: `count` is int64, as are `min` and `max` of integers; the rest are floats."""

    count: tf.Tensor
    mean: tf.Tensor
    variance: tf.Tensor
    min: tf.Tensor
    max: tf.Tensor


@public
def statistics(x: AnyTensor) -> Statistics:
    """Learns the count, mean, population variance, min and max of every finite value.

    Args:
        x: A feature of numbers.

    Returns:
        A named tuple of five scalars, which are all 0 for a column without a finite value.

    >>> import tft_sparse as tfs
    >>> def impute(inputs):
    ...     return {"x": tfs.fill_missing(inputs["x"], statistics(inputs["x"]).mean)}
    >>> tfs.testing.transform(impute, [{"x": 1.0}, {"x": None}, {"x": 4.0}])
    [{'x': 1.0}, {'x': 2.5}, {'x': 4.0}]
    """
    rows = read(x, nested=True)
    values = numeric_values(rows)
    (packed,) = _Statistics(values.dtype.name).analyze(values)
    count, _, _, low, high = tf.unstack(packed)
    _, mean, variance, *float_extremes = tf.unstack(tf.bitcast(packed, tf.float64))
    if values.dtype.is_floating:
        low, high = float_extremes
    fields = count, mean, variance, low, high
    return Statistics(*(precision.result(field, rows.float_type) for field in fields))


@dataclasses.dataclass(frozen=True)
class _Statistics(Moments):
    """Each output costs Beam transforms, so the floats travel as bits in one int64 vector."""

    function = "statistics"

    def output_tensor_infos(self) -> list[tft_analyzers.TensorInfo]:
        return [output(tf.int64, 5)]

    def finish(self, summary: Summary) -> list[np.ndarray]:
        whole = self.whole_column_first(summary)
        mean = np.divide(*self.mean(whole)).astype(np.float64)
        extremes = np.concatenate([whole["min"], whole["max"]])
        if extremes.dtype.kind == "f":
            extremes = extremes.astype(np.float64)
        parts = [whole["count"], mean, self.deviation(whole) ** 2, extremes]
        return [np.concatenate([part.view(np.int64) for part in parts])]

    def describe(self, results: list[np.ndarray]) -> dict[str, Any]:
        ints, floats = results[0], results[0].view(np.float64)
        fields = ints[0], *floats[1:3], *(ints if self.dtype == "int64" else floats)[3:]
        return dict(zip(Statistics.__annotations__, fields, strict=True))

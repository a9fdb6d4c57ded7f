"""Which values are equal, across number types, and which of them share a row."""

import math

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import precision, rows
from tft_sparse.rows.rows import Rows


def in_one_type(named: dict[str, Rows]) -> list[tf.Tensor]:
    """Two features' values in one type, equal just where the values themselves are."""
    (name, x), (other, y) = ((key, precision.standard(each.values)) for key, each in named.items())
    x, y = (tf.zeros([0], b.dtype) if rows.untyped(a) else a for a, b in [(x, y), (y, x)])
    if (x.dtype == tf.string) != (y.dtype == tf.string):
        raise Error(
            f"`{name}` holds {x.dtype.name} values and `{other}` {y.dtype.name}. "
            "Pass strings for both, or numbers for both."
        )
    if x.dtype.is_floating and y.dtype.is_floating:
        float_type = rows.widest_float_type(named.values())
        x, y = precision.comparable(x, float_type), precision.comparable(y, float_type)
    return [x, y] if x.dtype == y.dtype else [_as_float64(x), _as_float64(y)]


def _as_float64(numbers: tf.Tensor) -> tf.Tensor:
    """An int that float64 cannot hold equals no float, so it becomes NaN."""
    floats = tf.cast(numbers, tf.float64)
    if numbers.dtype.is_floating:
        return floats
    return tf.where(tf.equal(tf.cast(floats, tf.int64), numbers), floats, math.nan)


def keys_of(lists: Rows) -> tf.Tensor:
    """Ints or strings that are equal where the values count as the same."""
    return hashable(precision.comparable(precision.standard(lists.values), lists.float_type))


def hashable(values: tf.Tensor) -> tf.Tensor:
    """Floats as their bits, with one NaN and one zero; anything else as it is."""
    if not values.dtype.is_floating:
        return values
    values = tf.where(tf.equal(values, 0), tf.zeros([], values.dtype), values)
    values = tf.where(tf.math.is_nan(values), tf.constant(math.nan, values.dtype), values)
    return tf.bitcast(values, tf.int32 if values.dtype == tf.float32 else tf.int64)


def codes_of(keys: tf.Tensor) -> tf.Tensor:
    """An int32 for each key, the same for equal keys."""
    return keys if keys.dtype == tf.int32 else tf.unique(keys).idx


def numbered(codes: tf.Tensor, row_ids: tf.Tensor) -> tf.Tensor:
    """A number for each distinct pair of row and code, counted from 0 as they first appear."""
    return tf.unique(row_ids * 2**32 + tf.cast(codes, tf.int64), out_idx=tf.int64).idx


def count_of(numbers: tf.Tensor) -> tf.Tensor:
    """How many distinct pairs these results of `numbered`, taken from its start, stand for."""
    return tf.maximum(tf.reduce_max(numbers, axis=0), -1) + 1


def first_places(numbers: tf.Tensor) -> tf.Tensor:
    """Where each number first appears, which ascends."""
    places = tf.range(tf.size(numbers, out_type=tf.int64))
    return tf.math.unsorted_segment_min(places, numbers, count_of(numbers))

"""What a preprocessing_fn returns, made into what a tf.Example can hold."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import ids, precision, rows
from tft_sparse.rows.checks import after_check, fail_if, shared
from tft_sparse.upstream import tft_graphs

UNROUNDED = "tfs_unrounded"
"""Ends the name of the float64 vector behind an output that may not be rounded."""


def writable(outputs: Any, allow_rounding: Collection[str]) -> dict[str, Any]:
    if not isinstance(outputs, Mapping) or not outputs:
        raise Error(
            f"preprocessing_fn returned {str(outputs)[:80]}, but must return a dict with at "
            "least one feature."
        )
    if unknown := set(allow_rounding) - {"all", *outputs}:
        raise Error(f"--allow-rounding names {min(unknown)!r}, which is not an output.")
    allowed = set(outputs if "all" in allow_rounding else allow_rounding)
    return {name: _writable(name, y, name in allowed) for name, y in outputs.items()}


def _writable(name: str, y: Any, may_round: bool) -> Any:
    """Mends, without loss, what stock TFT rejects or crashes on."""
    if not isinstance(name, str) or not isinstance(y, rows.AnyTensor) or not y.shape.rank:
        raise Error(
            f"output {name!r} must have a string for its name and be a tensor with one row per "
            f"input row, but is {str(y)[:80]}."
        )
    values = rows.values_of(y)
    if not may_round and (exact := precision.unrounded(values)) is not values:
        exact.set_shape(values.shape)
        values = exact  # Such as the mean of int64 times, which is checked as a float64 would be.
    if values.dtype not in (tf.string, tf.float32, tf.int64):
        values = _converted(name, values, may_round)
        if isinstance(y, tf.SparseTensor):
            tft_graphs.move_sparse_annotations(y.values, values)
            y = y.with_values(values)
    if id_range := ids.id_range_of(values):
        ids.set_id_range(values, id_range)
    if isinstance(y, tf.RaggedTensor):
        splits = [tf.cast(splits, tf.int64) for splits in y.nested_row_splits]
        return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)
    return y if isinstance(y, tf.SparseTensor) else values


def _converted(name: str, values: tf.Tensor, may_round: bool) -> tf.Tensor:
    dtype = values.dtype
    if (dtype.is_integer or dtype.is_bool) and dtype != tf.uint64:
        return tf.cast(values, tf.int64)
    if not dtype.is_floating:
        raise Error(
            f"output {name!r} is {dtype.name}, which a tf.Example cannot hold. Cast it to "
            "tf.float32 or tf.int64."
        )
    rounded = tf.cast(values, tf.float32)
    if may_round or dtype != tf.float64:
        return rounded
    with tf.name_scope("rounding"):
        vector = tf.reshape(values, [-1], name=UNROUNDED)
    return after_check(_rounding_check(vector, rounding_message([name])), rounded)


def would_round(values: tf.Tensor) -> tf.Tensor:
    """Which of these float64s are large, and would change as float32."""
    kept = tf.cast(tf.cast(values, tf.float32), tf.float64)
    return (tf.abs(values) >= precision.EXACT_IN_FLOAT32) & tf.not_equal(kept, values)


def _refuse_rounding(values: tf.Tensor, message: tf.Tensor) -> tf.Tensor:
    bad = would_round(values)
    return fail_if(bad, "{} One value is {}.", lambda at: [message, tf.gather(values, at)])


_rounding_check = shared(
    _refuse_rounding, tf.TensorSpec([None], tf.float64), tf.TensorSpec([], tf.string)
)


def rounding_message(names: Sequence[str]) -> str:
    return (
        f"Writing {', '.join(map(repr, names))} as float32 would change values of 2^24 or more. "
        "To store whole numbers exactly, make them int64, with --type COLUMN=int64 or with "
        "tf.cast(x, tf.int64). To accept the rounding, fit with --allow-rounding "
        f"'{','.join(names)}' or with --allow-rounding all."
    )

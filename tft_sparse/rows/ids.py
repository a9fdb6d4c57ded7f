"""The range of an id feature, which follows its values from tensor to tensor."""

import dataclasses
import re
import sys
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tft_sparse.rows import marks

_OP_NAME = re.compile(r"ids_(\d+)_in_([0-9a-f]+)\.(?:_\d+)?$")


@dataclasses.dataclass(frozen=True, eq=False)
class IdRange:
    """The smallest and largest possible id, as int64 scalars; eager once they are known."""

    low: tf.Tensor
    high: tf.Tensor
    vocabulary: str | None = None
    num_oov_buckets: int | None = None
    zero_is_padding: bool = True
    """False for ids from stock functions, which give 0 to a real token or bucket."""


def known_range(high: int, **fields: Any) -> IdRange:
    """The ids from 0 to `high`. The bounds are eager, so that shapes made from them are static."""
    with tf.init_scope():
        return IdRange(tf.constant(0, tf.int64), tf.constant(high, tf.int64), **fields)


def id_range_of(values: tf.Tensor) -> IdRange | None:
    """The range that tft_sparse or a stock TFT function gave these values, if any."""
    if values.dtype != tf.int64:
        return None
    while True:
        if found := marks.of(values).id_range:
            return found
        if not tf.is_symbolic_tensor(values):
            return None
        if (upstream := _upstream()) and (bounds := upstream.int_domain(values)):
            with values.graph.as_default():  # Which may be a finished trace.
                low, high = (tf.cast(bound, tf.int64) for bound in bounds)
            return IdRange(low, high, zero_is_padding=False)
        if values.op.type != "Identity":
            return None
        values = values.op.inputs[0]


def set_id_range(values: tf.Tensor, id_range: IdRange) -> None:
    """Records the range for later mappers and for the schema that TFT writes."""
    if marks.of(values).id_range is id_range:
        return
    marks.of(values).id_range = id_range
    if tf.is_symbolic_tensor(values) and (upstream := _upstream()):
        upstream.set_int_domain(values, id_range.low, id_range.high)


def with_id_range(values: tf.Tensor, id_range: IdRange | None) -> tf.Tensor:
    """`values` with this range, as a new tensor: TFT gives a tensor's range to one output only."""
    if id_range is None or values.dtype != tf.int64:
        return values
    name = None
    if id_range.vocabulary and id_range.num_oov_buckets:
        # Of a graph that stock tft_beam saves, only the ops' names can carry this.
        name = f"ids_{id_range.num_oov_buckets}_in_{id_range.vocabulary.encode().hex()}."
    values = tf.identity(values, name=name)
    set_id_range(values, id_range)
    return values


def vocabulary_of(op_name: str) -> tuple[str, int] | None:
    """The vocabulary and `num_oov_buckets` behind an op of `with_id_range`, in any saved graph."""
    found = _OP_NAME.search(op_name)
    return (bytes.fromhex(found[2]).decode(), int(found[1])) if found else None


def widened(id_range: IdRange | None, value: tf.Tensor) -> IdRange | None:
    """The range that also holds `value`, which is about to join the ids."""
    if id_range is None or value.dtype != tf.int64:
        return None
    low, high = tf.minimum(id_range.low, value), tf.maximum(id_range.high, value)
    return dataclasses.replace(id_range, low=low, high=high)


def joined(id_ranges: Sequence[IdRange | None]) -> IdRange | None:
    """The range that holds all of these, if each is known."""
    known = [each for each in id_ranges if each]
    if len(known) < len(id_ranges):
        return None
    low = tf.reduce_min([each.low for each in known])
    high = tf.reduce_max([each.high for each in known])
    vocabularies = {(each.vocabulary, each.num_oov_buckets) for each in known}
    name, num_oov_buckets = vocabularies.pop() if len(vocabularies) == 1 else (None, None)
    return IdRange(low, high, name, num_oov_buckets, all(each.zero_is_padding for each in known))


def _upstream() -> Any:
    # Without TFT loaded no schema is being written, and mappers alone should not pay its import.
    if "tensorflow_transform" not in sys.modules:
        return None
    from tft_sparse.upstream import tft_analyzers

    return tft_analyzers

"""Serialized `tf.Example`s of raw columns, parsed in the graph."""

import functools
from collections.abc import Mapping

import tensorflow as tf

from tft_sparse.loading import dtypes
from tft_sparse.loading.inputs import fail_rows
from tft_sparse.schema.columns import Column


def example_keys(column: Column) -> list[str]:
    """The key of a column's values in a `tf.Example`, then of each inner level's row lengths."""
    return column.feature.stored_keys(column.name)


class Examples:
    def __init__(self, serialized: tf.Tensor) -> None:
        self.serialized = serialized

    @functools.cached_property
    def keys(self) -> tf.RaggedTensor:
        """Each example's keys."""
        return self._entries.with_values(_one(self._entries.values, "Features.FeatureEntry", "key"))

    def parse(self, columns: Mapping[str, Column]) -> dict[str, tf.RaggedTensor]:
        """The columns as lists, whatever their modes; `inputs.conform` checks those."""
        doubles = {example_keys(c)[0]: c for c in columns.values() if c.dtype == "float64"}
        spec = {
            key: _lists(key, tf.int64 if level else tf.as_dtype(column.dtype))
            for column in columns.values()
            for level, key in enumerate(example_keys(column))
            if key not in doubles
        }
        parsed = tf.io.parse_example(self.serialized, spec) if spec else {}
        parsed |= {key: self._doubles(key, column) for key, column in doubles.items()}
        return {
            name: _nest([parsed[key] for key in example_keys(column)], name)
            for name, column in columns.items()
        }

    @functools.cached_property
    def _entries(self) -> tf.RaggedTensor:
        return _field(_one(self.serialized, "Example", "features"), "Features", "feature")

    @functools.cached_property
    def _holds(self) -> dict[str, tf.Tensor]:
        """For each kind of list, whether each entry holds one."""
        features = _one(self._entries.values, "Features.FeatureEntry", "value")
        kinds = ("int64_list", "bytes_list")
        return {kind: _field(features, "Feature", kind).row_lengths() > 0 for kind in kinds}

    def _doubles(self, key: str, column: Column) -> tf.RaggedTensor:
        """A tf.Example has no float64, so each may hold int64s, text or small floats instead."""
        is_key = tf.equal(self.keys.values, key)
        as_ints, as_text = (
            tf.reduce_any(self.keys.with_values(is_key & holds), axis=1)
            for holds in self._holds.values()
        )

        def parse(chosen: tf.Tensor, dtype: tf.DType) -> tf.RaggedTensor:
            examples = tf.where(chosen, self.serialized, "")
            lists = tf.io.parse_example(examples, {key: _lists(key, dtype)})[key]
            if dtype == tf.string:
                return lists.with_values(tf.strings.to_number(lists.values, tf.float64))
            return lists.with_values(dtypes.cast(lists.values, column))

        forms = [(as_ints, tf.int64), (as_text, tf.string), (~(as_ints | as_text), tf.float32)]
        return tf.concat([parse(*form) for form in forms], axis=1)


def _lists(key: str, dtype: tf.DType) -> tf.io.RaggedFeature:
    return tf.io.RaggedFeature(dtype, key, row_splits_dtype=tf.int64)


def _nest(parts: list[tf.RaggedTensor], name: str) -> tf.RaggedTensor:
    """TensorFlow's own parser lets one example's row lengths reach into the next one's values."""
    nested, *levels = parts
    for lengths in reversed(levels):
        wrong = tf.not_equal(tf.reduce_sum(lengths, axis=1), nested.row_lengths())
        check = fail_rows(wrong, name, "has row lengths that do not add up to its values.")
        inner = tf.RaggedTensor.from_row_lengths(nested.values, lengths.values + check)
        nested = lengths.with_values(inner)
    return nested


def _field(messages: tf.Tensor, message: str, name: str) -> tf.RaggedTensor:
    padded = tf.concat([messages, [""]], axis=0)  # The op refuses a batch of no messages.
    sizes, (values,) = tf.io.decode_proto(padded, f"tensorflow.{message}", [name], [tf.string])
    return tf.RaggedTensor.from_tensor(values[:-1], lengths=sizes[:-1, 0])


def _one(messages: tf.Tensor, message: str, name: str) -> tf.Tensor:
    """Messages merge by being joined, and one that is absent is the empty string."""
    return tf.strings.reduce_join(_field(messages, message, name), axis=1)

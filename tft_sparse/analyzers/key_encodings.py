"""A learned number in place of each key: how often it occurs, or the mean of its target.

Keys are counted and looked up as a vocabulary's tokens are. A second file holds their numbers, in
the same order, behind those of an unknown key.
"""

import abc
import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tft_sparse.analyzers.arguments import as_tokens, numeric_values, whole_number
from tft_sparse.analyzers.vocabularies import beam_steps, counting, stored_vectors, vocabulary_file
from tft_sparse.analyzers.vocabularies.vocabulary_lookup import VocabularySource, find_lines
from tft_sparse.errors import Error
from tft_sparse.rows import lineage, pairing
from tft_sparse.rows.checks import public
from tft_sparse.rows.rows import AnyTensor, Rows, read
from tft_sparse.storage import files

_MOST_FOLDS = 100
_NO_FOLD = -1


@public
def count_encode(x: AnyTensor) -> AnyTensor:
    """Replaces each value by how often it occurs in the analyzed data: its popularity.

    Args:
        x: A feature of strings or ints.

    Returns:
        int64 counts in the rows of `x`; 0 for a value that never occurred.

    >>> import tft_sparse as tfs
    >>> rows = [{"x": ["a", "b", "a"]}, {"x": ["a"]}]
    >>> tfs.testing.transform(lambda inputs: {"n": count_encode(inputs["x"])}, rows)
    [{'n': [3, 1, 3]}, {'n': [3]}]
    """
    keys = as_tokens(read(x, nested=True))
    counts = _encode(_Counts(), [keys.checked_values()], keys.values, lambda places: places)
    return keys.with_values(counts).to_tensor()


@public
def target_encode(
    x: AnyTensor,
    target: AnyTensor,
    *,
    fold: AnyTensor,
    num_folds: int = 5,
    smoothing: float = 20.0,
) -> AnyTensor:
    """Replaces each value by the smoothed mean of its targets, leaving out the row's own fold.

    That is `(sum + smoothing * mean) / (count + smoothing)`, where `mean` is that of all targets.
    No row sees its own target, and serving needs neither `target` nor `fold`.

    Args:
        x: A feature of strings or ints.
        target: Numbers, one for the row or one for each value. Missing ones and NaN are skipped.
        fold: A string or int for the row, such as its id. Its fold is `tfs.hash(fold, num_folds)`.
            A row without one uses every fold, and so its own target is not counted.
        num_folds: From 2 to 100.
        smoothing: How many targets a value needs to count as much as the mean of all.

    Returns:
        Floats in the rows of `x`. A value that was never seen gets the mean.

    >>> import tft_sparse as tfs
    >>> def encode(inputs):
    ...     return {"rate": target_encode(inputs["ad"], inputs["click"], fold=inputs["id"])}
    >>> rows = [{"id": 1, "ad": ["a"], "click": 1}, {"id": 3, "ad": ["a"], "click": 0}]
    >>> tfs.testing.transform(encode, rows)
    [{'rate': [0.0]}, {'rate': [1.0]}]
    """
    num_folds = whole_number(num_folds, "num_folds", 2, _MOST_FOLDS)
    if not isinstance(smoothing, numbers.Real) or not 0 <= smoothing < math.inf:
        raise Error(f"`smoothing` is {smoothing!r}, but must be a Python number, 0 or more.")
    keys, targets = as_tokens(read(x)), read(target, "target")
    folds = _fold_of_each_row(keys, as_tokens(read(fold, "fold"), "fold"), num_folds)
    inputs = _targets_to_sum(x, target, folds, num_folds)
    # A loaded transform knows this name, and feeds it _NO_FOLD where a request has no `fold`.
    own_folds = tf.gather(tf.identity(folds, name="optional_per_row"), keys.partition.row_ids)
    means = _encode(
        _TargetMeans(num_folds, float(smoothing)),
        inputs,
        keys.values,
        lambda places: places * (num_folds + 1) + own_folds - _NO_FOLD,
    )
    return dataclasses.replace(keys.with_values(means), float_type=targets.float_type).to_tensor()


def _fold_of_each_row(keys: Rows, fold: Rows, num_folds: int) -> tf.Tensor:
    values, is_given = pairing.one_per_row({"x": keys, "fold": fold})
    text = values if values.dtype == tf.string else tf.as_string(values)
    folds = tf.strings.to_hash_bucket_fast(text, num_folds)
    return folds if is_given is None else tf.where(is_given, folds, tf.constant(_NO_FOLD, tf.int64))


def _targets_to_sum(
    x: AnyTensor, target: AnyTensor, folds: tf.Tensor, num_folds: int
) -> list[tf.Tensor]:
    """The vectors of `_TargetMeans.columns`: a row for each value, then one for each fold."""

    def with_folds(targets: Rows) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        own_folds = tf.gather(folds, targets.partition.row_ids)
        sums = tf.cast(numeric_values(targets, "target"), tf.float64)
        counts = tf.ones_like(sums)
        # Rows that hold NaN are left out when they are counted.
        return own_folds, counts, tf.where(own_folds > _NO_FOLD, sums, np.float64("nan"))

    keys, paired = pairing.pair({"x": x, "target": target})
    tokens = as_tokens(keys).checked_values()
    all_folds, *numbers = with_folds(read(target, "target"))
    segments = tf.where(tf.math.is_finite(numbers[1]), all_folds, _NO_FOLD)
    totals = [
        tf.zeros([num_folds], tokens.dtype),
        tf.range(num_folds, 2 * num_folds, dtype=tf.int64),
        *(tf.math.unsorted_segment_sum(each, segments, num_folds) for each in numbers),
    ]
    return [tf.concat(pair, 0) for pair in zip((tokens, *with_folds(paired)), totals, strict=True)]


def _encode(spec: "_KeyValues", inputs: Sequence[tf.Tensor], keys: tf.Tensor, place: Any) -> Any:
    """The stored value at `place(n)` for each key. Known keys count from 1, and others are 0."""
    keys_file, values_file = beam_steps.analyze([spec], inputs)
    source = VocabularySource(keys_file, spec.filename, holds_ints=keys.dtype == tf.int64)
    ((lines, _),) = find_lines([keys], [source])
    places = place(lines + 1)
    # The ops differ between traces; their own scope keeps the names of later ops the same.
    with tf.name_scope("values"):
        if tf.is_symbolic_tensor(values_file) and tf.inside_function():
            # A stand-in, which makes analyzers downstream wait for this one.
            values = tf.cast(tf.minimum(places, 0), spec.dtype)
        else:
            values = tf.gather(stored_vectors.read_vector(values_file, spec.dtype), places)
    return lineage.declare(values, repr(spec), places, *inputs)


class _KeyValues(counting.Spec):
    dtype: Any
    file_count = 2

    @abc.abstractmethod
    def keys_and_values(self, ranked: pa.RecordBatch) -> tuple[pa.Array, np.ndarray]: ...

    def write(self, ranked: pa.RecordBatch, dropped: Any, folder: str) -> list[str]:
        keys, values = self.keys_and_values(ranked)
        paths = [
            files.join(folder, self.filename.replace("keys", part)) for part in ("keys", "values")
        ]
        files.write(paths[0], vocabulary_file.format_tokens(keys))
        files.write(paths[1], stored_vectors.format_vector(pa.array(values.ravel())))
        return paths


@dataclasses.dataclass
class _Counts(_KeyValues):
    filename, dtype, columns = "count_encode.keys", tf.int64, ("token",)

    def keys_and_values(self, ranked: pa.RecordBatch) -> tuple[pa.Array, np.ndarray]:
        return ranked["token"], np.append(0, ranked["count"].to_numpy().astype(np.int64))


@dataclasses.dataclass
class _TargetMeans(_KeyValues):
    """Stores for each key its mean over all folds, and then without each fold in turn.

    Rows whose `fold` is `num_folds + n` hold the count and sum of all the targets in fold n.
    """

    num_folds: int
    smoothing: float
    filename, dtype = "target_encode.keys", tf.float64
    columns = ("token", "fold", "count", "sum")

    def keys_and_values(self, ranked: pa.RecordBatch) -> tuple[pa.Array, np.ndarray]:
        if not len(ranked):
            return ranked["token"], np.zeros(self.num_folds + 1)
        is_total, folds = np.divmod(ranked["fold"].to_numpy(), self.num_folds)
        encoded = ranked["token"].filter(is_total == 0).dictionary_encode()
        places = np.zeros(len(ranked), np.intp)
        places[is_total == 0] = encoded.indices.to_numpy() + 1
        # Adding up the other folds, unlike subtracting the own one, leaves no trace of it.
        folds_used = 1 - np.eye(self.num_folds, self.num_folds + 1, 1)

        def out_of_fold(column: str) -> np.ndarray:
            by_fold = np.zeros((len(encoded.dictionary) + 1, self.num_folds))
            by_fold[places, folds] = ranked[column].to_numpy()
            return by_fold @ folds_used

        counts, sums = out_of_fold("count"), out_of_fold("sum")
        if not counts[0, 0]:
            raise Error(
                "tfs.target_encode: no analyzed row has both a `target` and a `fold` value, so "
                "there is nothing to learn from."
            )
        means = sums[0] / np.maximum(counts[0], 1)
        counts[0] = 0
        is_seen = counts > 0
        sums += self.smoothing * means
        counts += self.smoothing
        np.divide(sums, counts, out=sums, where=is_seen)
        np.copyto(sums, means, where=~is_seen)
        return encoded.dictionary, sums

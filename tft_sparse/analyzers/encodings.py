"""Lists of ids as positional sparse tensors, with one column for each id."""

from typing import Any, Literal

import numpy as np
import tensorflow as tf

from tft_sparse.analyzers.combining import Summary, output
from tft_sparse.analyzers.counts import Counts
from tft_sparse.analyzers.vocabularies.vocabulary import vocabulary_size
from tft_sparse.errors import Error
from tft_sparse.rows import marks, positional, precision
from tft_sparse.rows.checks import public
from tft_sparse.rows.pairing import pair
from tft_sparse.rows.rows import AnyTensor, Rows, read
from tft_sparse.upstream import tft_analyzers


@public
def multi_hot(ids: AnyTensor, *, weights: AnyTensor | float | None = None) -> tf.SparseTensor:
    """A float32 `[batch, vocabulary_size]` with 1 in the column of each id that a row holds.

    With `weights`, one for each row or each id, a column holds the sum of its id's weights.
    Unknown tokens land in the unknown column, and padding is ignored.
    """
    rows = read(ids, "ids")
    size = _size(ids, rows)
    if weights is None:
        indices, values = _sum_by_id(rows, binary=True)
    else:
        rows, weight_rows = pair({"ids": ids, "weights": weights})
        if weight_rows.values.dtype == tf.string:
            raise Error("`weights` holds strings, but numbers are needed.")
        indices, values = _sum_by_id(rows, weights=tf.cast(weight_rows.values, tf.float64))
    return _positional(indices, values, rows, size)


@public
def tfidf(ids: AnyTensor, *, norm: Literal["l2"] | None = "l2") -> tf.SparseTensor:
    """A float32 `[batch, vocabulary_size]` of TF-IDF scores, as scikit-learn's by default.

    A score is `count in the row * (1 + ln((1 + rows) / (1 + rows that hold the id)))`. Each row
    is then scaled to Euclidean length 1, unless `norm` is None. Unknown tokens land in the
    unknown column, and padding is ignored.
    """
    if norm not in ("l2", None):
        raise Error(f'`norm` is {norm!r}, but must be "l2" or None.')
    rows = read(ids, "ids")
    size = _size(ids, rows)
    indices, counts = _sum_by_id(rows)
    row_ids, columns = tf.unstack(indices, num=2, axis=1)
    padding_per_row = tf.zeros([rows.partition.nrows], tf.int64)
    (idf,) = _InverseFrequencies().analyze(tf.concat([columns, padding_per_row], axis=0))
    # In float32, vectorized roots and sums would round by a value's place in the batch.
    scores = tf.cast(counts, tf.float64) * tf.gather(
        idf, tf.minimum(columns, tf.size(idf, tf.int64) - 1)
    )
    if norm:
        squares = tf.math.unsorted_segment_sum(scores * scores, row_ids, rows.partition.nrows)
        scores = scores / tf.gather(tf.sqrt(squares), row_ids)
    return _positional(indices, scores, rows, size)


class _InverseFrequencies(Counts):
    """Takes each row's distinct ids and one 0 for each row. Unseen ids use the last result."""

    function = "tfidf"

    def output_tensor_infos(self) -> list[tft_analyzers.TensorInfo]:
        return [output(tf.float64, None)]

    def finish(self, summary: Summary) -> list[np.ndarray]:
        rows_holding = np.zeros(summary["value"].max(initial=0) + 2)
        rows_holding[summary["value"]] = summary["count"]
        return [1 + np.log((1 + rows_holding[0]) / (1 + rows_holding))]

    def describe(self, results: list[np.ndarray]) -> dict[str, Any]:
        return {"idf": results[0][:-1]}


def _size(ids: AnyTensor, rows: Rows) -> tf.Tensor:
    if rows.id_range is None:
        raise Error(
            f"`ids` holds {rows.values.dtype.name} values with no known range. "
            "Pass the result of tfs.compute_and_apply_vocabulary, tfs.apply_vocabulary or "
            "tfs.bucketize; arithmetic on ids loses their range."
        )
    if rows.id_range.num_oov_buckets is None:
        raise Error(
            "`ids` comes from a stock TFT function, whose real id 0 would be dropped as padding, "
            "or from several vocabularies. Pass the ids of one tfs vocabulary or of tfs.bucketize."
        )
    return vocabulary_size(ids)


def _sum_by_id(
    rows: Rows, *, weights: tf.Tensor | None = None, binary: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """The distinct (row, id) pairs in order, without padding, and the count or weight of each."""
    splits = rows.partition.splits
    indices, sums, _ = tf.raw_ops.RaggedCountSparseOutput(
        # The op refuses a batch of no rows, so it gets one more, which is empty.
        splits=tf.concat([splits, splits[-1:]], axis=0),
        values=tf.maximum(rows.values, 0),
        weights=tf.zeros([0]) if weights is None else weights,
        binary_output=binary,
    )
    real = tf.reshape(tf.where(indices[:, 1] > 0), [-1])
    return tf.gather(indices, real), tf.gather(sums, real)


def _positional(
    indices: tf.Tensor, values: tf.Tensor, rows: Rows, size: tf.Tensor
) -> tf.SparseTensor:
    """As `coo.annotate`, without its sorting and checks, which these entries do not need."""
    values = precision.result(values, rows.float_type)
    tensor = tf.SparseTensor(indices, values, tf.stack([rows.partition.nrows, size]))
    positional.annotate(tensor, tf.stack([size]))
    marks.of(tensor.indices).id_range = rows.id_range  # Whose ids the columns are.
    return tensor

"""Lists of ids as positional sparse tensors, with one column for each id."""

from typing import Any, Literal

import numpy as np
import tensorflow as tf

from tft_sparse.analyzers.arguments import numeric_values
from tft_sparse.analyzers.combining import Summary, output
from tft_sparse.analyzers.counts import Counts
from tft_sparse.analyzers.vocabularies.vocabulary import vocabulary_size
from tft_sparse.errors import Error
from tft_sparse.rows import marks, positional, precision, scalars
from tft_sparse.rows.checks import after_check, fail_if, public
from tft_sparse.rows.pairing import pair
from tft_sparse.rows.rows import AnyTensor, Rows, read
from tft_sparse.upstream import tft_analyzers


@public
def multi_hot(
    ids: AnyTensor, *, size: int | tf.Tensor | None = None, weights: AnyTensor | float | None = None
) -> tf.SparseTensor:
    """Gives each id a column, and marks the ids that each row holds.

    Args:
        ids: The ids of one vocabulary, or of `bucketize`, `hash` or `cross`. Unknown tokens land
            in the unknown column, and padding is ignored.
        size: For ready-made ids, which go from 0 to `size - 1` and are all real: how many there
            are. An id outside that range is an error.
        weights: One for the row or one for each id. A column then holds the sum of its id's
            weights in place of 1, so `weights=1` counts.

    Returns:
        A float `SparseTensor` of shape `[batch, number of ids]`, written with its positions.

    >>> tf.sparse.to_dense(multi_hot([[0, 2], []], size=3)).numpy().tolist()
    [[1.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
    """
    rows, sums = read(ids, "ids"), None
    width = _size(ids, rows) if size is None else scalars.length(size, "size")[0]
    if weights is not None:
        rows, weight_rows = pair({"ids": ids, "weights": weights})
        sums = tf.cast(numeric_values(weight_rows, "weights"), tf.float64)
    if size is not None:
        rows = _below(width, rows)
    return _positional(*_sum_by_id(rows, weights=sums, binary=sums is None), rows, width)


@public
def tfidf(ids: AnyTensor, *, norm: Literal["l2"] | None = "l2") -> tf.SparseTensor:
    """Gives each id a column, and scores it as scikit-learn's `TfidfVectorizer` does by default.

    A score is `count in the row * (1 + ln((1 + rows) / (1 + rows that hold the id)))`, where
    `rows` counts empty ones too.

    Args:
        ids: As in `multi_hot`. The unknown column is scored like any other, where scikit-learn
            drops unknown tokens.
        norm: "l2" scales each row to Euclidean length 1, and None leaves the scores.

    Returns:
        A float `SparseTensor` of shape `[batch, number of ids]`, written with its positions.

    >>> import tft_sparse as tfs
    >>> def score(inputs):
    ...     ids = tfs.compute_and_apply_vocabulary(inputs["words"], name="words")
    ...     return {"scores": tf.sparse.to_dense(tfidf(ids))}  # Dense only to show it.
    >>> first, _ = tfs.testing.transform(score, [{"words": ["a", "b"]}, {"words": ["a"]}])
    >>> [round(score, 2) for score in first["scores"]]
    [0.0, 0.0, 0.58, 0.81]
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
            "Pass the ids of a tfs vocabulary, tfs.bucketize or tfs.hash; arithmetic on ids loses "
            "their range. For ready-made ids, tfs.multi_hot takes `size`."
        )
    if rows.id_range.num_oov_buckets is None:
        raise Error(
            "`ids` comes from a stock TFT function, whose real id 0 would be dropped as padding, "
            "or from several vocabularies. Pass the ids of one tfs vocabulary; tfs.multi_hot also "
            "takes any ids with `size`."
        )
    return vocabulary_size(ids)


def _below(size: tf.Tensor, rows: Rows) -> Rows:
    """Ready-made ids, checked. Those of `tfs` functions keep their range, and so their padding."""
    if not (rows.values.dtype.is_integer or rows.values.dtype.is_bool):
        raise Error(
            f"`ids` holds {rows.values.dtype.name} values, but ids are integers. Read whole "
            "numbers with --type COLUMN=int64, and give strings ids with a vocabulary."
        )
    values = tf.cast(rows.values, tf.int64)
    check = fail_if(
        (values < 0) | (values >= size),
        "row {} has the id {}, but `size` is {}, so ids go from 0 to one less. Pass a larger "
        "`size`, or drop such ids with tfs.boolean_mask.",
        lambda first: [rows.row_of(first), tf.gather(values, first), size],
    )
    is_ours = rows.id_range and rows.id_range.zero_is_padding
    return rows.with_values(after_check(check, values), rows.id_range if is_ours else None)


def _sum_by_id(
    rows: Rows, *, weights: tf.Tensor | None = None, binary: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """The distinct (row, id) pairs in order, without padding, and the count or weight of each."""
    splits = rows.partition.splits
    indices, sums, _ = tf.raw_ops.RaggedCountSparseOutput(
        # The op refuses a batch of no rows, so it gets one more, which is empty.
        splits=tf.concat([splits, splits[-1:]], axis=0),
        values=rows.values if rows.id_range is None else tf.maximum(rows.values, 0),
        weights=tf.zeros([0]) if weights is None else weights,
        binary_output=binary,
    )
    if rows.id_range is None:
        return indices, sums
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

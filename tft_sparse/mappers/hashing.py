"""Ids without a vocabulary: hashes of values, and of their combinations."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from numbers import Integral

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import ids, pairing, rows
from tft_sparse.rows.checks import after_check, fail_if, public
from tft_sparse.rows.partitions import Partition
from tft_sparse.rows.rows import AnyTensor, Kind, Rows

_MOST_COMBINATIONS = 10_000_000
"""In one row. Two long lists would otherwise take all the memory before anything said why."""


@public
def hash(x: AnyTensor, num_buckets: int) -> AnyTensor:
    """Hashes each value to an id, the same in every run and release.

    Args:
        x: A feature of strings or ints. An int hashes as its decimal text.
        num_buckets: The number of ids, a Python int.

    Returns:
        Ids from 1 to `num_buckets`, leaving 0 for padding: 1 + `tf.strings.to_hash_bucket_fast`.

    >>> hash([["a", "7"], []], 1000).to_list()
    [[940, 89], []]
    >>> hash([[7]], 1000).to_list()
    [[89]]
    """
    lists, id_range = rows.read(x, nested=True), _id_range(num_buckets)
    buckets = _of_text(lambda text: tf.strings.to_hash_bucket_fast(text, num_buckets), lists, "x")
    return lists.with_values(buckets + 1, id_range).to_tensor()


@public
def cross(features: Sequence[AnyTensor], num_buckets: int, *, pairwise: bool = False) -> AnyTensor:
    """Hashes each combination of a row's values to an id, the same in every run and release.

    Args:
        features: A list of features of strings or ints. An int hashes as its decimal text.
        num_buckets: The number of ids, a Python int.
        pairwise: Whether values pair up by position, as in `add`. By default every combination
            is made, the last feature varying fastest; over ten million in a row are an error.

    Returns:
        Ids from 1 to `num_buckets`, leaving 0 for padding: 1 + `tf.ragged.cross_hashed`. A row is
        empty if any feature's is.

    >>> x, y = [["a", "b"], ["a"]], [["c", "d"], []]
    >>> cross([x, y], 1000).to_list()
    [[567, 183, 255, 455], []]
    >>> cross([x, y], 1000, pairwise=True).to_list()
    [[567, 455], []]
    """
    if not isinstance(features, list | tuple) or not features:
        raise Error("Pass a list of features, as in cross([x, y], 1000).")
    if len(features) == 1:
        return hash(features[0], num_buckets)
    id_range = _id_range(num_buckets)
    given = {f"features[{place}]": x for place, x in enumerate(features)}
    if pairwise:
        named = dict(zip(given, pairing.pair(given), strict=True))
    else:
        named = {name: rows.read(x, name) for name, x in given.items()}
    # The op would fingerprint a string once for each combination, and takes an int as it is.
    fingerprints = [_of_text(_fingerprints, each, name) for name, each in named.items()]
    first, *_ = parts = list(named.values())
    if pairwise:
        columns = [tf.expand_dims(each, 1) for each in fingerprints]
        crossed = tf.ragged.cross_hashed(columns, num_buckets)
        return first.with_values(crossed.values + 1, id_range).to_tensor()

    check = _not_too_many(named)
    inputs = [
        tf.RaggedTensor.from_row_splits(
            values, after_check(check, x.partition.splits), validate=False
        )
        for values, x in zip(fingerprints, parts, strict=True)
    ]
    crossed = tf.ragged.cross_hashed(inputs, num_buckets)
    kind = max(each.kind for each in parts)
    lists = Rows(crossed.values + 1, Partition(splits=crossed.row_splits), kind, id_range=id_range)
    return (_as_dense(lists, parts) if kind is Kind.DENSE else lists).to_tensor()


def _id_range(num_buckets: int) -> ids.IdRange:
    if not isinstance(num_buckets, Integral) or not 0 < num_buckets < 2**63 - 1:
        raise Error(f"`num_buckets` is {num_buckets!r}. Pass a Python int, 1 or more.")
    return ids.known_range(num_buckets, num_oov_buckets=0)


def _of_text(function: Callable[[tf.Tensor], tf.Tensor], lists: Rows, argument: str) -> tf.Tensor:
    """`function` of each value's text."""
    values = lists.values
    if values.dtype == tf.string:
        return function(values)
    if values.dtype.is_floating and not rows.untyped(values):
        raise Error(
            f"`{argument}` holds floats, but only strings and ints are hashed. Group numbers with "
            "tfs.bucketize; if they are ids, read the column with --type COLUMN=int64."
        )
    return function(tf.as_string(tf.cast(values, tf.int64)))


def _fingerprints(text: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(tf.fingerprint(text), tf.int64)


def _not_too_many(named: dict[str, Rows]) -> tf.Tensor:
    check = pairing.same_batch(named)
    lengths = (after_check(check, each.partition.lengths) for each in named.values())
    counts = math.prod(tf.cast(each, tf.float64) for each in lengths)
    return fail_if(
        counts > _MOST_COMBINATIONS,
        f"row {{}} has {{}} combinations, and the limit is {_MOST_COMBINATIONS:,}. Shorten the "
        "lists with tfs.truncate or tfs.unique, or pass pairwise=True.",
        lambda first: [first, tf.as_string(tf.gather(counts, first), precision=0)],
    )


def _as_dense(crossed: Rows, parts: Sequence[Rows]) -> Rows:
    widths = [width for each in parts for width in each.row_shape or ()]
    known = [width for width in widths if width is not None]
    row_shape = (math.prod(known) if known == widths else None,) if widths else ()
    width = tf.reduce_prod([each.partition.width for each in parts], axis=0)
    partition = Partition(nrows=parts[0].partition.nrows, uniform_length=width)
    return dataclasses.replace(crossed, partition=partition, row_shape=row_shape)

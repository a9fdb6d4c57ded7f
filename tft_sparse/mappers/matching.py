"""Mappers that find equal values within each row."""

import reprlib
from collections.abc import Set

import numpy as np
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.mappers import equality, moves
from tft_sparse.rows import pairing, rows, scalars
from tft_sparse.rows.checks import public
from tft_sparse.rows.partitions import Partition, places_of, range_lists
from tft_sparse.rows.rows import AnyTensor, Rows
from tft_sparse.rows.scalars import Scalar

_MOST_COMPARED = 48


@public
def unique(x: AnyTensor) -> AnyTensor:
    """Deduplicates each row. All NaNs count as one value.

    Args:
        x: A feature.

    Returns:
        The first occurrence of each value, in order.

    >>> unique([["b", "a", "b"], []]).to_list()
    [[b'b', b'a'], []]
    """
    lists = rows.read(x)
    chosen = equality.first_places(
        equality.numbered(equality.codes_of(equality.keys_of(lists)), lists.partition.row_ids)
    )
    return lists.take(chosen, lists.partition.select(chosen)).to_tensor()


@public
def is_first(x: AnyTensor, *, consecutive: bool = False) -> AnyTensor:
    """Marks the values that `unique` keeps, to deduplicate parallel lists with `boolean_mask`.

    Args:
        x: A feature. All NaNs count as one value.
        consecutive: Whether only a value that equals the one just before it is a repeat.

    Returns:
        For each value, 1, or 0 if it is a repeat.

    >>> is_first([["a", "a", "b", "a"]]).to_list()
    [[1, 0, 1, 0]]
    >>> is_first([["a", "a", "b", "a"]], consecutive=True).to_list()
    [[1, 0, 1, 1]]
    """
    lists = rows.read(x)
    keys = equality.keys_of(lists)
    if consecutive:
        flags = tf.not_equal(keys, tf.roll(keys, 1, 0)) | tf.equal(lists.partition.positions, 0)
    else:
        numbers = equality.numbered(equality.codes_of(keys), lists.partition.row_ids)
        places = tf.range(tf.size(keys, out_type=tf.int64))
        flags = tf.equal(tf.gather(equality.first_places(numbers), numbers), places)
    return lists.with_values(flags).to_tensor()


@public
def isin(x: AnyTensor, values: AnyTensor | Set[Scalar]) -> AnyTensor:
    """Tests whether each value is among others.

    Args:
        x: A feature. NaN is among nothing.
        values: A feature, whose rows may have any length, or one Python set for every row. A
            set's strings are compared by their 63-bit fingerprints.

    Returns:
        For each value of `x`, 1 or 0.

    >>> isin([["a", "b"], ["c"]], [["b"], []]).to_list()
    [[0, 1], [0]]
    >>> isin([["a", "b"], ["c"]], {"a", "c"}).to_list()
    [[1, 0], [1]]
    """
    lists = rows.read(x)
    if isinstance(values, Set):
        return lists.with_values(_in_set(lists, values)).to_tensor()
    if scalars.is_scalar(values) or (
        isinstance(values, list | tuple) and all(map(scalars.is_scalar, values))
    ):
        raise Error(
            f"`values` is {reprlib.repr(values)}. Pass a Python set to use the same values in "
            "every row, or a feature with a list for each row."
        )
    others = rows.read(values, "values")
    check = pairing.same_batch({"x": lists, "values": others})
    sought, known = equality.in_one_type({"x": lists, "values": others})
    codes = tf.unique(equality.hashable(tf.concat([known, sought], axis=0))).idx
    size = tf.size(known, out_type=tf.int64) + check
    found = _in_row(lists.with_values(codes[size:]), others.with_values(codes[:size]))
    found = _unless_nan(sought, found)
    return lists.with_values(found).with_kind_of(others).to_tensor()


@public
def value_for_key(keys: AnyTensor, values: AnyTensor, key: AnyTensor | Scalar) -> AnyTensor:
    """Looks up a key in each row's own key-value pairs, such as an event's parameters.

    Args:
        keys: A feature.
        values: A parallel list.
        key: One key, or a feature with one for each row. A missing one or NaN matches nothing.

    Returns:
        The value of the first match, or an empty row. `fill_missing` makes that dense.

    >>> value_for_key([["a", "b"], ["c"]], [[1, 2], [3]], "b").to_list()
    [[2], []]
    """
    key_lists, value_lists = pairing.parallel({"keys": keys, "values": values})
    matches = _matches(key_lists, key, "keys", "key")
    by_row = key_lists.partition.select(matches)
    firsts = tf.gather(matches, tf.gather(by_row.starts, places_of(by_row.lengths)))
    found = value_lists.take(firsts, Partition(lengths=tf.sign(by_row.lengths)))
    return found.with_kind_of(*[] if scalars.is_scalar(key) else [rows.read(key)]).to_tensor()


@public
def contains(x: AnyTensor, value: AnyTensor | Scalar) -> tf.Tensor:
    """Tests whether each row holds a value.

    Args:
        x: A feature.
        value: One value, or a feature with one for each row. A missing one or NaN matches nothing.

    Returns:
        1 or 0, as dense `[batch]`.

    >>> contains([["a", "b"], ["c"], []], "b").numpy().tolist()
    [1, 0, 0]
    """
    lists = rows.read(x)
    return tf.sign(lists.partition.select(_matches(lists, value, "x", "value")).lengths)


def _matches(lists: Rows, sought: AnyTensor | Scalar, name: str, argument: str) -> tf.Tensor:
    """The places of the values that equal `sought`, which is one value or one for each row."""
    if scalars.is_scalar(sought):
        value = scalars.to_tensor(sought, argument, beside=lists.values.dtype)
        values, wanted = equality.in_one_type({name: lists, argument: lists.with_values(value)})
        return places_of(tf.equal(values, wanted))
    given = rows.read(sought, argument)
    per_row, present = pairing.one_per_row({name: lists, argument: given})
    values, wanted = equality.in_one_type({name: lists, argument: given.with_values(per_row)})
    row_ids = lists.partition.row_ids
    equal = tf.equal(values, tf.gather(wanted, row_ids))
    return places_of(equal if present is None else equal & tf.gather(present, row_ids))


def _in_set(lists: Rows, members: Set[Scalar]) -> tf.Tensor:
    plain = [each.item() if isinstance(each, np.generic) else each for each in members]
    kinds = {tf.string: str | bytes, tf.int64: int, tf.float64: int | float}
    fitting = [dtype for dtype, kind in kinds.items() if all(isinstance(x, kind) for x in plain)]
    if not fitting:
        raise Error(f"`values` is {reprlib.repr(members)}. Pass a set of strings or of numbers.")
    if not plain:
        return tf.zeros(tf.shape(lists.values), tf.bool)
    # Sorted, so that every trace builds the same graph.
    known = tf.constant(sorted(plain, key=repr), fitting[0])
    sought, constants = equality.in_one_type({"x": lists, "values": lists.with_values(known)})
    keys, ordered = _ordinal(sought), tf.math.top_k(_ordinal(constants), len(plain)).values[::-1]
    nearest = tf.gather(ordered, tf.searchsorted(ordered[:-1], keys))
    return _unless_nan(sought, tf.equal(nearest, keys))


def _ordinal(values: tf.Tensor) -> tf.Tensor:
    """Ints to search among, since a lookup table is stateful: for strings, 63-bit fingerprints."""
    if values.dtype == tf.string:
        return tf.strings.to_hash_bucket_fast(values, tf.int64.max)
    return equality.hashable(values)


def _in_row(sought: Rows, known: Rows) -> tf.Tensor:
    """Whether each code is in the same row of `known`.

    Comparing it with every code there beats hashing in short rows, but is quadratic in long ones.
    """
    width = tf.minimum(known.partition.usual_width, _MOST_COMPARED)
    matrix = moves.to_matrix((known.values, known.partition), width, tf.constant(-1))
    beside = tf.gather(matrix, sought.partition.row_ids)
    found = tf.reduce_any(tf.equal(beside, tf.expand_dims(sought.values, 1)), axis=1)

    long = places_of(known.partition.lengths > width)
    (known_places, known_rows), (places, sought_rows) = (
        range_lists(tf.gather(each.partition.starts, long), tf.gather(each.partition.ends, long))
        for each in (known, sought)
    )
    numbers = equality.numbered(
        tf.concat([tf.gather(known.values, known_places), tf.gather(sought.values, places)], 0),
        tf.concat([known_rows.row_ids, sought_rows.row_ids], axis=0),
    )
    size = known_rows.splits[-1]
    return tf.tensor_scatter_nd_update(
        found, places[:, None], numbers[size:] < equality.count_of(numbers[:size])
    )


def _unless_nan(values: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
    return found & ~tf.math.is_nan(values) if values.dtype.is_floating else found

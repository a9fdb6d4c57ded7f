"""Mappers that find equal values within each row."""

import math
import reprlib
from collections.abc import Set

import numpy as np
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.mappers import moves
from tft_sparse.rows import pairing, precision, rows, scalars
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
    chosen = _first_places(_numbered(_codes(_keys(lists)), lists.partition.row_ids))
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
    keys = _keys(lists)
    if consecutive:
        flags = tf.not_equal(keys, tf.roll(keys, 1, 0)) | tf.equal(lists.partition.positions, 0)
    else:
        numbers = _numbered(_codes(keys), lists.partition.row_ids)
        places = tf.range(tf.size(keys, out_type=tf.int64))
        flags = tf.equal(tf.gather(_first_places(numbers), numbers), places)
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
    sought, known = _in_one_type({"x": lists, "values": others})
    codes = tf.unique(_hashable(tf.concat([known, sought], axis=0))).idx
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
        values, wanted = _in_one_type({name: lists, argument: lists.with_values(value)})
        return places_of(tf.equal(values, wanted))
    given = rows.read(sought, argument)
    per_row, present = pairing.one_per_row({name: lists, argument: given})
    values, wanted = _in_one_type({name: lists, argument: given.with_values(per_row)})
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
    sought, constants = _in_one_type({"x": lists, "values": lists.with_values(known)})
    keys, ordered = _ordinal(sought), tf.math.top_k(_ordinal(constants), len(plain)).values[::-1]
    nearest = tf.gather(ordered, tf.searchsorted(ordered[:-1], keys))
    return _unless_nan(sought, tf.equal(nearest, keys))


def _ordinal(values: tf.Tensor) -> tf.Tensor:
    """Ints to search among, since a lookup table is stateful: for strings, 63-bit fingerprints."""
    if values.dtype == tf.string:
        return tf.strings.to_hash_bucket_fast(values, tf.int64.max)
    return _hashable(values)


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
    numbers = _numbered(
        tf.concat([tf.gather(known.values, known_places), tf.gather(sought.values, places)], 0),
        tf.concat([known_rows.row_ids, sought_rows.row_ids], axis=0),
    )
    size = known_rows.splits[-1]
    return tf.tensor_scatter_nd_update(
        found, places[:, None], numbers[size:] < _count(numbers[:size])
    )


def _unless_nan(values: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
    return found & ~tf.math.is_nan(values) if values.dtype.is_floating else found


def _in_one_type(named: dict[str, Rows]) -> list[tf.Tensor]:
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


def _keys(lists: Rows) -> tf.Tensor:
    return _hashable(precision.comparable(precision.standard(lists.values), lists.float_type))


def _hashable(values: tf.Tensor) -> tf.Tensor:
    """Floats as their bits, with one NaN and one zero; anything else as it is."""
    if not values.dtype.is_floating:
        return values
    values = tf.where(tf.equal(values, 0), tf.zeros([], values.dtype), values)
    values = tf.where(tf.math.is_nan(values), tf.constant(math.nan, values.dtype), values)
    return tf.bitcast(values, tf.int32 if values.dtype == tf.float32 else tf.int64)


def _codes(keys: tf.Tensor) -> tf.Tensor:
    """An int32 for each key, the same for equal keys."""
    return keys if keys.dtype == tf.int32 else tf.unique(keys).idx


def _numbered(codes: tf.Tensor, row_ids: tf.Tensor) -> tf.Tensor:
    """A number for each distinct pair of row and code, counted from 0 as they first appear."""
    return tf.unique(row_ids * 2**32 + tf.cast(codes, tf.int64), out_idx=tf.int64).idx


def _count(numbers: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.reduce_max(numbers, axis=0), -1) + 1


def _first_places(numbers: tf.Tensor) -> tf.Tensor:
    """Where each number first appears, which ascends."""
    places = tf.range(tf.size(numbers, out_type=tf.int64))
    return tf.math.unsorted_segment_min(places, numbers, _count(numbers))

"""Mappers that filter, join and reorder the values within each row."""

import dataclasses
import math
from collections.abc import Sequence

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.mappers import moves, sorting
from tft_sparse.rows import ids, precision, rows
from tft_sparse.rows.checks import public
from tft_sparse.rows.pairing import pair, parallel, same_batch
from tft_sparse.rows.partitions import Partition, prepend
from tft_sparse.rows.rows import AnyTensor, Kind, Rows


@public
def boolean_mask(x: AnyTensor, mask: AnyTensor) -> AnyTensor:
    """Keeps the values where `mask` is true or not 0.

    `mask` is a parallel list, or dense `[batch]` to keep or empty whole rows.

    >>> boolean_mask([[1, 2, 3], [], [4]], [[True, False, True], [], [False]]).to_list()
    [[1, 3], [], []]
    """
    x, mask = rows.as_feature(x, "x"), rows.as_feature(mask, "mask")
    match = pair if mask.shape.rank == 1 and x.shape.rank == 2 else parallel
    lists, flags = match({"x": x, "mask": mask})
    wanted = flags.values
    if wanted.dtype != tf.bool and not wanted.dtype.is_integer and not rows.untyped(wanted):
        raise Error(
            f"`mask` holds {wanted.dtype.name} values. Pass bools or ints, such as "
            "tfs.map_values(lambda v: v > 0, x)."
        )
    return lists.select(tf.cast(wanted, tf.bool)).to_tensor()


@public
def concat(features: Sequence[AnyTensor]) -> AnyTensor:
    """Joins the features' lists row by row.

    >>> concat([[[1], [], []], [[2, 3], [4], []]]).to_list()
    [[1, 2, 3], [4], []]
    """
    if not isinstance(features, list | tuple) or not features:
        raise Error("Pass a list of features, as in concat([x, y]).")
    named = {f"features[{at}]": rows.read(x, f"features[{at}]") for at, x in enumerate(features)}
    parts = list(named.values())
    nrows = parts[0].partition.nrows + same_batch(named)
    float_type = rows.widest_float_type(parts)
    pieces = [(x, named[name].partition) for name, x in _common_type(named, float_type).items()]
    values, partition = moves.side_by_side(pieces, nrows)
    kind = max(part.kind for part in parts)
    id_range = ids.joined([part.id_range for part in parts])
    joined = Rows(values, partition, kind, id_range=id_range, float_type=float_type)
    if kind is not Kind.DENSE:
        return joined.to_tensor()
    width = tf.add_n([part.partition.width for part in parts])
    widths = [part.row_shape[0] if part.row_shape else 1 for part in parts]
    row_shape = (None if None in widths else sum(filter(None, widths)),)
    partition = Partition(nrows=nrows, uniform_length=width)
    return dataclasses.replace(joined, partition=partition, row_shape=row_shape).to_tensor()


@public
def unique(x: AnyTensor) -> AnyTensor:
    """Keeps the first occurrence of each value within its row. All NaNs count as one value.

    >>> unique([["b", "a", "b"], []]).to_list()
    [[b'b', b'a'], []]
    """
    lists = rows.read(x)
    values = precision.standard(lists.values)
    keys = precision.comparable(values, lists.float_type)
    if keys.dtype.is_floating:
        alike = tf.where(
            tf.math.is_nan(keys),
            tf.constant(math.nan, keys.dtype),
            tf.where(tf.equal(keys, 0), tf.zeros([], keys.dtype), keys),
        )
        keys = tf.bitcast(alike, tf.int32 if keys.dtype == tf.float32 else tf.int64)
    if keys.dtype == tf.int32:
        codes = tf.cast(keys, tf.int64)
    else:
        codes = tf.unique(keys, out_idx=tf.int64).idx
    _, numbers = tf.unique(lists.partition.row_ids * 2**32 + codes, out_idx=tf.int64)
    # Keys are numbered as they first appear, so `chosen` ascends.
    count = tf.size(numbers, out_type=tf.int64)
    distinct = tf.reduce_max(prepend(-1, numbers)) + 1
    chosen = tf.math.unsorted_segment_min(tf.range(count), numbers, distinct)
    kept = lists.with_partition(tf.gather(values, chosen), lists.partition.select(chosen))
    return kept.to_tensor()


@public
def sort(x: AnyTensor, *, by: AnyTensor | None = None, descending: bool = False) -> AnyTensor:
    """Sorts each row by its own numbers, or those of the parallel list `by`.

    Equal keys keep their order, and NaNs go last, in both directions.

    >>> sort([["a", "b", "c"], []], by=[[3, 1, 2], []]).to_list()
    [[b'b', b'c', b'a'], []]
    """
    lists, keys = parallel({"x": x, "by": by}) if by is not None else [rows.read(x)] * 2
    if keys.values.dtype == tf.string:
        raise Error(
            f"`{'x' if by is None else 'by'}` holds strings, but keys must be numbers. "
            "Pass a parallel list of numbers as `by`."
        )
    order = sorting.order(rows.numbers(keys.values, "by"), lists.partition, descending)
    return lists.with_values(tf.gather(lists.values, order), lists.id_range).to_tensor()


@public
def flatten(x: AnyTensor) -> AnyTensor:
    """Turns each row's lists of lists into one list.

    >>> flatten([[[1, 2], [], [3]], []]).to_list()
    [[1, 2, 3], []]
    """
    return rows.read(x, nested=True).flattened().to_tensor()


def _common_type(named: dict[str, Rows], float_type: tf.DType) -> dict[str, tf.Tensor]:
    """The values of each feature, with ints made floats if there are floats among them."""
    values = {name: precision.standard(each.values) for name, each in named.items()}
    dtypes = {each.dtype for each in values.values() if not rows.untyped(each)}
    if len(dtypes) == 1:
        (dtype,) = dtypes
        return {name: x if x.dtype == dtype else tf.zeros([0], dtype) for name, x in values.items()}
    if tf.string in dtypes:
        kinds = ", ".join(f"`{name}` holds {each.dtype.name}" for name, each in values.items())
        raise Error(f"{kinds}. Make the numbers text with tfs.map_values(tf.as_string, x).")
    for name, each in values.items():
        if each.dtype == tf.int64:
            fix = f"Join `{name}` with ints only, or scale it first."
            values[name] = rows.exact_floats(each, float_type, fix)
    dtype = tf.float64 if tf.float64 in dtypes else tf.float32
    return {name: tf.cast(each, dtype) for name, each in values.items()}

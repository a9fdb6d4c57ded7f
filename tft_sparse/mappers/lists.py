"""Mappers that filter and join lists."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.mappers import moves
from tft_sparse.rows import fillers, ids, precision, rows
from tft_sparse.rows.checks import public
from tft_sparse.rows.pairing import one_per_row, parallel, same_batch
from tft_sparse.rows.partitions import Partition, places_of
from tft_sparse.rows.rows import AnyTensor, Kind, Rows


@public
def boolean_mask(x: AnyTensor, mask: AnyTensor) -> AnyTensor:
    """Keeps the values where `mask` is true or not 0.

    Args:
        x: A feature, or lists of vectors.
        mask: Bools or ints: a parallel list, or dense `[batch]` to keep or empty whole rows.

    Returns:
        The remaining values, left-aligned. One mask keeps parallel lists parallel.

    >>> boolean_mask([[1, 2, 3], [], [4]], [[True, False, True], [], [False]]).to_list()
    [[1, 3], [], []]
    """
    x, mask = rows.as_feature(x, "x"), rows.as_feature(mask, "mask")
    is_per_row = mask.shape.rank == 1 and x.shape.rank != 1
    if is_per_row:
        lists, flags = rows.read(x, nested=True), rows.read(mask, "mask")
    else:
        lists, flags = parallel({"x": x, "mask": mask}, nested="x")
    wanted = flags.values
    if wanted.dtype != tf.bool and not wanted.dtype.is_integer and not rows.untyped(wanted):
        raise Error(
            f"`mask` holds {wanted.dtype.name} values. Pass bools or ints, such as "
            "tfs.map_values(lambda v: v > 0, x)."
        )
    if is_per_row:
        wanted, _ = one_per_row({"x": lists, "mask": flags})
        wanted = tf.gather(wanted, lists.partition.row_ids)
    chosen = places_of(tf.cast(wanted, tf.bool))
    return lists.take(chosen, lists.partition.select(chosen)).to_tensor()


@public
def concat(features: Sequence[AnyTensor]) -> AnyTensor:
    """Joins lists row by row.

    Args:
        features: A list of features, all of strings or all of numbers. Ints among floats become
            floats, and one that this would change is an error.

    Returns:
        Each row's values from every feature in turn; dense if all the features are.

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
            values[name] = fillers.exact_floats(each, float_type, fix)
    dtype = tf.float64 if tf.float64 in dtypes else tf.float32
    return {name: tf.cast(each, dtype) for name, each in values.items()}

"""The arithmetic rule, by which the values of several features meet row by row.

Equal lengths pair up, a single value broadcasts, an empty row on either side gives an empty row,
and any other pair of lengths is an error.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import rows, scalars
from tft_sparse.rows.checks import after_check, fail_if
from tft_sparse.rows.partitions import Partition
from tft_sparse.rows.rows import Kind, Rows

_MISMATCH = (
    "row {} has {}. Rows pair up when their lengths are equal, or when one has a single value "
    "or none. Bring them to one length first, say with tfs.pad and tfs.truncate."
)


def pair(named: Mapping[str, Any], *, spread_scalars: bool = True) -> list[Rows]:
    """Rows for each feature or scalar in `named`, which share one partition, kind and shape.

    A lone feature may hold lists of lists. Without `spread_scalars`, a scalar's values keep
    rank 0, for ops that broadcast by themselves.
    """
    given = {name: x for name, x in named.items() if not scalars.is_scalar(x)}
    if not given:
        raise Error(
            f"{' and '.join(f'`{name}`' for name in named)} must include a feature with a row per "
            "example. For scalars alone, use TensorFlow's own operators."
        )
    features = {name: rows.read(x, name, nested=len(given) == 1) for name, x in given.items()}
    float_type = rows.widest_float_type(features.values())
    paired = {
        name: dataclasses.replace(each, float_type=float_type)
        for name, each in _pair_features(features).items()
    }
    model = next(iter(paired.values()))
    dtypes = {each.values.dtype for each in features.values()}
    beside = None
    if dtypes <= {tf.float32, tf.float64}:
        beside = tf.float64 if tf.float64 in dtypes else tf.float32
    for name, x in named.items():
        if name not in given:
            value = scalars.to_tensor(x, name, beside=beside)
            if spread_scalars:
                value = tf.fill(tf.shape(model.values, out_type=tf.int64), value)
            paired[name] = model.with_values(value)
    return [paired[name] for name in named]


def parallel(named: Mapping[str, Any], *, nested: str | None = None) -> list[Rows]:
    """As `pair`, for lists of equal lengths. The one called `nested` may hold lists of lists."""
    features = {name: rows.read(x, name, nested=name == nested) for name, x in named.items()}
    (lead_name, lead), *others = features.items()
    unchecked = {name: each for name, each in others if each.partition is not lead.partition}
    if not unchecked:
        return list(features.values())
    check = same_batch(features)
    for name, each in unchecked.items():
        check = _same_lengths(lead_name, after_check(check, lead.partition.lengths), name, each)
    model = max(features.values(), key=lambda each: each.kind)
    return [
        dataclasses.replace(
            x,
            values=after_check(check, x.values),
            partition=model.partition,
            row_shape=model.row_shape,
        ).with_kind_of(model)
        for x in features.values()
    ]


def same_batch(features: Mapping[str, Rows]) -> tf.Tensor:
    """Refuses features with different numbers of rows, and returns the check."""
    counts = tf.stack([each.partition.nrows for each in features.values()])
    names = [f"`{name}`" for name in features]
    return fail_if(
        tf.not_equal(counts, counts[:1]),
        f"{names[0]} has {{}} rows but {{}} has {{}}. "
        "Pass features of one batch; a vector counts as one value for each row.",
        lambda first: [tf.gather(counts, 0), tf.gather(names, first), tf.gather(counts, first)],
    )


def at_most_one(partition: Partition, message: str) -> tf.Tensor:
    """The check that no row has several values; `message` takes their number and the row."""
    if not partition.is_by_value:
        lengths = partition.lengths
        return fail_if(lengths > 1, message, lambda first: [tf.gather(lengths, first), first])

    def details(second_value: tf.Tensor) -> list[tf.Tensor]:
        row = tf.gather(partition.row_ids, second_value)
        end = tf.searchsorted(partition.row_ids, row, side="right", out_type=tf.int64)
        return [end - second_value + 1, row]

    return fail_if(partition.positions > 0, message, details)


def one_per_row(named: Mapping[str, Rows]) -> tuple[tf.Tensor, tf.Tensor | None]:
    """The second feature's value for each row of the first, and which have one, unless all do."""
    _, (argument, given) = named.items()
    check = same_batch(named)
    if given.row_shape == ():
        return after_check(check, given.values), None
    message = f"`{argument}` has {{}} values in row {{}}. Pass one value per row, say with tfs.get."
    check += at_most_one(given.partition, message)
    # An empty row takes the next row's value, so the last needs one more.
    values = tf.concat([given.values, tf.zeros([1], given.values.dtype)], axis=0)
    return tf.gather(values, given.partition.starts + check), given.partition.lengths > 0


def _same_lengths(lead_name: str, lead_lengths: tf.Tensor, name: str, other: Rows) -> tf.Tensor:
    lengths = other.partition.lengths
    return fail_if(
        tf.not_equal(lead_lengths, lengths),
        f"row {{}} has {{}} values in `{lead_name}` and {{}} values in `{name}`. "
        "Pass parallel lists, with equal lengths in every row.",
        lambda first: [first, tf.gather(lead_lengths, first), tf.gather(lengths, first)],
    )


def _pair_features(features: dict[str, Rows]) -> dict[str, Rows]:
    first, *others = features.values()
    if all(other.partition is first.partition for other in others):
        return features
    kind = max(each.kind for each in features.values())
    check = same_batch(features)
    if kind is Kind.DENSE:
        return _pair_dense(features, check)

    lists = {name: each for name, each in features.items() if each.row_shape != ()}
    partition, values = _pair_lists(lists, kind, check)
    for name, each in features.items():
        if name not in lists:
            values[name] = tf.gather(after_check(check, each.values), partition.row_ids)
    return {
        name: Rows(values[name], partition, kind, id_range=each.id_range)
        for name, each in features.items()
    }


def _pair_dense(features: dict[str, Rows], check: tf.Tensor) -> dict[str, Rows]:
    # The ops depend on ranks alone: a learned width is known in some of TFT's traces only.
    first = next(iter(features.values()))
    widths = [each.row_shape[0] for each in features.values() if each.row_shape]
    if not widths:
        return {
            name: first.with_values(after_check(check, each.values), each.id_range)
            for name, each in features.items()
        }
    known = [width for width in widths if width is not None]
    if len(set(known) - {1}) > 1 and 0 not in known:
        counts = " and ".join(
            f"{each.row_shape[0]} values in `{name}`"
            for name, each in features.items()
            if each.row_shape
        )
        raise Error(_MISMATCH.format(0, counts))
    row_shape = (None if None in widths else min(known) and max(known),)
    nrows = first.partition.nrows + check
    any_row = tf.minimum(nrows, [1])
    lengths = {name: tf.fill(any_row, x.partition.width) for name, x in features.items()}
    _, fits = _paired_lengths(lengths)
    all_widths = tf.stack([each.partition.width for each in features.values()])
    width = tf.sign(tf.reduce_min(all_widths)) * tf.reduce_max(all_widths) + fits
    partition = Partition(nrows=nrows, uniform_length=width)
    paired = {}
    for name, each in features.items():
        matrix = tf.reshape(each.values, [nrows, each.partition.width])[:, :width]
        values = tf.reshape(tf.broadcast_to(matrix, [nrows, width]), [-1])
        paired[name] = Rows(values, partition, Kind.DENSE, row_shape, id_range=each.id_range)
    return paired


def _pair_lists(
    lists: dict[str, Rows], kind: Kind, check: tf.Tensor
) -> tuple[Partition, dict[str, tf.Tensor]]:
    lead = max(lists.values(), key=lambda each: each.kind).partition
    others = dict.fromkeys(each.partition for each in lists.values() if each.partition is not lead)
    if not others:
        return lead, {name: after_check(check, each.values) for name, each in lists.items()}

    # Lengths are usually equal throughout. Then every row is kept as it is and the general rule
    # runs on no rows; otherwise it runs on all. A tf.cond would cost far more to trace.
    splits = after_check(check, lead.splits)
    equal = functools.reduce(tf.logical_and, (tf.equal(splits, x.splits) for x in others))
    kept_rows = tf.cast(tf.reduce_all(equal, axis=0), tf.int64) * lead.nrows
    kept_values = tf.gather(splits, kept_rows)
    rest = {
        name: Partition(splits=each.partition.splits[kept_rows:]) for name, each in lists.items()
    }
    lengths, fits = _paired_lengths({name: each.lengths for name, each in rest.items()})
    redone = Partition(lengths=lengths + fits)

    values = {}
    for name, each in lists.items():
        steps = tf.gather(tf.cast(rest[name].lengths > 1, tf.int64), redone.row_ids)
        sources = tf.gather(rest[name].starts, redone.row_ids) + steps * redone.positions
        values[name] = tf.concat(
            [each.values[:kept_values], tf.gather(each.values, sources)], axis=0
        )
    forms = {"splits": tf.concat([splits[:kept_rows], redone.splits + kept_values], axis=0)}
    if kind is Kind.SPARSE:
        forms["indices"] = tf.concat([lead.indices[:kept_values], redone.indices], axis=0)
    return Partition(**forms), values


def _paired_lengths(lengths: Mapping[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's length under the rule, and the check that the rule applies."""
    table = tf.stack(list(lengths.values()))
    paired = tf.sign(tf.reduce_min(table, axis=0)) * tf.reduce_max(table, axis=0)
    counts = " and ".join(f"{{}} values in `{name}`" for name in lengths)
    check = fail_if(
        tf.reduce_any((table > 1) & (table < paired), axis=0),
        _MISMATCH.format("{}", counts),
        lambda first: [first, *(tf.gather(each, first) for each in lengths.values())],
    )
    return paired, check

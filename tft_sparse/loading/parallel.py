"""Lists that were parallel in every row of the fit, and so must be in a request."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tft_sparse.rows.checks import after_check, fail_if
from tft_sparse.schema.columns import Column, Path
from tft_sparse.tables.values import PLACEHOLDERS, fill_value

Lists = dict[str, tf.RaggedTensor]


def check_records(lists: Lists, columns: Mapping[str, Column], empty_is_null: bool) -> Lists:
    """Checks that the fields of each list of records have one length.

    With `empty_is_null`, a field without values is NULL in each record, as when a row omits it.
    """
    fields: dict[Path, list[str]] = collections.defaultdict(list)
    for name in lists:
        path = columns[name].path
        for end in (index + 1 for index, step in enumerate(path) if step is None):
            fields[path[:end]].append(name)
    shared = {path: fields[path] for path in sorted(fields, key=len) if len(fields[path]) > 1}
    # Each level's lengths, outermost first, and then the values.
    parts = {
        name: [*lists[name].nested_row_lengths(), lists[name].flat_values]
        for names in shared.values()
        for name in names
    }
    for path, names in shared.items():
        level = path.count(None) - 1
        longest = tf.reduce_max([parts[name][level] for name in names], axis=0)
        for name in names if empty_is_null else ():
            null = 0 if level + 1 < columns[name].lists else _null(columns[name])
            if null is not None:
                lengths, items = parts[name][level : level + 2]
                parts[name][level : level + 2] = fill_empty(lengths, items, longest, null)
        check = _fail_unequal({name: parts[name][level] for name in names}, level)
        for name in names:
            parts[name][level] = after_check(check, parts[name][level])
    return lists | {
        name: tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)
        for name, (*lengths, values) in parts.items()
    }


def latest_events(lists: Lists, history: int | None) -> Lists:
    """Checks that the lists of events have one length, and keeps the last `history` of each."""
    check = _fail_unequal({name: each.row_lengths() for name, each in lists.items()}, level=0)
    checked = {
        name: tf.RaggedTensor.from_row_splits(x.values, x.row_splits + check, validate=False)
        for name, x in lists.items()
    }
    return {name: x[:, -history:] for name, x in checked.items()} if history else checked


def fill_empty(
    lengths: tf.Tensor, items: tf.Tensor, count: Any, filler: Any
) -> Sequence[tf.Tensor]:
    """The lengths and items once each empty list holds `count` copies of `filler`."""
    filled = tf.where(lengths > 0, lengths, tf.cast(count, tf.int64))
    is_given = tf.repeat(tf.cast(lengths > 0, tf.int64), filled)
    source = tf.concat([tf.constant([filler], items.dtype), items], axis=0)
    return filled, tf.gather(source, tf.cumsum(is_given) * is_given)


def _null(column: Column) -> Any:
    fill = fill_value(column)
    return PLACEHOLDERS.get(column.dtype) if fill is None else fill.as_py()


def _fail_unequal(lengths: Mapping[str, tf.Tensor], level: int) -> tf.Tensor:
    names = tf.constant([f"`{name}`" for name in lengths])
    table = tf.stack(list(lengths.values()), axis=1)

    def details(first: tf.Tensor) -> list[tf.Tensor]:
        row = tf.gather(table, first)
        return [
            first + 1,
            *(tf.gather(names, tf.argmin(row, axis=1)), tf.reduce_min(row, axis=1)),
            *(tf.gather(names, tf.argmax(row, axis=1)), tf.reduce_max(row, axis=1)),
        ]

    return fail_if(
        tf.reduce_min(table, axis=1) < tf.reduce_max(table, axis=1),
        ("In inner list {}" if level else "In row {}")
        + ", the input {} has {} values, but {} has {}. These lists must be parallel.",
        details,
    )

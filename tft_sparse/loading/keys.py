"""Tells a misspelt key from a spare one.

An absent column reads as empty rows, so a misspelt key would quietly do so too. A key that the
transform does not know is let through only when nothing that it could stand for is absent.
"""

import collections
import difflib
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.loading.examples import Examples, example_keys
from tft_sparse.rows.checks import fail_if
from tft_sparse.schema.columns import Column, flat_name
from tft_sparse.tables.leaves import LISTS

_MESSAGE = (
    "the key {} is unknown, and the input {} is absent. "
    "Correct the key; if it is spare, pass it to load_transform in `ignore`."
)


class Keys:
    def __init__(
        self, columns: Mapping[str, Column], needed: Collection[str], ignore: Collection[str]
    ) -> None:
        self._columns = columns
        self._needed = {name: columns[name] for name in sorted(needed)}
        self._ignore = frozenset(ignore)
        self._records: set[str] = set()
        self._known = {*columns, *ignore}
        self._needed_below: dict[str, set[str]] = collections.defaultdict(set)
        for name, column in columns.items():
            steps = [step for step in column.path if step is not None]
            prefixes = [flat_name(tuple(steps[:end])) for end in range(len(steps) + 1)]
            self._known.update(prefixes[1:])
            for prefix in prefixes if name in needed else ():
                self._needed_below[prefix].add(name)
            for prefix, step in zip(prefixes, steps, strict=False):
                if column.in_map and step in ("key", "value"):
                    break  # A map's keys are data.
                self._records.add(prefix)

    def check(self, record: Mapping[str, Any], where: str, prefix: str = "") -> None:
        """Checks a row, or a dict of tensors."""
        names = [f"{prefix}.{key}" if prefix else f"{key}" for key in record]
        if unknown := [name for name in names if name not in self._known]:
            given = set().union(*(self._needed_below.get(name, ()) for name in names))
            if absent := sorted(self._needed_below.get(prefix, set()) - given):
                (meant,) = difflib.get_close_matches(unknown[0], absent, n=1, cutoff=0)
                raise Error(f"In {where}, " + _MESSAGE.format(repr(unknown[0]), repr(meant)))
        for name, value in zip(names, record.values(), strict=True):
            if name in self._records:
                self._check_records(value, where, name)

    def _check_records(self, value: Any, where: str, prefix: str) -> None:
        if isinstance(value, Mapping):
            self.check(value, where, prefix)
        elif isinstance(value, LISTS):
            for item in value:
                self._check_records(item, where, prefix)

    def check_examples(self, examples: Examples) -> tf.Tensor:
        """The same rule as a check in the graph."""
        keys = examples.keys
        known = [key for column in self._columns.values() for key in example_keys(column)]
        needed = [key for column in self._needed.values() for key in example_keys(column)]
        _, ids = tf.unique(tf.concat([needed, [*known, *self._ignore], keys.values], axis=0))
        ids = ids[len(needed) + len(known) + len(self._ignore) :]
        unknown = ids >= len({*known, *self._ignore})
        held = keys.with_values(tf.cast(ids < len(needed), tf.int32))
        row_ids = keys.value_rowids()
        lacking = tf.gather(tf.reduce_sum(held, axis=1) < len(needed), row_ids)

        def details(first: tf.Tensor) -> list[tf.Tensor]:
            row = tf.gather(row_ids, first)
            given = tf.gather(keys, row).values
            absent = tf.raw_ops.ListDiff(x=needed, y=given).out[: tf.size(first)]
            return [row + 1, "`" + tf.gather(keys.values, first) + "`", "`" + absent + "`"]

        return fail_if(unknown & lacking, "In example {}, " + _MESSAGE, details)

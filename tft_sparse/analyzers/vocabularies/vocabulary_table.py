"""Lookup tables over vocabulary files.

Saving and loading a table costs tens of milliseconds, so one table can hold many vocabularies:
its keys are then the tokens behind their vocabulary's number.
"""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tft_sparse.analyzers.vocabularies.vocabulary_file import BYTE_ORDER_MARK, ESCAPE
from tft_sparse.upstream import tft_analyzers

_OWN_TABLES = 4
"""While saving, this many calls get a table of their own, which is quicker to look up in."""


class Table:
    """Finds the line of each token in one or more vocabulary files."""

    def __init__(self, paths: Sequence[str | tf.Tensor], key_dtype: tf.DType, shared: bool) -> None:
        self._shared = shared
        # An anonymous table is freed with this object, which a graph could outlive.
        anonymous = tf.executing_eagerly()
        with tf.init_scope():
            self._files = _Files(key_dtype, shared)
            self.add(paths)
            self._table = tf.lookup.StaticHashTable(
                self._files, -1, experimental_is_anonymous=anonymous
            )

    def add(self, paths: Sequence[str | tf.Tensor]) -> list[int]:
        """Adds files to a table that is not filled yet, and gives their numbers."""
        first = len(self._files.paths)
        self._files.paths += [_asset(path) for path in paths]
        return list(range(first, len(self._files.paths)))

    def size(self) -> tf.Tensor:
        return tf.maximum(tf.reduce_max(self._table.export()[1]), -1) + 1

    def lines(self, tokens: tf.Tensor, number: int) -> tf.Tensor:
        """Each token's line in the file of that number, or -1."""
        if self._files.key_dtype == tf.string and tokens.dtype != tf.string:
            tokens = tf.as_string(tokens)
        if self._shared:
            tokens = tf.strings.join([_prefix(number), tokens])
        return self._table.lookup(tokens)


_unfilled: contextvars.ContextVar[list[Table] | None] = contextvars.ContextVar(
    "unfilled", default=None
)


@contextlib.contextmanager
def saving() -> Iterator[None]:
    """For a trace that is saved and never run: its tables stay empty, and so can be shared."""
    token = _unfilled.set([])
    try:
        yield
    finally:
        _unfilled.reset(token)


def is_saving() -> bool:
    return _unfilled.get() is not None


def table_for(paths: Sequence[str | tf.Tensor], ints: bool) -> tuple[Table, list[int]]:
    """A table that holds these files, and their numbers in it."""
    made = _unfilled.get()
    if made is not None and len(made) > _OWN_TABLES:
        return made[-1], made[-1].add(paths)
    shared = len(paths) > 1 or (made is not None and len(made) == _OWN_TABLES)
    table = Table(paths, tf.int64 if ints and not shared else tf.string, shared)
    if made is not None:
        made.append(table)
    return table, list(range(len(paths)))


def _asset(path: str | tf.Tensor) -> tf.saved_model.Asset | tf.Tensor:
    if tf.compat.v1.executing_eagerly_outside_functions():
        return tf.saved_model.Asset(path)
    if isinstance(path, str):
        path = tf.constant(path)
        tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.ASSET_FILEPATHS, path)
    return path


def _prefix(number: int) -> str:
    return f"{number}:"


class _Files(tft_analyzers.TableInitializer):
    """A table initializer that reads files as `vocabulary_file.parse_tokens` does, in stock ops."""

    value_dtype = tf.int64

    def __init__(self, key_dtype: tf.DType, shared: bool) -> None:
        super().__init__()
        self.key_dtype = key_dtype
        self.paths: list[tf.saved_model.Asset | tf.Tensor] = []
        self._shared = shared

    def initialize(self, table: tf.lookup.StaticHashTable) -> tf.Operation | None:
        if tf.executing_eagerly() and is_saving():
            return None
        contents = tf.stack([tf.io.read_file(path) for path in self.paths])
        marked = tf.equal(tf.strings.substr(contents, 0, len(BYTE_ORDER_MARK)), BYTE_ORDER_MARK)
        starts = tf.where(marked, len(BYTE_ORDER_MARK), 0)
        contents = tf.strings.substr(contents, starts, tf.fill([len(self.paths)], -1))
        places, keys, _ = tf.raw_ops.StringSplit(input=contents, delimiter="\r\n", skip_empty=True)
        owners, lines = tf.unstack(places, num=2, axis=1)
        if self.key_dtype == tf.int64:
            keys = tf.strings.to_number(keys, tf.int64)
        else:
            escaped = tf.where(tf.equal(tf.strings.substr(keys, 0, len(ESCAPE)), ESCAPE))
            encoded = tf.strings.substr(tf.gather_nd(keys, escaped), len(ESCAPE), -1)
            keys = tf.tensor_scatter_nd_update(keys, escaped, tf.io.decode_base64(encoded))
        if self._shared:
            prefixes = [_prefix(number) for number in range(len(self.paths))]
            keys = tf.strings.join([tf.gather(prefixes, owners), keys])
        # A table cannot be empty, so an empty one gets a key that is just as unknown as any other.
        # Not by tf.pad: to infer its shape, TensorFlow would read and split the files once more.
        filler = tf.where([tf.equal(tf.size(keys), 0)])
        keys = tf.concat([keys, tf.gather_nd(tf.zeros([1], self.key_dtype), filler)], axis=0)
        lines = tf.concat([lines, tf.gather_nd(tf.constant([-1], tf.int64), filler)], axis=0)
        fill = tf.raw_ops.LookupTableImportV2(
            table_handle=table.resource_handle, keys=keys, values=lines
        )
        tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS, fill)
        return fill

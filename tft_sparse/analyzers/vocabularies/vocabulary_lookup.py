"""Tokens to ids, for vocabularies that are analyzed, still being analyzed, or read from a file."""

import collections
import contextlib
import dataclasses
import functools
import numbers
import os
import weakref
from collections.abc import Sequence

import tensorflow as tf

from tft_sparse.analyzers.vocabularies import vocabulary_file, vocabulary_table
from tft_sparse.errors import Error
from tft_sparse.rows.ids import IdRange
from tft_sparse.rows.rows import AnyTensor, Rows
from tft_sparse.storage import files
from tft_sparse.upstream import tft_analyzers

APPLIED = "tft_sparse_applied_vocabularies"
"""A graph collection of `(name, num_oov_buckets)`. An existing file's name is its path."""


@dataclasses.dataclass(frozen=True, eq=False)
class VocabularySource:
    path: tf.Tensor | str | os.PathLike[str]
    name: str | None = None
    """None unless `tfs.vocabulary` wrote the file."""
    holds_ints: bool = False


def look_up(
    features: Sequence[Rows], vocabularies: Sequence[VocabularySource], num_oov_buckets: int
) -> list[AnyTensor]:
    """Each feature's ids in its vocabulary. Several vocabularies come from one analyzer."""
    if not isinstance(num_oov_buckets, numbers.Integral) or num_oov_buckets < 1:
        raise Error(
            f"`num_oov_buckets` is {num_oov_buckets!r}, but must be 1 or more, so that unknown "
            "tokens have an id."
        )
    results = []
    # The ops differ between traces; their own scope keeps the names of the ops below the same.
    with tf.name_scope("lookup"):
        found = _find_lines(features, vocabularies)
        first_known = tf.constant(1 + num_oov_buckets, tf.int64)
    for tokens, (lines, size, name) in zip(features, found, strict=True):
        ids = lines + first_known
        if num_oov_buckets > 1:
            ids = tf.where(lines < 0, _bucket(tokens.values, num_oov_buckets) + 1, ids)
        high = size + num_oov_buckets
        id_range = IdRange(_known(0), _known(high), name, num_oov_buckets)
        results.append(tokens.with_values(ids, id_range).to_tensor())
        if not tf.executing_eagerly():
            tf.compat.v1.add_to_collection(APPLIED, (name, num_oov_buckets))
    return results


def _find_lines(
    features: Sequence[Rows], vocabularies: Sequence[VocabularySource]
) -> list[tuple[tf.Tensor, tf.Tensor | int, str | None]]:
    """For each feature: its tokens' lines or -1, the number of lines, the vocabulary's name."""
    pairs = list(zip(features, vocabularies, strict=True))
    if tf.is_symbolic_tensor(vocabularies[0].path):
        if not tf.compat.v1.executing_eagerly_outside_functions():
            return [(*_in_session(tokens, known), known.name) for tokens, known in pairs]
        size = _pending_size(vocabularies[0].path)
        return [
            (tf.fill(tf.shape(tokens.values), size - 1), size, known.name)
            for tokens, known in pairs
        ]
    paths = [_text(known.path) for known in vocabularies]
    if vocabularies[0].name is None:
        size, table, number = _open_existing(paths[0])
        return [(table.lines(features[0].values, number), size, paths[0])]
    ints = all(known.holds_ints and tokens.values.dtype == tf.int64 for tokens, known in pairs)
    table, file_numbers = vocabulary_table.table_for(paths, ints)
    return [
        (table.lines(tokens.values, number), vocabulary_file.count_tokens(path), known.name)
        for (tokens, known), path, number in zip(pairs, paths, file_numbers, strict=True)
    ]


def _pending_size(path: tf.Tensor) -> tf.Tensor:
    """A 0 that depends on the analyzer, which makes analyzers downstream wait for it."""
    if not tft_analyzers.is_pending(path):
        raise Error(
            "`vocabulary` is a tensor whose value is not known while tracing. Pass the result of "
            "tfs.vocabulary itself, or a path as a Python string."
        )
    return tf.minimum(tf.cast(tf.strings.length(path), tf.int64), 0)


def _in_session(tokens: Rows, known: VocabularySource) -> tuple[tf.Tensor, tf.Tensor]:
    """In TFT's `compat.v1` mode the graph is traced once, and tables load from placeholders."""
    table, (number,) = vocabulary_table.table_for([known.path], ints=False)
    return table.lines(tokens.values, number), table.size()


def _open_existing(path: str) -> tuple[int, vocabulary_table.Table, int]:
    if (entry := files.stat(path)) is None:
        raise Error(f"`vocabulary` names the file {path}, which does not exist.")
    if path.endswith(".gz"):
        raise Error(f"`vocabulary` must be a text file with one token per line, not {path}.")
    if tf.executing_eagerly():
        return _load_once(entry)
    # A local copy must last until the graph has been saved.
    copy = contextlib.ExitStack()
    weakref.finalize(tf.compat.v1.get_default_graph(), copy.close)
    return _load(path, copy.enter_context(files.on_disk(path)))


@functools.lru_cache(maxsize=16)
def _load_once(entry: files.Entry) -> tuple[int, vocabulary_table.Table, int]:
    with files.on_disk(entry.path) as local:
        return _load(entry.path, local)


def _load(path: str, local: str) -> tuple[int, vocabulary_table.Table, int]:
    tokens = vocabulary_file.read_tokens(local)
    if len(set(tokens)) < len(tokens):
        ((token, count),) = collections.Counter(tokens).most_common(1)
        raise Error(f"{path} lists the token {token!r} {count} times. Keep one line per token.")
    table, (number,) = vocabulary_table.table_for([local], ints=False)
    return len(tokens), table, number


def _text(path: tf.Tensor | str | os.PathLike[str]) -> str:
    if tf.is_tensor(path):
        path = tf.get_static_value(path)
    if not isinstance(path, str | bytes | os.PathLike):
        raise Error(
            f"`vocabulary` is a {type(path).__name__}, but must be the result of tfs.vocabulary "
            "or the path of a vocabulary file."
        )
    return os.fsdecode(path)


def _known(number: tf.Tensor | int) -> tf.Tensor:
    """An eager tensor where possible, so that shapes made from it are static."""
    if tf.is_tensor(number):
        return number
    with tf.init_scope():
        return tf.constant(number, tf.int64)


def _bucket(tokens: tf.Tensor, count: int) -> tf.Tensor:
    """The same spread of unknown tokens as in Keras's lookup layers."""
    if tokens.dtype == tf.string:
        return tf.strings.to_hash_bucket_fast(tokens, count)
    return tokens % count

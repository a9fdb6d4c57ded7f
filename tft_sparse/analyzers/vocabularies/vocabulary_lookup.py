"""Tokens to ids, for vocabularies that are analyzed, still being analyzed, or read from a file."""

import dataclasses
import functools
import numbers
import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tft_sparse.analyzers.vocabularies import (
    assets,
    existing_files,
    vocabulary_file,
    vocabulary_table,
)
from tft_sparse.analyzers.vocabularies.vocabulary_spec import VocabularySpec, oov_bucket
from tft_sparse.errors import Error
from tft_sparse.rows import lineage, marks
from tft_sparse.rows.ids import IdRange
from tft_sparse.rows.rows import AnyTensor, Rows
from tft_sparse.storage import files
from tft_sparse.upstream import tft_analyzers

APPLIED = "tft_sparse_applied_vocabularies"
"""A graph collection of `(name, num_oov_buckets)`. An existing file's name is its path."""


@dataclasses.dataclass(frozen=True, eq=False)
class VocabularySource:
    path: tf.Tensor | str
    """A file in our form; a symbolic tensor while the analyzer that writes it has yet to run."""
    name: str
    holds_ints: bool = False
    spec: VocabularySpec | None = None
    """Set if `tfs.vocabulary` writes the file."""
    digest: str | None = None
    """Of a copied file's content, as its name may mean another file in the next trace."""
    loaded: tuple[vocabulary_table.Table, int] | None = None
    """The table and its size, where eager calls share them."""


def source_of(vocabulary: Any, store_frequency: bool | None) -> VocabularySource:
    """What `apply_vocabulary` was given: our analyzer's result, stock's, or a file's path."""
    if ours := marks.of(vocabulary).vocabulary:
        return ours
    if stock := tft_analyzers.stock_vocabulary(vocabulary):
        return _from_stock(vocabulary, stock)
    if tft_analyzers.is_pending(vocabulary):  # The file of an analyzer of the user's own.
        return VocabularySource(vocabulary, vocabulary.name)
    path = path_text(vocabulary)
    if (entry := files.stat(path)) is None:
        raise Error(f"`vocabulary` names the file {path}, which does not exist.")
    if tf.executing_eagerly():
        return _load_once(entry, store_frequency)
    return _copy(existing_files.tokens_of(path, store_frequency), path)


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
    found = find_lines([tokens.values for tokens in features], vocabularies)
    first_known = tf.constant(1 + num_oov_buckets, tf.int64)
    for tokens, known, (lines, size) in zip(features, vocabularies, found, strict=True):
        if known.spec:
            known.spec.apply_with(int(num_oov_buckets))
        ids = lines + first_known
        if num_oov_buckets > 1:
            ids = tf.where(lines < 0, oov_bucket(tokens.values, num_oov_buckets) + 1, ids)
        high = size + num_oov_buckets
        id_range = IdRange(_known(0), _known(high), known.name, num_oov_buckets)
        results.append(tokens.with_values(ids, id_range).to_tensor())
        if not tf.executing_eagerly():
            tf.compat.v1.add_to_collection(APPLIED, (known.name, num_oov_buckets))
    return results


def find_lines(
    tokens: Sequence[tf.Tensor], vocabularies: Sequence[VocabularySource]
) -> list[tuple[tf.Tensor, tf.Tensor | int]]:
    """For each vector of tokens: their lines in its vocabulary or -1, and the number of lines."""
    pairs = list(zip(tokens, vocabularies, strict=True))
    # The ops differ between traces; their own scope keeps the names of later ops the same.
    with tf.name_scope("lookup"):
        found = [
            (from_content(lines, known.digest) if known.digest else lines, size)
            for (_, known), (lines, size) in zip(pairs, _find_lines(pairs), strict=True)
        ]
    for (values, known), (lines, _) in zip(pairs, found, strict=True):
        lineage.declare(lines, f"line in {known.digest or known.name}", values)
    return found


def from_content(vector: tf.Tensor, digest: str) -> tf.Tensor:
    """`vector`, uncopied, with the digest of the file that it comes from among its inputs.

    TFT's analyzer cache is keyed by the graph, which would otherwise not change with the file.
    """
    return vector[_zero_after(tf.constant(digest)) :]


def _find_lines(
    pairs: Sequence[tuple[tf.Tensor, VocabularySource]],
) -> list[tuple[tf.Tensor, tf.Tensor | int]]:
    first_tokens, first = pairs[0]
    if first.loaded:
        return [(first.loaded[0].lines(first_tokens, 0), first.loaded[1])]
    if tf.is_symbolic_tensor(first.path):
        if not tf.compat.v1.executing_eagerly_outside_functions():
            return [_in_session(*pair) for pair in pairs]
        size = _zero_after(first.path)
        return [(tf.fill(tf.shape(tokens), size - 1), size) for tokens, _ in pairs]
    paths = [path_text(known.path) for _, known in pairs]
    ints = all(known.holds_ints and tokens.dtype == tf.int64 for tokens, known in pairs)
    table, file_numbers = vocabulary_table.table_for(paths, ints)
    return [
        (table.lines(tokens, number), vocabulary_file.count_tokens(path))
        for (tokens, _), path, number in zip(pairs, paths, file_numbers, strict=True)
    ]


def _zero_after(text: tf.Tensor) -> tf.Tensor:
    """A 0 that depends on `text`. Analyzers downstream of a pending one's path wait for it."""
    return tf.minimum(tf.cast(tf.strings.length(text), tf.int64), 0)


def _known(number: tf.Tensor | int) -> tf.Tensor:
    """An eager tensor where possible, so that shapes made from it are static."""
    if tf.is_tensor(number):
        return number
    with tf.init_scope():
        return tf.constant(number, tf.int64)


def _in_session(tokens: tf.Tensor, known: VocabularySource) -> tuple[tf.Tensor, tf.Tensor]:
    """In TFT's `compat.v1` mode the graph is traced once, and tables load from placeholders."""
    table, (number,) = vocabulary_table.table_for([known.path], ints=False)
    return table.lines(tokens, number), table.size()


def _from_stock(path: tf.Tensor, stock: tft_analyzers.StockVocabulary) -> VocabularySource:
    name = f"{stock.vocab_filename}.tokens"
    if not tf.is_symbolic_tensor(path):
        tokens = existing_files.tokens_of(path_text(path), stock.store_frequency, from_stock=True)
        return _copy(tokens, name)
    is_plain = stock.file_format == "text" and not stock.store_frequency
    if not is_plain and not tf.compat.v1.executing_eagerly_outside_functions():
        raise Error("with force_tf_compat_v1, `vocabulary` must be a text file without counts.")
    return VocabularySource(path, name)


def _copy(tokens: Any, name: str) -> VocabularySource:
    content = vocabulary_file.format_tokens(tokens)
    path = assets.Scratch().write(assets.filename_of_copy(name), content)
    return VocabularySource(path, name, digest=assets.short_hash(content))


@functools.lru_cache(maxsize=16)
def _load_once(entry: files.Entry, store_frequency: bool | None) -> VocabularySource:
    tokens = existing_files.tokens_of(entry.path, store_frequency)
    scratch = assets.Scratch()
    copy = scratch.write("tokens", vocabulary_file.format_tokens(tokens))
    table, _ = vocabulary_table.table_for([copy], ints=False)
    return VocabularySource(entry.path, entry.path, loaded=(table, len(tokens)))


def path_text(path: Any) -> str:
    if tf.is_tensor(path) and (path := tf.get_static_value(path)) is None:
        raise Error(
            "`vocabulary` is a tensor whose value is not known while tracing. Pass the result of "
            "tfs.vocabulary itself, or a path as a Python string."
        )
    if not isinstance(path, str | bytes | os.PathLike):
        raise Error(
            f"`vocabulary` is a {type(path).__name__}, but must be the result of tfs.vocabulary "
            "or the path of a vocabulary file."
        )
    return os.fsdecode(path)

"""Vocabulary files that `tfs.vocabulary` did not write: stock TFT's in each form, and users' own.

Their tokens are read in Python and written again in our form, so that lookup tables, the saved
transform and `load_vocabulary` meet only that one.
"""

import binascii
import codecs

import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tft_sparse.analyzers.vocabularies import vocabulary_file
from tft_sparse.errors import Error
from tft_sparse.storage import files
from tft_sparse.upstream import tft_analyzers

_NUMBER = r"-?(\d+(\.\d*)?(e[+-]?\d+)?|inf|nan)"
_COUNT = rf"^{_NUMBER}(,{_NUMBER})* "
"""What stock TFT writes before a token: its count or score, or a key's statistics."""


def tokens_of(path: str, store_frequency: bool | None, *, from_stock: bool = False) -> pa.Array:
    """The file's tokens in order. With `store_frequency` None, one that may hold counts is refused.

    `from_stock` says that stock TFT certainly wrote it, and so escaped nothing.
    """
    if path.endswith(".tfrecord.gz"):
        lines = _records(path)
    elif from_stock:
        lines = vocabulary_file.split_lines(files.read(path))
    else:
        lines = _typed_lines(path)
    if store_frequency is None and len(lines) and all_have_counts(lines):
        raise Error(
            f"every line of {path} starts with a number, as in {lines[0].as_py()!r}. If "
            "tft.vocabulary(store_frequency=True) wrote it, pass store_frequency=True. If the "
            "numbers are part of the tokens, pass store_frequency=False."
        )
    if store_frequency:
        if not all_have_counts(lines):
            raise Error(f"`store_frequency` is True, but {path} has lines without a count.")
        lines = pc.list_element(pc.split_pattern(lines, " ", max_splits=1), 1)
    if len(lines) == 1 and lines[0].as_py() == tft_analyzers.EMPTY_VOCABULARY_TOKEN:
        return lines[:0]
    if repeat := first_repeat(lines):
        raise Error(
            f"{path} lists the token {repeat[0]!r} {repeat[1]} times. Keep one line per token."
        )
    return lines


def all_have_counts(lines: pa.Array) -> bool:
    return _all_match(lines, _COUNT)


def first_repeat(keys: pa.Array) -> tuple[bytes | int, int] | None:
    """The first key that occurs more than once, and how often."""
    counts = pc.value_counts(keys)
    repeats = counts.filter(pc.greater(counts.field("counts"), 1))
    return tuple(repeats[0].as_py().values()) if len(repeats) else None


def _all_match(lines: pa.Array, pattern: str) -> bool:
    # The first line settles it for nearly every file.
    return not any(
        pc.match_substring_regex(some, pattern).false_count for some in (lines[:1], lines)
    )


def _records(path: str) -> pa.Array:
    with files.on_disk(path) as local, tf.init_scope():
        try:
            records = tf.compat.v1.io.tf_record_iterator(local, tf.io.TFRecordOptions("GZIP"))
            return pa.array(list(records), pa.large_binary())
        except tf.errors.DataLossError:
            raise Error(f"{path} is damaged, or is not a gzipped TFRecord file.") from None


def _typed_lines(path: str) -> pa.Array:
    content = files.read(path)
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b"\0" in content
    if is_utf_16 or content.startswith(b"\x1f\x8b\x08"):
        raise Error(
            f"{path} is {'UTF-16' if is_utf_16 else 'compressed'}, but a vocabulary file is UTF-8 "
            "text with one token per line, or stock TFT's .tfrecord.gz."
        )
    lines = vocabulary_file.split_lines(content)
    if len(lines) > 1 and _all_match(lines, r"[ \t]$"):
        raise Error(
            f"every line of {path} ends in a space or a tab, as in {lines[0].as_py()!r}, which "
            "would be part of each token. Remove them."
        )
    try:
        return vocabulary_file.parse_tokens(content)
    except binascii.Error:
        raise Error(f"{path} has a line that starts with <base64> but holds no base64.") from None

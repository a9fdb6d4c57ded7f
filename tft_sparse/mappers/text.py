"""Mappers that turn text into tokens."""

from collections.abc import Sequence
from numbers import Integral

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import rows
from tft_sparse.rows.checks import public
from tft_sparse.rows.partitions import Partition
from tft_sparse.rows.rows import AnyTensor, Rows


@public
def split(x: AnyTensor, separator: str | bytes | None = None) -> AnyTensor:
    """Splits every string, as Python's `bytes.split` does.

    Args:
        x: A feature of strings.
        separator: The text between tokens, where empty tokens are kept; by default any run of ASCII
            whitespace.

    Returns:
        The tokens of all of a row's strings, as one list.

    >>> split([["a b", "c"], []]).to_list()
    [[b'a', b'b', b'c'], []]
    """
    if separator is not None and not (isinstance(separator, str | bytes) and separator):
        raise Error(f"`separator` is {separator!r}. Pass some text, or None for whitespace.")
    lists = _strings(x)
    tokens = tf.raw_ops.StringSplitV2(input=lists.values, sep=separator or "")
    partition = lists.partition.select(tokens.indices[:, 0])
    return lists.with_partition(tokens.values, partition).to_tensor()


@public
def ngrams(x: AnyTensor, sizes: int | Sequence[int], separator: str | bytes = " ") -> AnyTensor:
    """Joins each run of neighbouring tokens.

    Args:
        x: A feature of strings.
        sizes: One size, or a list of every size wanted. It is not a range.
        separator: The text to put between the tokens.

    Returns:
        Each row's n-grams: all of the first size, then all of the next.

    >>> ngrams([["a", "b", "c"], []], [1, 2]).to_list()
    [[b'a', b'b', b'c', b'a b', b'b c'], []]
    """
    widths = list(sizes) if isinstance(sizes, Sequence) else [sizes]
    if not widths or not all(isinstance(width, Integral) and width > 0 for width in widths):
        raise Error(f"`sizes` is {sizes!r}. Pass a positive int or a list of them, such as [1, 2].")
    if not isinstance(separator, str | bytes):
        raise Error(f"`separator` is {separator!r}. Pass a string.")
    lists = _strings(x)
    values, splits = tf.raw_ops.StringNGrams(
        data=lists.values,
        data_splits=lists.partition.splits,
        separator=separator,
        ngram_widths=[int(width) for width in widths],
        left_pad="",
        right_pad="",
        pad_width=0,
        preserve_short_sequences=False,
    )
    return lists.with_partition(values, Partition(splits=splits)).to_tensor()


def _strings(x: AnyTensor) -> Rows:
    lists = rows.read(x)
    if rows.untyped(lists.values):
        return lists.with_values(tf.zeros([0], tf.string))
    if lists.values.dtype != tf.string:
        raise Error(
            f"`x` holds {lists.values.dtype.name} values, but strings are needed. "
            "Convert it with tfs.map_values(tf.as_string, x)."
        )
    return lists

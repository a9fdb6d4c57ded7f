"""Joining a side table, such as item metadata, which the saved transform then carries."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tft_sparse import options, tables
from tft_sparse.analyzers.arguments import as_tokens
from tft_sparse.analyzers.vocabularies import (
    assets,
    existing_files,
    stored_vectors,
    vocabulary_file,
)
from tft_sparse.analyzers.vocabularies.vocabulary_lookup import (
    VocabularySource,
    find_lines,
    from_content,
)
from tft_sparse.errors import Error
from tft_sparse.rows import arrow_tensors, lineage, precision, scalars
from tft_sparse.rows.checks import public
from tft_sparse.rows.partitions import Partition
from tft_sparse.rows.rows import AnyTensor, Kind, Rows, read
from tft_sparse.schema.arrow_compat import concat_batches
from tft_sparse.schema.columns import Column


@public
def lookup(
    x: AnyTensor,
    table: Any,
    *,
    key: str,
    columns: Sequence[str] | str,
    default: Any = None,
    **read_options: Any,
) -> dict[str, AnyTensor]:
    """Joins each value to the row of a side table that has it as its key.

    It needs no pass over the data. The table is read while the function is traced, and the saved
    transform carries the columns, so serving does not need it.

    Args:
        x: A feature of strings or ints. An int matches its decimal text.
        table: Any INPUT that the job takes, such as a path or a DataFrame.
        key: The table's column of keys. One that is listed twice is an error.
        columns: The columns to give.
        default: For an unknown key or a NULL, in place of 0 or "": one value, or a dict by column.
        **read_options: How to read the table, as in `tfs.run`; say `types={"id": "string"}`.

    Returns:
        A feature for each column, in the rows of `x`. A column of lists gives a ragged tensor
        with a list for each value, which is empty for an unknown key.

    >>> prices = [{"item": "a", "price": 1.5}, {"item": "b", "price": 2.5}]
    >>> lookup([["b", "zz"], []], prices, key="item", columns=["price"])["price"].to_list()
    [[2.5, 0.0], []]
    """
    wanted = as_tokens(read(x, nested=True))
    names = _names(key, columns)
    described, batch = _read(table, key, names, read_options)
    defaults = _defaults(default, [name for name in names if not _is_list(described[name])])
    keys, batch = _keyed_rows(described[key], batch)

    holds_ints = keys.type == pa.int64()
    content = vocabulary_file.format_tokens(keys.cast(pa.large_string()) if holds_ints else keys)
    scratch, digest = assets.Scratch(), assets.short_hash(content)
    source = VocabularySource(
        scratch.write(f"lookup.{digest}", content), key, holds_ints, digest=digest
    )
    ((lines, _),) = find_lines([wanted.values], [source])

    def stored(values: pa.Array) -> tf.Tensor:
        content = stored_vectors.format_vector(values)
        path = scratch.write(f"lookup.{(digest := assets.short_hash(content))}", content)
        dtype = tf.string if values.type == pa.large_binary() else values.type.to_pandas_dtype()
        vector = stored_vectors.read_vector(path, tf.as_dtype(dtype))
        return lineage.declare(from_content(vector, digest), digest)

    # What is stored starts with an entry for unknown keys, whose line is -1.
    places, results = lines + 1, {}
    for name in names:
        if name in defaults:
            values = stored(_with_default(batch[name], defaults[name], name))
            joined = wanted.with_values(tf.gather(values, places))
        else:
            splits = pa.array(np.append(0, arrow_tensors.row_splits(batch[name])))
            joined = _lists_at(wanted, places, stored(splits), stored(batch[name].flatten()))
        float_type = precision.float_type(joined.values)
        results[name] = dataclasses.replace(joined, float_type=float_type).to_tensor()
    return results


def _names(key: str, columns: Sequence[str] | str) -> list[str]:
    names: list[Any] = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not names or not all(isinstance(name, str) for name in [key, *names]):
        raise Error('name the table\'s columns, as in key="item", columns=["price", "brand"].')
    return list(dict.fromkeys(names))


def _read(
    table: Any, key: str, names: list[str], read_options: Mapping[str, Any]
) -> tuple[dict[str, Column], pa.RecordBatch]:
    names = list(dict.fromkeys([key, *names]))
    try:
        with options.keywords_in_errors():
            how = tables.ReadOptions.from_keywords(columns=names, **read_options)
            with tables.open_table(table, how) as opened:
                parts = opened.plan(names, 1)
                batches = [rows.batch for part in parts for rows in opened.read(part, names)]
                opened.check_unchanged()
    except Error as error:
        raise Error(f"reading `table`: {error}") from None
    if deep := [name for name in names if opened.columns[name].lists > 1]:
        raise Error(f"the table's column {deep[0]!r} holds lists of lists, which cannot be joined.")
    if not any(map(len, batches)):
        raise Error("`table` has no rows, so every key would be unknown.")
    return opened.columns, concat_batches(batches)


def _is_list(column: Column) -> bool:
    return bool(column.lists or column.shape)


def _defaults(default: Any, names: list[str]) -> dict[str, Any]:
    if not isinstance(default, Mapping):
        return dict.fromkeys(names, default)
    if strays := [name for name in default if name not in names]:
        raise Error(f"`default` names {strays}, but the columns that take one are {names}.")
    return {name: default.get(name) for name in names}


def _keyed_rows(column: Column, batch: pa.RecordBatch) -> tuple[pa.Array, pa.RecordBatch]:
    """The keys and their rows. A row whose key is NULL can match nothing."""
    lengths = pc.list_value_length(batch[column.name]).fill_null(0).to_numpy()
    keys = batch[column.name].flatten()
    if lengths.max() > 1:
        raise Error(f"the table's key {column.name!r} holds lists, but a row has one key.")
    if pa.types.is_floating(keys.type):
        raise Error(
            f"the table's key {column.name!r} holds floats, but keys are strings or integers. "
            f'If they are whole numbers, pass types={{"{column.name}": "int64"}} to tfs.lookup.'
        )
    if repeat := existing_files.first_repeat(keys):
        raise Error(f"`table` lists the key {repeat[0]!r} {repeat[1]} times. Keep one row per key.")
    return keys, batch if lengths.all() else batch.filter(lengths > 0)


def _with_default(cells: pa.Array, default: Any, name: str) -> pa.Array:
    """The default, then each row's value, or the default where it is NULL."""
    if tf.is_tensor(default):
        raise Error("`default` is a tensor, but must be a Python value.")
    values = cells.flatten()
    with tf.init_scope():
        dtype = arrow_tensors.to_vector(values[:0]).dtype
        argument = f"default[{name!r}]"
        filler = scalars.filler(
            default, dtype, argument, dtype if dtype.is_floating else tf.float32
        )
        if filler.dtype != dtype:
            raise Error(f"`{argument}` is {default!r}, but the column holds ints. Pass an int.")
        first = pa.array([filler.numpy()], values.type)
    is_given = pc.list_value_length(cells).fill_null(0).to_numpy() > 0
    return pa.concat_arrays([first, values]).take(np.append(0, np.cumsum(is_given) * is_given))


def _lists_at(wanted: Rows, places: tf.Tensor, splits: tf.Tensor, values: tf.Tensor) -> Rows:
    """The rows of `wanted`, with the stored list at its place for each value."""
    stored = Rows(values, wanted.partition, Kind.RAGGED, inner_splits=(splits,))
    found = stored.take(places)
    if wanted.row_shape == ():  # One key a row gives one list a row.
        return Rows(found.values, Partition(splits=found.inner_splits[0]), Kind.RAGGED)
    return dataclasses.replace(found, inner_splits=(*wanted.inner_splits, *found.inner_splits))

"""Settles a table's columns from the source's own, a schema or an earlier fit, and the options."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema import schema_files
from tft_sparse.schema.columns import (
    DTYPES,
    NUMBERS,
    TEMPORAL,
    UNKNOWN,
    Column,
    by_name,
    described_columns,
    flat_name,
    no_such_column,
    select,
)
from tft_sparse.tables import values
from tft_sparse.tables.options import ReadOptions

Description = Mapping[str, Any]
"""What `Table.describe` gives."""
_TYPES = {"int64": "INT64", "float32": "FLOAT64", "float64": "FLOAT64", "string": "STRING"}


def declared_columns(options: ReadOptions, fitted: Description | None) -> list[Column] | None:
    """The columns that an earlier run or a schema file lays down."""
    if fitted is None:
        return None if options.schema is None else schema_files.load(options.schema)
    if options.schema is not None:
        raise Error("--schema cannot go with --transform, which uses the schema it was fitted on.")
    return list(described_columns(fitted).values())


def stored_rules(fitted: Description, *, epoch_numbers: bool) -> values.Rules:
    """The rules for all data after the fit, whether in files or in a request."""
    return values.Rules(
        to_text=False,
        takes_rounded=False,
        base64=fitted["base64"],
        epoch_numbers=epoch_numbers,
        date_order=fitted["date_order"],
    )


def settle_rules(
    own: values.Rules, options: ReadOptions, fitted: Description | None
) -> values.Rules:
    rules = own if fitted is None else stored_rules(fitted, epoch_numbers=own.epoch_numbers)
    base64 = rules.base64
    if options.bytes_as:
        base64 = options.bytes_as == "base64"
    elif fitted is not None and own.base64 and not base64:
        base64 = None  # The fit saw bytes, so it could not tell how a text file spells them.
    return dataclasses.replace(
        rules, base64=base64, date_order=options.date_order or rules.date_order
    )


def settle_columns(
    columns: Sequence[Column],
    found: Sequence[Column],
    options: ReadOptions,
    *,
    is_fitted: bool,
    all_text: bool,
) -> dict[str, Column]:
    """`found` are the source's own columns, and `all_text` says that it has no other values."""
    settled = by_name(select(columns, options.columns))
    if not settled:
        raise Error("The input has no columns. If it is empty, name them with --schema.")
    for source in found:
        if (column := settled.get(source.name)) not in (None, source):
            settled[source.name] = _informed(column, source, is_fitted, all_text)

    def named(name: str, flag: str) -> Column:
        if name not in settled:
            raise no_such_column(name, list(settled), f"{flag}: the input")
        return settled[name]

    for name, dtype in (options.types or {}).items():
        settled[name] = _retyped(named(name, "--type"), dtype, is_fitted, all_text)
    fills = {
        name: options.fill_int_lists
        for name, column in settled.items()
        if options.fill_int_lists is not None and needs_fill(column)
    }
    for name, fill in {**fills, **(options.fill or {})}.items():
        text = fill.decode(errors="surrogateescape") if isinstance(fill, bytes) else str(fill)
        settled[name] = dataclasses.replace(named(name, "--fill"), fill=text)
    for name, column in settled.items():
        if options.decimal and column.type in NUMBERS:
            settled[name] = dataclasses.replace(column, decimal=options.decimal)
    return settled


def needs_fill(column: Column) -> bool:
    """Whether a NULL inside its lists makes a bad row."""
    is_example_feature = column.loose and column.path[1:] == (None,)
    has_lists = column.lists > 0 and not is_example_feature
    return has_lists and column.dtype == "int64" and column.fill is None


def _informed(column: Column, source: Column, is_fitted: bool, all_text: bool) -> Column:
    """A declared column, with what the source shows about how it is written."""
    column = dataclasses.replace(
        column, decimal=column.decimal or source.decimal, nanoseconds=source.nanoseconds
    )
    if is_fitted:
        return column
    if column.exact and source.chosen == "float32":
        return dataclasses.replace(column, chosen="float32")
    becomes_text = column.type == "STRING" and DTYPES[source.type] != "string" and not all_text
    return dataclasses.replace(column, converts=True) if becomes_text else column


def _retyped(column: Column, dtype: Any, is_fitted: bool, all_text: bool) -> Column:
    if is_fitted and dtype != column.dtype:
        raise Error(
            f"--type {column.name}={dtype} cannot go with --transform, which was fitted on "
            f"{column.dtype} values."
        )
    keeps_type = DTYPES[column.type] == DTYPES[_TYPES[dtype]] and column.type != UNKNOWN
    is_a_time = column.type in TEMPORAL and dtype != "string"
    return dataclasses.replace(
        column,
        type=column.type if keeps_type or is_a_time else _TYPES[dtype],
        chosen=dtype if dtype.startswith("float") else None,
        converts=not (all_text and dtype == "string"),
    )


def absent_columns(columns: Mapping[str, Column], found: Sequence[Column]) -> list[str]:
    """The columns that the source lacks, and that would be read as NULL throughout."""
    names = {column.name for column in found}
    # Of a record that is NULL or empty in every row, a source may know no fields.
    blank = {column.name for column in found if column.type == UNKNOWN}
    return [
        name
        for name, column in columns.items()
        if name not in names and column.type != UNKNOWN
        if not any(flat_name(column.path[:end]) in blank for end in range(len(column.path)))
        if not (column.type == "JSON" and any(other.startswith(f"{name}.") for other in names))
    ]

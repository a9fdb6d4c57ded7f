"""How to read an input, as keywords and as command-line options."""

import argparse
import codecs
import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tft_sparse.errors import Error

FORMATS = ("parquet", "json", "avro", "csv", "tfrecord")
_FOR_EVERY_INPUT = ("schema", "columns", "fill", "max_bad_rows", "date_order")


def _option(metavar: str, help: str, default: Any = None, **argument: Any) -> Any:
    metadata = {"metavar": metavar, "help": help, **argument}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """Each field is also an option of the command line, with dashes for underscores."""

    schema: str | os.PathLike[str] | None = _option(  # noqa: RUF009
        "FILE", "a BigQuery JSON schema or a TFMD schema.pbtxt (default: from the input)"
    )
    columns: Sequence[str] | None = _option("A,B", "read only these columns or records")
    fill: Mapping[str, Any] | None = _option(
        "COLUMN=VALUE", "replace NULL in a column; may be repeated", action="append"
    )
    max_bad_rows: int = _option("N", "set aside up to N rows that break the schema", 0, type=int)
    where: str | None = _option("SQL", "BigQuery: read only the rows that match")
    query: str | None = _option("SQL", "BigQuery: read a query's result; INPUT is bq://PROJECT")
    billing_project: str | None = _option(
        "PROJECT", "BigQuery: the project that pays (default: the one in INPUT)"
    )
    temp_dataset: str | None = _option(
        "DATASET", "BigQuery: where a query's or view's result goes (default: a temporary dataset)"
    )
    format: str | None = _option(
        "FORMAT", f"{', '.join(FORMATS)} (default: from the files)", choices=FORMATS
    )
    encoding: str | None = _option("NAME", "CSV and JSON: the text encoding (default: utf-8)")
    separator: str | None = _option("CHAR", "CSV: the character between cells, or 'tab'")
    quote: str | None = _option("CHAR", "CSV: the character around cells, or 'none' (default: \")")
    header_line: int | None = _option("N", "CSV: the line that names the columns", type=int)
    column_names: Sequence[str] | None = _option("A,B", "CSV: the names, if there is no header")
    decimal: str | None = _option("MARK", "CSV: point or comma", choices=("point", "comma"))
    date_order: str | None = _option(
        "ORDER", "how to read a date such as 01/02/2024: dmy or mdy", choices=("dmy", "mdy")
    )

    def __post_init__(self) -> None:
        def settle(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), field.metadata.get("choices")
            if choices and value not in (None, *choices):
                raise Error(f"{_flag(field.name)} must be one of {', '.join(choices)}: {value!r}.")
        for name in ("columns", "column_names"):
            if (names := getattr(self, name)) is not None:
                if isinstance(names, str):
                    names = [each.strip() for each in names.split(",")]
                settle(name, tuple(names))
                if not names or not all(names):
                    raise Error(f"{_flag(name)} takes names with commas between, such as a,b.")
        if not isinstance(self.max_bad_rows, int) or self.max_bad_rows < 0:
            raise Error(f"--max-bad-rows must be 0 or more: {self.max_bad_rows!r}.")
        if self.header_line is not None and self.header_line < 1:
            raise Error(f"--header-line counts from 1: {self.header_line}.")
        if self.fill is not None and not isinstance(self.fill, Mapping):
            raise Error(f"fill takes a dict of column names and values: {self.fill!r}.")
        if self.separator in ("tab", "\\t"):
            settle("separator", "\t")
        for name, word in (("separator", "tab"), ("quote", "none")):
            mark = getattr(self, name)
            if mark not in (None, word) and not (len(mark) == 1 and mark.isascii()):
                raise Error(f"--{name} takes one ASCII character, or '{word}': {mark!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise Error(f"--encoding {self.encoding} is unknown. Try cp1252 or utf-16.") from None

    def refuse_others(self, used: Collection[str], source: str) -> None:
        """Raises if an option was given that `source` would ignore."""
        for field in dataclasses.fields(self):
            given = getattr(self, field.name) != field.default
            if given and field.name not in (*used, *_FOR_EVERY_INPUT):
                raise Error(
                    f"{_flag(field.name)} does not apply to {source}. "
                    f"It is for {field.metadata['help']}."
                )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the input")
    for field in dataclasses.fields(ReadOptions):
        group.add_argument(_flag(field.name), default=field.default, **field.metadata)


def from_arguments(arguments: argparse.Namespace) -> ReadOptions:
    given = {f.name: getattr(arguments, f.name) for f in dataclasses.fields(ReadOptions)}
    for pair in given["fill"] or ():
        if "=" not in pair:
            raise Error(f"--fill takes COLUMN=VALUE, such as --fill {pair}=0.")
    if given["fill"]:
        given["fill"] = dict(pair.split("=", 1) for pair in given["fill"])
    return ReadOptions(**given)

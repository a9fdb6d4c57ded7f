"""How to read an input."""

import codecs
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.options import Options, flag

FORMATS = ("parquet", "json", "avro", "csv", "tfrecord", "arrow", "orc")
_DTYPES = ("int64", "float32", "float64", "string")
_FOR_EVERY_INPUT = (
    *("schema", "columns", "types", "fill", "fill_int_lists", "allow_absent"),
    *("bytes_as", "max_bad_rows", "date_order"),
)


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    schema: str | os.PathLike[str] | None = field(
        default=None,
        metadata=flag(
            "FILE", "a BigQuery JSON schema or a TFMD schema.pbtxt (default: from the input)"
        ),
    )
    columns: Sequence[str] | None = field(
        default=None, metadata=flag("A,B", "read only these columns or records", form="names")
    )
    types: Mapping[str, str] | None = field(
        default=None,
        metadata=flag(
            "COLUMN=TYPE",
            f"read a column as {', '.join(_DTYPES)}; may be repeated",
            name="--type",
            form="pairs",
        ),
    )
    fill: Mapping[str, Any] | None = field(
        default=None,
        metadata=flag("COLUMN=VALUE", "replace NULL in a column; may be repeated", form="pairs"),
    )
    fill_int_lists: int | None = field(
        default=None, metadata=flag("N", "replace NULL inside every list of integers", parse=int)
    )
    allow_absent: Sequence[str] | None = field(
        default=None,
        metadata=flag(
            "A,B", "with --transform: read these columns as NULL if absent", form="names"
        ),
    )
    bytes_as: str | None = field(
        default=None,
        metadata=flag("FORM", "how text spells BYTES: base64 or text", choices=("base64", "text")),
    )
    max_bad_rows: int = field(
        default=0, metadata=flag("N", "set aside up to N rows that break the schema", parse=int)
    )
    where: str | None = field(default=None, metadata=flag("SQL", "keep only the rows that match"))
    query: str | None = field(
        default=None,
        metadata=flag(
            "SQL", "read a query's result: FROM input, or BigQuery's with INPUT bq://PROJECT"
        ),
    )
    billing_project: str | None = field(
        default=None,
        metadata=flag("PROJECT", "BigQuery: the project that pays (default: the one in INPUT)"),
    )
    temp_dataset: str | None = field(
        default=None,
        metadata=flag(
            "DATASET", "BigQuery: where a query's result goes (default: a temporary dataset)"
        ),
    )
    format: str | None = field(
        default=None,
        metadata=flag("FORMAT", f"{', '.join(FORMATS)} (default: from the files)", choices=FORMATS),
    )
    encoding: str | None = field(
        default=None, metadata=flag("NAME", "CSV and JSON: the text encoding (default: utf-8)")
    )
    separator: str | None = field(
        default=None, metadata=flag("TEXT", "CSV: what is between cells, or 'tab'")
    )
    quote: str | None = field(
        default=None,
        metadata=flag("CHAR", "CSV: the character around cells, or 'none' (default: \")"),
    )
    escape: str | None = field(
        default=None,
        metadata=flag(
            "CHAR", "CSV: what escapes a quote within quotes, or 'none' if it is doubled"
        ),
    )
    header_line: int | None = field(
        default=None, metadata=flag("N", "CSV: the line that names the columns", parse=int)
    )
    column_names: Sequence[str] | None = field(
        default=None, metadata=flag("A,B", "CSV: the names, if there is no header", form="names")
    )
    decimal: str | None = field(
        default=None, metadata=flag("MARK", "CSV: point or comma", choices=("point", "comma"))
    )
    list_separator: str | None = field(
        default=None,
        metadata=flag("TEXT", "CSV: what is between a list's items, or 'brackets' or 'none'"),
    )
    empty_rows: str | None = field(
        default=None,
        metadata=flag("WHAT", "CSV: keep or skip a row with no values", choices=("keep", "skip")),
    )
    json_rows: str | None = field(
        default=None,
        metadata=flag("KEY", "JSON: where a lone object has its rows, or columns, index or whole"),
    )
    date_order: str | None = field(
        default=None,
        metadata=flag(
            "ORDER", "how to read a date such as 01/02/2024: dmy or mdy", choices=("dmy", "mdy")
        ),
    )

    workers_use_own_account: bool = False
    """Set by the job where workers read BigQuery as another account than the launcher's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_bad_rows is None or self.max_bad_rows < 0:
            raise Error(f"--max-bad-rows must be 0 or more: {self.max_bad_rows!r}.")
        for name, dtype in (self.types or {}).items():
            if dtype not in _DTYPES:
                raise Error(f"--type takes {', '.join(_DTYPES)}, but {name!r} has {dtype!r}.")
        if self.header_line is not None and self.header_line < 1:
            raise Error(f"--header-line counts from 1: {self.header_line}.")
        if self.separator in ("tab", "\\t"):
            self.settle("separator", "\t")
        for name in ("quote", "escape"):
            mark = getattr(self, name)
            if mark not in (None, "none") and not (len(mark) == 1 and mark.isascii()):
                raise Error(f"--{name} takes one ASCII character, or 'none': {mark!r}.")
        if self.escape == (self.quote or '"'):
            self.settle("escape", "none")
        for name, text in (("separator", self.separator), ("list-separator", self.list_separator)):
            if text is not None and not re.fullmatch(r"[\x01-\x09\x1c-\x7e]+", text):
                raise Error(f"--{name} takes ASCII characters, on one line: {text!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise Error(f"--encoding {self.encoding} is unknown. Try cp1252 or utf-16.") from None

    def refuse_others(self, used: Collection[str], source: str) -> None:
        """Raises if an option was given that `source` would ignore."""
        for keyword in ReadOptions.of(self).given():
            if keyword not in (*used, *_FOR_EVERY_INPUT):
                unused = self.flags()[keyword]
                purpose = f"It is for {unused.help}"
                if keyword in ("where", "query"):
                    purpose = "Only the job itself runs SQL on other inputs than BigQuery"
                raise Error(f"{unused.name} does not apply to {source}. {purpose}.")

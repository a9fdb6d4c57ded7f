"""Reads BigQuery's JSON schemas and TFMD's schema.pbtxt as columns."""

import json
import os
from collections.abc import Iterator
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.columns import DTYPES, UNKNOWN, Column, Path
from tft_sparse.storage import files

_ALIASES = {
    **dict.fromkeys(("INTEGER", "INT", "SMALLINT", "BIGINT", "TINYINT", "BYTEINT"), "INT64"),
    **dict.fromkeys(("BIGNUMERIC", "DECIMAL", "BIGDECIMAL"), "NUMERIC"),
    "FLOAT": "FLOAT64",
    "BOOLEAN": "BOOL",
    "STRUCT": "RECORD",
}


def load(path: str | os.PathLike[str]) -> list[Column]:
    path = files.absolute(path)
    try:
        text = files.read(path).decode("utf-8-sig")
        if not text.lstrip().startswith(("[", "{")):
            from tft_sparse.schema import tfmd  # It imports protobuf.

            return tfmd.columns_of(text)
        fields = json.loads(text)
        if isinstance(fields, dict):  # As `bq show --format=json` and the REST API give it.
            fields = fields.get("schema", fields)["fields"]
        return list(_from_bigquery(fields, (), True))
    except OSError as error:
        raise Error(f"Cannot read the schema {path}: {error.strerror or error}.") from None
    except KeyError as key:
        raise Error(f"{path} is not a BigQuery schema: an entry lacks {key}.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise Error(f"{path} is not a usable schema: {str(error).rstrip('.')}.") from None


def _from_bigquery(fields: Any, parent: Path, required: bool) -> Iterator[Column]:
    for field in fields:
        name, mode = field["name"], (field.get("mode") or "NULLABLE").upper()
        kind = _ALIASES.get(field["type"].upper(), field["type"].upper())
        if not isinstance(name, str):
            raise ValueError(f"the name {name!r} is not text")
        if mode not in ("NULLABLE", "REQUIRED", "REPEATED"):
            raise ValueError(f"{name!r} has the mode {mode}; use NULLABLE, REQUIRED or REPEATED")
        path = (*parent, name, None) if mode == "REPEATED" else (*parent, name)
        limits.check_nesting(path)
        present = required and mode == "REQUIRED"
        if kind == "RECORD":
            yield from _from_bigquery(field["fields"], path, present)
        elif kind == "RANGE":
            bounds = [{"name": n, **field["rangeElementType"]} for n in ("start", "end")]
            yield from _from_bigquery(bounds, path, False)
        elif kind == "NUMERIC" and "precision" in field and not int(field.get("scale", 0)):
            yield Column(path, "INT64", present)
        elif kind in DTYPES and kind != UNKNOWN:
            yield Column(path, kind, present)
        else:
            raise ValueError(f"{name!r} has the unknown type {kind}")

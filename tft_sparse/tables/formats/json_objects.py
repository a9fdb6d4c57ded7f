"""A JSON file that is one object: a single row, or a whole table in one of pandas' layouts."""

from collections.abc import Mapping
from typing import Any

from tft_sparse.errors import Error


def rows_of(document: dict[str, Any], layout: str, path: str) -> list[Any]:
    """`layout` is the value of --json-rows."""
    if layout == "whole":
        return [document]
    if isinstance(document.get(layout), list):
        return document[layout]
    if layout == "index":
        return list(document.values())
    if layout == "columns" and _are_parallel(document):
        rows: dict[Any, dict[str, Any]] = {}
        for name, cells in document.items():
            for key, value in cells.items() if isinstance(cells, dict) else enumerate(cells):
                rows.setdefault(key, {})[name] = value
        return list(rows.values())
    raise Error(f"{path} has no rows where --json-rows {layout!r} says. It has: {_keys(document)}.")


def refuse_if_table(document: dict[str, Any], path: str) -> None:
    """Raises if the object may hold many rows."""
    lists = [key for key, value in document.items() if isinstance(value, list) and value]
    wrapped = [key for key in lists if all(isinstance(row, dict) for row in document[key])]
    if wrapped:
        advice = f"If its rows are the list {wrapped[0]!r}, pass --json-rows {wrapped[0]!r}."
    elif document.keys() >= {"columns", "data"}:
        advice = "If pandas wrote it, save it again with orient='records'."
    elif not _are_parallel(document) or not (cells := next(iter(document.values()))):
        return
    elif all(key.isdigit() for key in document) and isinstance(cells, dict):
        advice = "If it holds a row under each key, pass --json-rows 'index'."
    elif all(isinstance(key, str) and key.isdigit() for key in cells) or (
        len(document) > 1 and len(cells) > 1
    ):
        advice = (
            "If it holds a column under each key, as pandas writes by default, pass "
            "--json-rows 'columns'; if a row, --json-rows 'index'."
        )
    else:
        return
    raise Error(
        f"{path} is one JSON object, which may hold a whole table. {advice} "
        "If it is a single row, pass --json-rows 'whole'."
    )


def _are_parallel(document: Mapping[str, Any]) -> bool:
    """Whether its values are records with the same keys, or lists of one length."""
    shapes = {
        frozenset(value)
        if isinstance(value, dict)
        else len(value)
        if isinstance(value, list)
        else None
        for value in document.values()
    }
    return len(shapes) == 1 and None not in shapes


def _keys(document: Mapping[str, Any]) -> str:
    return ", ".join(list(document)[:20])

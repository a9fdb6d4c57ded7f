"""Keeps the columns that were left out from showing in rejected rows."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from tft_sparse.schema.columns import record_names
from tft_sparse.tables.batches import RejectedRow


class Redactor:
    def __init__(self, names: Iterable[str]) -> None:
        self._leaves = set(names)
        self._records = record_names(self._leaves)

    def __call__(self, row: RejectedRow) -> RejectedRow:
        """The row with these columns alone. Of a row that could not be parsed, nothing stays."""
        return dataclasses.replace(row, content=self._kept(row.content, "") if row.column else None)

    def _kept(self, value: Any, prefix: str) -> Any:
        if isinstance(value, list):
            return [self._kept(item, prefix) for item in value]
        if not isinstance(value, dict):
            return None
        return {
            key: item if name in self._leaves else self._kept(item, f"{name}.")
            for key, item in value.items()
            if (name := prefix + key) in self._leaves or name in self._records
        }

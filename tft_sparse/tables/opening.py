"""Opens whatever INPUT names."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from tft_sparse.tables.file_table import FileTable
from tft_sparse.tables.memory import MemoryTable, is_in_memory
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.table import Table


def open_table(
    input: Any,
    options: ReadOptions,
    *,
    fitted: Mapping[str, Any] | None = None,
    exclude: Callable[[str], bool] | None = None,
    survey_rows: int | None = None,
) -> Table:
    """Lists the input and settles its features.

    Args:
        input: a file, folder or glob, bq://PROJECT.DATASET.TABLE, or a table in memory.
        options: how to read it.
        fitted: an earlier `Table.describe()`, whose features the input is read to.
        exclude: tells from an absolute path whether a file is no part of the input.
        survey_rows: infer types from about this many rows, and not from all.
    """
    if is_in_memory(input):
        return MemoryTable(input, options, fitted)
    input = os.fspath(input)
    if input.startswith("bq://"):
        from tft_sparse.tables.bigquery.table import open_bigquery

        return open_bigquery(input, options, fitted)
    return FileTable(input, options, fitted, exclude, survey_rows)

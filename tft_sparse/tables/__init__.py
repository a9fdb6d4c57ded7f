"""Files, BigQuery tables and Python rows as Arrow batches of features. No TensorFlow here.

The names load on first use, so that `--help` does not wait for pyarrow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tft_sparse.tables.options import ReadOptions, add_arguments, from_arguments

if TYPE_CHECKING:
    from tft_sparse.schema.features import Chunk, Feature, RejectedRow
    from tft_sparse.tables.display import explain, preview
    from tft_sparse.tables.opening import open_table
    from tft_sparse.tables.python_rows import batch_from_rows, table_from_rows
    from tft_sparse.tables.table import Table

_MODULES = {
    "Chunk": "schema.features",
    "Feature": "schema.features",
    "RejectedRow": "schema.features",
    "Table": "tables.table",
    "batch_from_rows": "tables.python_rows",
    "explain": "tables.display",
    "open_table": "tables.opening",
    "preview": "tables.display",
    "table_from_rows": "tables.python_rows",
}

__all__ = [
    "Chunk",
    "Feature",
    "ReadOptions",
    "RejectedRow",
    "Table",
    "add_arguments",
    "batch_from_rows",
    "explain",
    "from_arguments",
    "open_table",
    "preview",
    "table_from_rows",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"tft_sparse.{_MODULES[name]}"), name)

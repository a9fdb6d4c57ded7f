"""An input as `tft-sparse head` and `tft-sparse schema` show it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tft_sparse.schema.columns import UNKNOWN, Column, source_type
from tft_sparse.schema.json_values import as_json
from tft_sparse.tables.table import Table


def shown_rows(batch: pa.RecordBatch, columns: Mapping[str, Column]) -> list[dict[str, Any]]:
    """A batch of features, as values that `json.dumps` takes."""
    rows = batch.to_pylist()
    return [{name: _cell(values, columns[name]) for name, values in row.items()} for row in rows]


def _cell(values: list[Any], column: Column) -> Any:
    shown = as_json(_as_float32(values) if column.dtype == "float32" else values)
    if column.shape:
        return np.array(shown, object).reshape(column.shape).tolist()
    if column.lists and not column.required:
        return shown
    return shown[0] if shown else None


def _as_float32(value: Any) -> Any:
    return list(map(_as_float32, value)) if isinstance(value, list) else np.float32(value)


def explain(table: Table) -> str:
    """One line per feature: its name, the tensor that `preprocessing_fn` gets, and its source."""
    lines = [("FEATURE", "DTYPE", "TENSOR", "SOURCE")]
    for name, column in table.columns.items():
        feature = column.feature
        kind = ("Tensor", "SparseTensor", "RaggedTensor")[min(feature.depth, 2)]
        shape = ", ".join(["batch", *map(str, feature.shape)])
        source = "no values" if column.type == UNKNOWN else source_type(column)
        fill = "" if column.fill is None else f", NULL becomes {column.fill!r}"
        lines.append((name, feature.dtype, f"{kind} [{shape}]", source + fill))
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

"""Trying a preprocessing_fn on a few rows, in unit tests and notebooks."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tft_sparse import tables
from tft_sparse.job.launcher import Job
from tft_sparse.job.options import WriteOptions


def transform(
    preprocessing_fn: Callable[..., Any],
    rows: Iterable[Mapping[str, Any]],
    *,
    batch_check: bool = True,
    **read_options: Any,
) -> list[dict[str, Any]]:
    """Runs the whole job, with all its checks, and returns the rows read back, in input order.

    >>> import tft_sparse as tfs
    >>> transform(lambda x: {"n": tfs.lengths(x["tags"])}, [{"tags": ["a", "b"]}, {"tags": []}])
    [{'n': 2}, {'n': 0}]
    """
    read = tables.ReadOptions(**read_options)
    table = tables.table_from_rows([dict(row) for row in rows], read)
    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as output:
        write = WriteOptions(batch_check=batch_check)
        manifest, _ = Job("rows", output, preprocessing_fn, read=read, write=write).run(table)
        from tft_sparse.records.python_rows import output_rows  # After the job's quiet import.

        return list(output_rows(output, manifest))

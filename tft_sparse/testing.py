"""Trying a preprocessing_fn on a few rows, in unit tests and notebooks."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tft_sparse.engines.loop import Loop
from tft_sparse.job.launcher import launch
from tft_sparse.job.options import Job
from tft_sparse.options import keywords_in_errors


@keywords_in_errors()
def transform(
    preprocessing_fn: Callable[..., Any], rows: Iterable[Mapping[str, Any]] | Any, **options: Any
) -> list[dict[str, Any]]:
    """Runs the whole job, with all its checks, on a table in memory.

    Args:
        preprocessing_fn: The function to fit and apply.
        rows: A list of dicts, a pandas or Polars DataFrame, or an Arrow table.
        **options: Those of `tfs.run`, such as `schema`, `group_by` and `batch_check`.

    Returns:
        The rows that were written, read back in order as dicts of plain Python values.

    >>> import tft_sparse as tfs
    >>> transform(lambda x: {"n": tfs.lengths(x["tags"])}, [{"tags": ["a", "b"]}, {"tags": []}])
    [{'n': 2}, {'n': 0}]
    """
    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as output:
        options.setdefault("allow_empty", True)
        manifest, _ = launch(Job.from_keywords(rows, output, preprocessing_fn, **options), Loop())
        from tft_sparse.records.python_rows import output_rows  # The job has loaded TensorFlow.

        return list(output_rows(output, manifest))

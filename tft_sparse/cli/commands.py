"""What each subcommand does and prints. Its docstring is its help."""

import argparse
import contextlib
import itertools
import json
import tempfile
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tft_sparse import tables
from tft_sparse.cli import process
from tft_sparse.errors import Error
from tft_sparse.job.options import Job
from tft_sparse.job.splits import SourceOptions
from tft_sparse.storage import files

if TYPE_CHECKING:
    from tft_sparse.job.source import Source
    from tft_sparse.output.manifest import Manifest


def run(arguments: argparse.Namespace) -> None:
    """Transform a table into checked TFRecords."""
    from tft_sparse.job.launcher import FINDINGS_SHOWN, launch

    started = time.monotonic()
    written, findings = launch(Job.of(arguments), load=process.load_tensorflow)
    seconds = time.monotonic() - started
    print(f"Wrote {_contents(written)} to {arguments.output} in {seconds:.1f} s.")
    if len(set(written.row_counts.values()) - {0}) > 1:
        print(f"Rows: {', '.join(f'{n:,} {what}' for what, n in written.row_counts.items() if n)}.")
    if len(written.splits) > 1:
        rows = (
            f"{name} {sum(s.rows for s in shards):,}" for name, shards in written.splits.items()
        )
        print(f"Splits: {', '.join(rows)}.")
    print("Round trip passed: every row was read back as the transform gave it.")
    for finding in findings[:FINDINGS_SHOWN]:
        print(f"Note: {finding}")
    print(f"Report: {files.join(arguments.output, 'report.html')}")


def verify(arguments: argparse.Namespace) -> None:
    """Check an output against its manifest."""
    from tft_sparse.output.verify import verify

    print(f"{arguments.output} is whole: {_contents(verify(files.absolute(arguments.output)))}.")


def compare(arguments: argparse.Namespace) -> int:
    """Show what changed between two outputs; fail if a model trained on A would misread B."""
    from tft_sparse.output.compare.comparison import compare

    found = compare(arguments.a, arguments.b, max_drift=arguments.max_drift, html=arguments.html)
    print(found)
    return 0 if found.passed else 1


def head(arguments: argparse.Namespace) -> None:
    """Print the first rows of an output or of any input, as JSON lines."""
    from tft_sparse.output.verify import check_whole
    from tft_sparse.schema.json_values import as_json

    if arguments.n < 0:
        raise Error(f"-n must be 0 or more, not {arguments.n}.")
    if _is_output(arguments.path):
        if tables.ReadOptions.of(arguments).given() or SourceOptions.of(arguments).given():
            raise Error(f"{arguments.path} is an output, so options for inputs do not apply.")
        written = check_whole(output := files.absolute(arguments.path))
        process.load_tensorflow()
        from tft_sparse.records.python_rows import output_rows

        rows = list(itertools.islice(output_rows(output, written, brief_floats=True), arguments.n))
    else:
        with _source(arguments.path, arguments) as source:
            if len(source.splits.shares) > 1:  # Shares are hashed by TensorFlow.
                process.load_tensorflow()
            rows = source.preview(arguments.n)
    for row in rows:
        print(json.dumps(as_json(row), ensure_ascii=False))


def schema(arguments: argparse.Namespace) -> None:
    """Show what preprocessing_fn will receive, column by column."""
    with _source(arguments.input, arguments) as source:
        print(tables.explain(source.table))


@contextlib.contextmanager
def _source(input: str, arguments: argparse.Namespace) -> Iterator["Source"]:
    from tft_sparse.job.source import open_source

    read, steps = tables.ReadOptions.of(arguments), SourceOptions.of(arguments)
    with (
        tempfile.TemporaryDirectory(prefix="tft_sparse-") as scratch,
        open_source(input, read, steps, scratch) as source,
    ):
        yield source


def file_systems(arguments: argparse.Namespace) -> contextlib.AbstractContextManager[Any]:
    """Beam's options may say how to reach a file system. `run` applies them with its engine."""
    if arguments.command == "run" or not arguments.beam_args:
        return contextlib.nullcontext()
    from tft_sparse.engines.beam import options
    from tft_sparse.upstream import beam_sdk

    return beam_sdk.borrowed(options.parse(arguments.beam_args))


def _is_output(path: str) -> bool:
    from tft_sparse.output import layout, manifest

    marks = (manifest.NAME, layout.JOURNAL, "transform_fn/saved_model.pb")
    return not path.startswith("bq://") and any(files.exists(files.join(path, m)) for m in marks)


def _contents(written: "Manifest") -> str:
    from tft_sparse.output.report.figures import count

    return (
        f"{count(written.rows_written, 'row')} of {count(len(written.features), 'feature')} "
        f"in {count(len(written.shards), 'shard')}"
    )

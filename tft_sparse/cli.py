"""The `tft-sparse` command. Heavy imports wait until a command needs them."""

import argparse
import base64
import difflib
import gc
import io
import itertools
import json
import math
import os
import re
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from typing import Any

import tft_sparse
from tft_sparse import tables
from tft_sparse.errors import Error
from tft_sparse.job import quiet
from tft_sparse.job.options import WriteOptions
from tft_sparse.output import layout, manifest
from tft_sparse.storage import files

_FINDINGS_SHOWN = 5


def main(argv: Sequence[str] | None = None) -> int:
    parser, commands = _parsers()
    arguments, beam_args = parser.parse_known_args(argv)
    if argv is None:
        # Schedulers stop a job with SIGTERM, which should clean up as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8 in any locale.
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        _refuse_typos(beam_args, commands[arguments.command])
        with quiet.quiet(arguments.verbose):
            if beam_args and arguments.command != "run":
                from tft_sparse.engines.beam.runner import Runner

                Runner(beam_args)  # They may say how to reach a file system.
            arguments.handler(arguments, beam_args)
    except KeyboardInterrupt:
        print("tft-sparse: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if arguments.verbose:
            traceback.print_exc()
        print(_complaint(error), file=sys.stderr)
        return 1
    finally:
        if argv is None:
            gc.freeze()  # Spares a last collection of all that TensorFlow imported.
    return 0


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        "tft-sparse", description=tft_sparse.__doc__, allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {tft_sparse.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(handler: Any, usage: str) -> argparse.ArgumentParser:
        name, text = handler.__name__.strip("_"), handler.__doc__
        added = commands.add_parser(
            name, help=text, description=text, prog=f"tft-sparse {name}", allow_abbrev=False
        )
        for positional in usage.split():
            added.add_argument(positional.lower(), metavar=positional)
        added.add_argument("--verbose", action="store_true", help="show logs and tracebacks")
        added.set_defaults(handler=handler)
        return added

    run = command(_run, "INPUT OUTPUT")
    run.epilog = "Other options, such as --runner, go to Beam."
    add = run.add_argument
    add("--preprocessing", metavar="FILE.py[:NAME]", help="the function to fit; or MODULE:NAME")
    add("--transform", metavar="EARLIER_OUTPUT", help="apply that output's transform instead")
    add("--split", metavar="train=80,eval=20", help="shares of rows; analyzers see the first")
    add("--split-key", metavar="COLUMN", help="split by this column (default: the whole row)")
    add("--compression", type=str.lower, choices=["gzip"], help="compress the shards")
    add("--shard-size", metavar="MB", type=float, help="at most (default: %(default)s)")
    add("--no-batch-check", action="store_true", help="for functions that are random on purpose")
    add("--overwrite", action="store_true", help="replace an earlier output once this one is whole")
    run.set_defaults(shard_size=WriteOptions.shard_size)
    command(_verify, "OUTPUT")
    head = command(_head, "PATH")
    head.add_argument("-n", type=int, default=10, metavar="N", help="how many rows (default: 10)")
    for reader in (run, head, command(_schema, "INPUT")):
        tables.ReadOptions.add_arguments(reader, "reading the input")
    return parser, commands.choices


def _refuse_typos(unknown: Sequence[str], parser: argparse.ArgumentParser) -> None:
    """Catches a near miss of our own options without waiting for Beam to load."""
    known = re.findall(r"--[\w-]+", parser.format_usage())
    for flag in (argument.split("=")[0] for argument in unknown if argument.startswith("--")):
        if close := difflib.get_close_matches(flag, known, n=1, cutoff=0.85):
            raise Error(f"Unknown option {flag}. Did you mean {close[0]}?")


def _run(arguments: argparse.Namespace, beam_args: Sequence[str]) -> None:
    """Transform a table into checked TFRecords."""
    from tft_sparse.job.launcher import Job
    from tft_sparse.job.splits import Splits

    started = time.monotonic()
    written, findings = Job(
        arguments.input,
        files.absolute(arguments.output),
        arguments.preprocessing,
        transform=arguments.transform and files.absolute(arguments.transform),
        read=tables.ReadOptions.of(arguments),
        write=WriteOptions(
            arguments.compression, arguments.shard_size, not arguments.no_batch_check
        ),
        splits=Splits.parse(arguments.split, arguments.split_key),
        overwrite=arguments.overwrite,
        beam_args=beam_args,
        verbose=arguments.verbose,
    ).run()
    seconds = time.monotonic() - started
    print(f"Wrote {_contents(written)} to {arguments.output} in {seconds:.1f} s.")
    if len(written.splits) > 1:
        rows = (
            f"{name} {sum(s.rows for s in shards):,}" for name, shards in written.splits.items()
        )
        print(f"Splits: {', '.join(rows)}.")
    if written.rows_rejected:
        print(f"Rejected {_count(written.rows_rejected, 'row')}: see rejected/ in the output.")
    print("Round trip passed: every row was read back as the transform gave it.")
    for finding in findings[:_FINDINGS_SHOWN]:
        print(f"Note: {finding}")
    print(f"Report: {files.join(arguments.output, 'report.html')}")


def _verify(arguments: argparse.Namespace, _: Sequence[str]) -> None:
    """Check an output against its manifest."""
    from tft_sparse.output.verify import verify

    print(f"{arguments.output} is whole: {_contents(verify(files.absolute(arguments.output)))}.")


def _head(arguments: argparse.Namespace, _: Sequence[str]) -> None:
    """Print the first rows of an output or of any input, as JSON lines."""
    if arguments.n < 0:
        raise Error(f"-n must be 0 or more, not {arguments.n}.")
    options = tables.ReadOptions.of(arguments)
    if _is_output(arguments.path):
        from tft_sparse.output.verify import check_whole

        if options != tables.ReadOptions():
            raise Error(f"{arguments.path} is an output, so options for inputs do not apply.")
        written = check_whole(output := files.absolute(arguments.path))
        quiet.load_tensorflow(arguments.verbose)
        from tft_sparse.records.python_rows import output_rows

        rows = list(itertools.islice(output_rows(output, written), arguments.n))
    else:
        with tables.open_table(arguments.path, options) as table:
            rows = tables.preview(table, arguments.n)
    for row in rows:
        print(json.dumps(_as_json(row), ensure_ascii=False))


def _schema(arguments: argparse.Namespace, _: Sequence[str]) -> None:
    """Show what preprocessing_fn will receive, column by column."""
    with tables.open_table(arguments.input, tables.ReadOptions.of(arguments)) as table:
        print(tables.explain(table))


def _is_output(path: str) -> bool:
    marks = (manifest.NAME, layout.JOURNAL, "transform_fn/saved_model.pb")
    return not path.startswith("bq://") and any(files.exists(files.join(path, m)) for m in marks)


def _as_json(value: Any) -> Any:
    """JSON has neither bytes nor NaN, so they are spelt as in BigQuery's exports."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if not isinstance(value, float):
        return value
    import numpy as np

    # Every feature is float32, whose 0.2 Python would print as 0.20000000298023224.
    return float(str(np.float32(value))) if math.isfinite(value) else json.dumps(value)


def _contents(written: manifest.Manifest) -> str:
    return (
        f"{_count(written.rows_written, 'row')} of {_count(len(written.features), 'feature')} "
        f"in {_count(len(written.shards), 'shard')}"
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _complaint(error: Exception) -> str:
    """The error in a few lines, with the frames of the user's own code if it came from there."""
    from tft_sparse.transform.user_function import is_users

    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if os.path.isfile(frame.filename) and is_users(frame.filename)]
    if isinstance(error, Error):
        text = str(error)
    else:
        text = "".join(traceback.format_exception_only(error)).strip()
        text = re.sub(r"SparseTensor\(indices=Tensor.*?\)\)", "SparseTensor(...)", text)[:2000]
        if not own and not isinstance(error, OSError | SyntaxError):
            text += "\nRun again with --verbose for the traceback."
    return "".join([*traceback.format_list(own), f"tft-sparse: {text}"])

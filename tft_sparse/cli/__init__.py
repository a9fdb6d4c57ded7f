"""The `tft-sparse` command. Heavy imports wait until a command needs them."""

import argparse
import difflib
import os
import re
import sys
import traceback
from collections.abc import Sequence
from typing import Any

import tft_sparse
from tft_sparse.cli import commands, process
from tft_sparse.errors import Error
from tft_sparse.job.options import FitOptions, Job, WriteOptions
from tft_sparse.job.splits import SourceOptions, SplitOptions
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.steps.options import StepOptions
from tft_sparse.transform.user_modules import is_users


def main(argv: Sequence[str] | None = None) -> int:
    """Given `argv`, this is a call inside somebody else's process, and leaves that as it is."""
    parser, subparsers = parsers()
    verbose = False
    try:
        arguments, beam_args = parser.parse_known_args(argv)
        arguments.beam_args, verbose = beam_args, arguments.verbose
        if argv is None:
            process.take_over(verbose)
        _refuse_typos(beam_args, subparsers[arguments.command])
        with commands.file_systems(arguments):
            return arguments.handler(arguments) or 0
    except KeyboardInterrupt:
        print("tft-sparse: interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if isinstance(error, BrokenPipeError) and arguments.command in ("head", "schema"):
            if argv is None:  # The reader has left early, as `| head` does.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        if verbose:
            traceback.print_exc()
        print(_complaint(error), file=sys.stderr)
        return 1


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The command's parser, and each subcommand's."""
    parser = argparse.ArgumentParser(
        "tft-sparse", description=tft_sparse.__doc__, allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {tft_sparse.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(handler: Any, positionals: str) -> argparse.ArgumentParser:
        name, text = handler.__name__, handler.__doc__
        usage = f"tft-sparse {name} {positionals} [options]"
        added = subparsers.add_parser(
            name, help=text, description=text, usage=usage, allow_abbrev=False
        )
        for positional in positionals.split():
            added.add_argument(positional.lower(), metavar=positional)
        if name != "run":
            added.add_argument("--verbose", action="store_true", help=Job.flags()["verbose"].help)
        added.set_defaults(handler=handler)
        return added

    run = command(commands.run, "INPUT OUTPUT")
    run.epilog = "Other options, such as --runner, go to Beam."
    Job.add_arguments(run, "the job")
    FitOptions.add_arguments(run, "fitting")
    WriteOptions.add_arguments(run, "writing")
    command(commands.verify, "OUTPUT")
    compare = command(commands.compare, "A B").add_argument
    compare(
        "--max-drift", type=float, metavar="D", help="also fail if a distance, 0 to 1, exceeds D"
    )
    compare("--html", metavar="FILE", help="write the comparison as a page with charts")
    head = command(commands.head, "PATH")
    head.add_argument("-n", type=int, default=10, metavar="N", help="how many rows (default: 10)")
    for reader in (run, head, command(commands.schema, "INPUT")):
        ReadOptions.add_arguments(reader, "reading the input")
        StepOptions.add_arguments(reader, "from rows to examples")
        SplitOptions.add_arguments(reader, "splitting")
        SourceOptions.add_arguments(reader, "further inputs")
    return parser, subparsers.choices


def _refuse_typos(unknown: Sequence[str], parser: argparse.ArgumentParser) -> None:
    """Catches a near miss of our own options without waiting for Beam to load."""
    for flag in (argument.split("=")[0] for argument in unknown if argument.startswith("--")):
        known = re.findall(r"^  (--[\w-]+)", parser.format_help(), re.MULTILINE)
        if close := difflib.get_close_matches(flag, known, n=1, cutoff=0.85):
            raise Error(f"Unknown option {flag}. Did you mean {close[0]}?")


def _complaint(error: Exception) -> str:
    """The error in a few lines, with the frames of the user's own code if it came from there."""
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

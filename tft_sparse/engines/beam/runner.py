"""Beam's options and runners."""

import argparse
import contextlib
import difflib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options
from apache_beam.runners.runner import PipelineResult, PipelineState

from tft_sparse.engines import shipping
from tft_sparse.errors import Error
from tft_sparse.storage import files
from tft_sparse.upstream.beam_sdk import option_parser

_LOCAL = "FnApiRunner"
_CLUSTER_WORKERS = 32
"""How many workers to plan for when the options do not say."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runner:
    """Beam options, checked and completed. The default is local threads, one per core."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.options = pipeline_options.PipelineOptions(list(arguments))
        standard = self.options.view_as(pipeline_options.StandardOptions)
        name = (standard.runner or _LOCAL).rsplit(".", 1)[-1].lower().removesuffix("runner")
        if name == "dask":
            raise Error("DaskRunner loses TFT's outputs without an error. Use another runner.")
        # Beam's own default, DirectRunner, would download a binary.
        self.is_local = name in ("fnapi", "direct", "switchingdirect")
        self._is_dataflow = name == "dataflow"
        _refuse_unknown(arguments, job_server=not self.is_local and not self._is_dataflow)
        direct = self.options.view_as(pipeline_options.DirectOptions)
        if self.is_local:
            standard.runner = _LOCAL
            given = any(argument.startswith("--direct_num_workers") for argument in arguments)
            direct.direct_num_workers = (given and direct.direct_num_workers) or cores()
        self.options.view_as(pipeline_options.SetupOptions).save_main_session = False
        FileSystems.set_options(self.options)

    @property
    def workers(self) -> int:
        """How many parts of the input can be worked on at once."""
        known = self.options.get_all_options(retain_unknown_options=True)
        if self.is_local:
            return int(known["direct_num_workers"])
        stated = int(known.get("parallelism") or 0)
        return stated if stated > 0 else _CLUSTER_WORKERS

    def require_reachable(self, *paths: str) -> None:
        """Other clusters may mount the launcher's disk, but Dataflow never does."""
        for path in paths if self._is_dataflow else ():
            if files.is_local(path):
                raise Error(f"Dataflow's workers cannot see {path}. Use a gs:// path.")

    def execute(self, build: Callable[[beam.Pipeline], None]) -> None:
        with self._shipping():
            pipeline = beam.Pipeline(options=self.options)
            build(pipeline)
            try:
                state = _wait(pipeline.run())
            except Error as error:
                raise Error(re.sub(r" \[while running .*", "", str(error))) from None
            except Exception as error:
                # From another process, only the text of a traceback comes back.
                pattern = r"tft_sparse\.errors\.Error: (.*?)(?: ?\[while running|\n\n|\Z)"
                if found := re.search(pattern, str(error), re.DOTALL):
                    raise Error(found[1].strip()) from None
                raise
        if self.options.view_as(pipeline_options.TestOptions).dry_run and self._is_dataflow:
            raise Error("Dry run: the job graph was built, but nothing was launched or written.")
        if state != PipelineState.DONE:
            raise Error(f"The Beam job ended in the state {state}, so nothing was written.")

    @contextlib.contextmanager
    def _shipping(self) -> Iterator[None]:
        """Sends the launcher's copy of this package to workers that install what they are sent."""
        setup = self.options.view_as(pipeline_options.SetupOptions)
        given = setup.extra_packages or []
        if self.is_local or any(os.path.basename(p).startswith("tft_sparse-") for p in given):
            yield
            return
        with tempfile.TemporaryDirectory(prefix="tft_sparse-") as scratch:
            setup.extra_packages = [shipping.build_wheel(scratch), *given]
            try:
                yield
            finally:
                setup.extra_packages = given


def _wait(result: PipelineResult) -> str:
    """A cluster would carry on after Ctrl-C, at a cost, with nobody left to commit its work."""
    try:
        return result.wait_until_finish()
    except KeyboardInterrupt:
        with contextlib.suppress(Exception):
            result.cancel()
        raise


def _refuse_unknown(arguments: Sequence[str], job_server: bool) -> None:
    """Beam itself only warns. A job server may know more options, so only typos stop there."""
    parser = option_parser()
    known = re.findall(r"--[\w-]+", parser.format_usage())
    try:
        _, unknown = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise Error(str(error)) from None
    for argument in unknown:
        flag = argument.split("=")[0]
        close = difflib.get_close_matches(flag, known, n=1, cutoff=0.85)
        if close or not job_server:
            hint = f" Did you mean {close[0]}?" if close else ""
            raise Error(f"Unknown option {flag}.{hint}")

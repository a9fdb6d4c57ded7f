"""Beam's options and runners."""

import argparse
import difflib
import os
import re
from collections.abc import Callable, Sequence

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options
from apache_beam.runners.runner import PipelineState

from tft_sparse.errors import Error
from tft_sparse.upstream_beam import option_parser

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
        _refuse_unknown(arguments, job_server=not self.is_local and name != "dataflow")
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

    def execute(self, build: Callable[[beam.Pipeline], None]) -> None:
        pipeline = beam.Pipeline(options=self.options)
        build(pipeline)
        try:
            state = pipeline.run().wait_until_finish()
        except Error as error:
            raise Error(re.sub(r" \[while running .*", "", str(error))) from None
        except RuntimeError as error:
            # From another process, only the text of a traceback comes back.
            pattern = r"tft_sparse\.errors\.Error: (.*?)(?: ?\[while running|\n\n|\Z)"
            if found := re.search(pattern, str(error), re.DOTALL):
                raise Error(found[1].strip()) from None
            raise
        if state != PipelineState.DONE:
            raise Error(f"The Beam job ended in the state {state}, so nothing was written.")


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

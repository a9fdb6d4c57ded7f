"""Beam's command-line options, checked and completed."""

import argparse
import difflib
import os
import re
from collections.abc import Sequence

from apache_beam.options.pipeline_options import (
    DirectOptions,
    PipelineOptions,
    SetupOptions,
    StandardOptions,
)
from apache_beam.runners.runner import create_runner

from tft_sparse.errors import Error
from tft_sparse.upstream import beam_sdk

_LOCAL = "FnApiRunner"
_CLUSTER_WORKERS = 32
"""How many workers to plan for when the options do not say."""
_CORES_PER_MACHINE = 4


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parse(arguments: Sequence[str]) -> PipelineOptions:
    """The default is local threads, one per core."""
    options = PipelineOptions(list(arguments))
    runner = runner_name(options)
    if runner == "dask":
        raise Error("DaskRunner loses TFT's outputs without an error. Use another runner.")
    _refuse_unknown(arguments, job_server=runner not in ("local", "dataflow", "spark"))
    try:
        create_runner(_LOCAL if runner == "local" else options.view_as(StandardOptions).runner)
    except (ValueError, ImportError) as error:
        raise Error(str(error)) from None
    if runner == "local":  # Beam's own default, DirectRunner, would download a binary.
        options.view_as(StandardOptions).runner = _LOCAL
        direct = options.view_as(DirectOptions)
        given = any(argument.startswith("--direct_num_workers") for argument in arguments)
        direct.direct_num_workers = (given and direct.direct_num_workers) or cores()
    options.view_as(SetupOptions).save_main_session = False
    return options


def local_options() -> PipelineOptions:
    """For local threads, which reach file systems as the job around them does."""
    outer = beam_sdk.file_system_options() or PipelineOptions([])
    local = {"runner": _LOCAL, "direct_num_workers": cores(), "direct_running_mode": "in_memory"}
    return PipelineOptions([], **{**outer.get_all_options(drop_default=True), **local})


def runner_name(options: PipelineOptions) -> str:
    """In lower case and without `Runner`; "local" for all that run on this machine's threads."""
    name = options.view_as(StandardOptions).runner or _LOCAL
    name = name.rsplit(".", 1)[-1].lower().removesuffix("runner")
    return "local" if name in ("fnapi", "direct", "switchingdirect") else name


def workers(options: PipelineOptions) -> int:
    """How many parts of the input can be worked on at once."""
    known = options.get_all_options(retain_unknown_options=True)
    if runner_name(options) == "local":
        return int(known["direct_num_workers"])
    if (slots := int(known.get("parallelism") or 0)) > 0:
        return slots
    machines = max(known["max_num_workers"] or 0, known["num_workers"] or 0)
    cores_each = re.search(r"[a-z]-(\d+)", known["machine_type"] or "")  # As in n2-standard-16.
    return machines * (int(cores_each[1]) if cores_each else _CORES_PER_MACHINE) or _CLUSTER_WORKERS


def _refuse_unknown(arguments: Sequence[str], job_server: bool) -> None:
    """Beam itself only warns. A job server may know more options, so only typos stop there."""
    parser = beam_sdk.option_parser()
    try:
        _, unknown = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise Error(str(error)) from None
    for argument in unknown:
        flag = argument.split("=")[0]
        known = re.findall(r"--[\w-]+", parser.format_usage())
        close = difflib.get_close_matches(flag, known, n=1, cutoff=0.85)
        if close or not job_server:
            hint = f" Did you mean {close[0]}?" if close else ""
            raise Error(f"Unknown option {flag}.{hint}")

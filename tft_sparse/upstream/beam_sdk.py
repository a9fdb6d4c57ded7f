"""The private Beam names that this package relies on. Importing them needs no TensorFlow."""

import argparse
import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.runners.runner import PipelineState

from tft_sparse.errors import Error
from tft_sparse.upstream import host

_POLL_SECONDS = 5
_NOISY_MODULES = ("common", "portability.fn_api_runner.fn_runner")


def option_parser() -> argparse.ArgumentParser:
    """A parser for every option that Beam's Python SDK knows."""
    parser = pipeline_options._BeamArgumentParser(
        add_help=False, allow_abbrev=False, exit_on_error=False, conflict_handler="resolve"
    )
    for options in pipeline_options.PipelineOptions.__subclasses__():
        options._add_argparse_args(parser)
    return parser


class MixedInputTransform(beam.PTransform):
    """A step whose input holds other things beside collections, as TFT's datasets do."""

    def collections(self, inputs: Any) -> list[beam.PCollection]:
        raise NotImplementedError

    def _extract_input_pvalues(self, inputs: Any) -> tuple[Any, list[beam.PCollection]]:
        return inputs, self.collections(inputs)


def file_system_options() -> pipeline_options.PipelineOptions | None:
    return FileSystems._pipeline_options


@contextlib.contextmanager
def borrowed(options: pipeline_options.PipelineOptions) -> Iterator[None]:
    """Sets Beam's options for file systems, and then undoes all that a pipeline sets globally."""
    with _restoring_globals():
        FileSystems.set_options(options)
        yield


@host.shared_by_threads
@contextlib.contextmanager
def _restoring_globals() -> Iterator[None]:
    provider = RuntimeValueProvider
    before = file_system_options(), provider.runtime_options, provider.experiments
    loggers = [logging.getLogger(f"apache_beam.runners.{name}") for name in _NOISY_MODULES]
    for logger in loggers:
        logger.addFilter(_is_news)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(_is_news)
        FileSystems._pipeline_options, provider.runtime_options, provider.experiments = before


def _is_news(record: logging.LogRecord) -> bool:
    """Not Beam's warning that threads are threads, or its log of an `Error` that we will raise."""
    is_ours = isinstance(record.exc_info, tuple) and isinstance(record.exc_info[1], Error)
    return not is_ours and record.funcName != "run_pipeline"


def hold_while_running(pipeline: beam.Pipeline, held: contextlib.AbstractContextManager) -> None:
    """Enters `held` when the pipeline is run, and leaves it once that run has ended.

    Beam has no hook for either moment, so this wraps the two methods on their objects.
    """
    run, stack, lock = pipeline.run, contextlib.ExitStack(), threading.Lock()

    def has_ended(result: Any) -> bool:
        with lock:
            if ended := PipelineState.is_terminal(result.state):
                stack.close()
        return ended

    def watch(result: Any) -> None:
        while not has_ended(result):
            time.sleep(_POLL_SECONDS)

    def run_holding(*arguments: Any, **keywords: Any) -> Any:
        pipeline.run = run
        with contextlib.ExitStack() as unless_launched:
            unless_launched.enter_context(held)
            result = run(*arguments, **keywords)
            stack.push(unless_launched.pop_all())
        wait = result.wait_until_finish

        def wait_and_leave(*arguments: Any, **keywords: Any) -> Any:
            try:
                return wait(*arguments, **keywords)
            finally:
                has_ended(result)

        if not has_ended(result):
            result.wait_until_finish = wait_and_leave
            threading.Thread(target=watch, args=[result], daemon=True).start()
        return result

    pipeline.run = run_holding


def deferred(metadata: Any) -> list[beam.PCollection]:
    """The collection that will hold a transform's metadata, if it is not known yet."""
    return [metadata.deferred_metadata] if hasattr(metadata, "deferred_metadata") else []

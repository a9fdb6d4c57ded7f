"""The passes as one Beam pipeline."""

import contextlib
import json
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options
from apache_beam.runners.runner import PipelineResult, PipelineState

from tft_sparse.engines import progress, shipping
from tft_sparse.engines.beam import options as beam_options, spreading
from tft_sparse.engines.beam.references import by_reference
from tft_sparse.engines.passes import Engine, Pass
from tft_sparse.engines.spilling import Spilling
from tft_sparse.errors import Error
from tft_sparse.storage import files


class BeamEngine(Engine):
    """On this machine's threads or processes."""

    def __init__(self, options: pipeline_options.PipelineOptions) -> None:
        self.options = options
        self.workers = beam_options.workers(options)

    def run(self, passes: Sequence[Pass], scratch: str) -> Any:
        path = files.join(scratch, f"result-{uuid.uuid4().hex}.json")
        pipeline = beam.Pipeline(options=self.options)
        spreading.results(pipeline, passes, scratch) | "Report" >> beam.Map(_report, path)
        with progress.unwrapping(scratch):
            state = self._wait(pipeline.run())
        if state != PipelineState.DONE:
            raise Error(f"The Beam job ended in the state {state}, so nothing was written.")
        if not files.exists(path):
            raise Error(
                f"The workers left no result in {scratch}. Every worker must see the same "
                "storage at that path."
            )
        return json.loads(files.read(path))

    def for_whole_tables(self) -> Engine:
        """Beam's local runner holds a whole shuffle in memory."""
        return Spilling(self.workers)

    def _wait(self, result: PipelineResult) -> str:
        return result.wait_until_finish()


class BeamThreads(BeamEngine):
    """On threads of this process, which need not copy Arrow batches to hand them on."""

    def run(self, passes: Sequence[Pass], scratch: str) -> Any:
        with by_reference(passes, scratch) as sharing:
            return super().run(sharing, scratch)


class BeamCluster(BeamEngine):
    """On workers that are sent this package, and that would go on without their launcher."""

    def run(self, passes: Sequence[Pass], scratch: str) -> Any:
        with self._shipping():
            return super().run(passes, scratch)

    def for_whole_tables(self) -> Engine:
        return self

    def _wait(self, result: PipelineResult) -> str:
        try:
            return result.wait_until_finish()
        except BaseException:  # The job would cost money, with nobody left to commit its work.
            with contextlib.suppress(Exception):
                result.cancel()
            raise

    @contextlib.contextmanager
    def _shipping(self) -> Iterator[None]:
        setup = self.options.view_as(pipeline_options.SetupOptions)
        given = setup.extra_packages or []
        with tempfile.TemporaryDirectory(prefix="tft_sparse-") as folder:
            if not any(os.path.basename(path).startswith("tft_sparse-") for path in given):
                setup.extra_packages = [shipping.build_wheel(folder), *given]
            try:
                yield
            finally:
                setup.extra_packages = given


class Dataflow(BeamCluster):
    has_own_account = True

    def require_reachable(self, *paths: str) -> None:
        for path in filter(files.is_local, paths):
            raise Error(f"Dataflow's workers cannot see {path}. Use a gs:// path.")

    def _wait(self, result: Any) -> str:
        if self.options.view_as(pipeline_options.TestOptions).dry_run:
            raise Error("Dry run: the job graph was built, but nothing was launched or written.")
        cloud = self.options.view_as(pipeline_options.GoogleCloudOptions)
        page = f"{cloud.region}/{result.job_id()}?project={cloud.project}"
        print(f"Launched https://console.cloud.google.com/dataflow/jobs/{page}", file=sys.stderr)
        return super()._wait(result)


def _report(result: Any, path: str) -> None:
    files.write(path, json.dumps(result).encode())

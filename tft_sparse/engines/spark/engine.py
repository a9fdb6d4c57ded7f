"""Each pass as one Spark job: parts are mapped in tasks, and merged through Spark's shuffle."""

import concurrent.futures
import functools
import logging
import pickle
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cloudpickle
import pyspark

from tft_sparse.engines import progress
from tft_sparse.engines.passes import Earlier, Engine, Pass, StagedInput
from tft_sparse.engines.spark import dataframes, tasks
from tft_sparse.engines.staged_steps import with_staged_beam_steps

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 60


class SparkEngine(Engine):
    """Plans and finishes on the driver. Everything that crosses to a task is pickled bytes."""

    def __init__(self, session: Any, beam_options: Any) -> None:
        self._context = session.sparkContext
        self._on_executors = tasks.sender(self._context, beam_options)

    @property
    def workers(self) -> int:  # type: ignore[override]
        return int(self._context.defaultParallelism)

    def run(self, passes: Sequence[Pass], scratch: str) -> Any:
        results: list[Any] = []
        for each in passes:
            if (staged := with_staged_beam_steps(each, scratch)) is not each:
                logging.getLogger(__name__).warning(
                    "Stock analyzers that are made of Beam steps, such as tft.vocabulary, run on "
                    "the Spark driver. Those of tft_sparse run on the executors."
                )
            with progress.unwrapping(scratch):
                results.append(self._run_pass(progress.Watched(staged, scratch), results))
        return results[-1]

    def stage(self, input: Any, scratch: str) -> StagedInput | None:
        if not isinstance(input, pyspark.sql.DataFrame):
            return None
        written = dataframes.writing(input, scratch, self._on_executors)
        return dataframes.staged(input, scratch, self._wait(written.collect, lambda: None))

    def _run_pass(self, each: progress.Watched, earlier: Earlier) -> Any:
        parts = [cloudpickle.dumps(part) for part in each.plan(earlier)]
        if not parts:
            return each.finish((), earlier)
        rows, shown = self._context.accumulator(0), 0

        def show() -> None:
            nonlocal shown
            progress.advance(each.scratch, each.name, (done := rows.value) - shown)
            shown = done

        merged = (
            self._context.parallelize(parts, len(parts))
            .mapPartitions(self._on_executors(functools.partial(_map, each, earlier), rows))
            .groupByKey(self.workers)
            .mapPartitions(self._on_executors(functools.partial(_merge, each)))
            .persist(pyspark.StorageLevel.DISK_ONLY)
        )
        try:
            # All partitions merge at once, and then reach the driver one at a time.
            self._wait(merged.count, show)
            return each.finish(map(pickle.loads, merged.toLocalIterator()), earlier)
        finally:
            merged.unpersist()

    def _wait(self, action: Callable[[], Any], meanwhile: Callable[[], None]) -> Any:
        """Runs a Spark action, and cancels it if this thread is interrupted."""
        context, group = self._context, f"tft-sparse-{uuid.uuid4().hex}"

        def in_group() -> Any:  # In a thread of its own, so the caller's job group stays.
            context.setJobGroup(group, "tft-sparse")
            return action()

        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            running = pool.submit(in_group)
            try:
                while concurrent.futures.wait([running], _POLL_SECONDS).not_done:
                    meanwhile()
                meanwhile()
                return running.result()
            finally:
                # A cancelled task, or a speculative one that lost, may still be writing files.
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while (
                    not running.done() or self._has_tasks(group)
                ) and time.monotonic() < deadline:
                    context.cancelJobGroup(group)
                    time.sleep(_POLL_SECONDS)

    def _has_tasks(self, group: str) -> bool:
        tracker = self._context.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getJobIdsForGroup(group)))
        stages = filter(None, (tracker.getStageInfo(id) for job in jobs for id in job.stageIds))
        return any(stage.numActiveTasks for stage in stages)


def _map(
    each: progress.Watched, earlier: Earlier, parts: Iterable[bytes], rows: Any
) -> Iterator[Any]:
    with progress.counting(each.scratch, rows.add):
        for part in parts:
            for key, value in each.map(pickle.loads(part), earlier):
                yield key, pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _merge(each: Pass, groups: Iterable[tuple[int, Iterable[bytes]]]) -> Iterator[bytes]:
    for key, values in groups:
        merged = each.merge(key, map(pickle.loads, values))
        yield pickle.dumps((key, merged), pickle.HIGHEST_PROTOCOL)

"""Sends this package to a session's executors, and functions that need it."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cloudpickle
import pyspark

import tft_sparse
from tft_sparse.engines import shipping
from tft_sparse.upstream import beam_sdk

Task = Callable[[Iterable[Any]], Iterator[Any]]
Sender = Callable[..., Task]


def sender(context: Any, beam_options: Any) -> Sender:
    """Gives a function that turns `function(items, *spark_objects)` into a task for Spark."""
    archive = _add_package(context)

    def send(function: Callable[..., Iterator[Any]], *spark_objects: Any) -> Task:
        packed = cloudpickle.dumps((_with_options, beam_options, function))

        def task(items: Iterable[Any]) -> Iterator[Any]:
            # Spark unpickles this before the package can be imported, so it names none of it.
            import pickle
            import sys

            from pyspark import SparkFiles

            if (folder := SparkFiles.get(archive)) not in sys.path:
                sys.path.insert(0, folder)
            run, *arguments = pickle.loads(packed)
            return run(*arguments, items, *spark_objects)

        return task

    return send


def _with_options(beam_options: Any, function: Any, *arguments: Any) -> Iterator[Any]:
    with beam_sdk.borrowed(beam_options):  # They may say how to reach an object store.
        yield from function(*arguments)


def _add_package(context: Any) -> str:
    """The name of the folder that each executor unpacks the launcher's copy into."""
    name = f"tft_sparse-{tft_sparse.__version__}.zip"
    # Executors fetch it as they start, so it must last as long as the session's own files.
    folder = os.path.join(pyspark.SparkFiles.getRootDirectory(), "sent")
    if not os.path.exists(path := os.path.join(folder, name)):
        os.makedirs(folder, exist_ok=True)
        os.rename(shipping.build_wheel(folder), path)
        context.addArchive(path)
    return name

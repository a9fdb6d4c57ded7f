"""The Spark session to run on."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

import pyspark

from tft_sparse.errors import Error


def checked(session: Any) -> Any:
    if not isinstance(session, pyspark.sql.SparkSession):
        raise Error(f"`spark` must be a SparkSession, not a {type(session).__name__}.")
    try:
        session.sparkContext  # noqa: B018
    except AttributeError:
        raise Error("Spark Connect cannot run Python tasks. Use a classic SparkSession.") from None
    return session


@contextlib.contextmanager
def started(master: str, verbose: bool) -> Iterator[Any]:
    """A session for one job. Spark's other settings come from where Spark looks for them."""
    if pyspark.sql.SparkSession.getActiveSession() is not None:
        raise Error("This process has a Spark session already. Pass it as `spark`.")
    builder = pyspark.sql.SparkSession.builder.master(master).appName("tft-sparse")
    if not verbose:
        builder.config(map={"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"})
    with contextlib.ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():  # PySpark takes over Ctrl-C.
            cleanup.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        try:
            session = builder.getOrCreate()
        except Exception as error:
            reason = str(getattr(error, "java_exception", error)).strip().partition("\n")[0]
            raise Error(f"Cannot start Spark on {master}, which needs Java: {reason}") from error
    with session:
        if master.startswith("local") and "PYSPARK_PYTHON" not in os.environ:
            session.sparkContext.pythonExec = sys.executable
        yield session

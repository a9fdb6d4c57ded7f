"""The engine that the options ask for."""

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from typing import Any

from apache_beam.options.pipeline_options import DirectOptions, SparkRunnerOptions

from tft_sparse.engines.beam import options as beam_options
from tft_sparse.engines.beam.engine import BeamCluster, BeamEngine, BeamThreads, Dataflow
from tft_sparse.engines.passes import Engine
from tft_sparse.errors import Error
from tft_sparse.upstream import beam_sdk


@contextlib.contextmanager
def open_engine(
    beam_args: Sequence[str], spark: Any = None, verbose: bool = False
) -> Iterator[Engine]:
    """While it is open, files are reached as the options say, such as --s3_endpoint_url."""
    options = beam_options.parse(beam_args)
    runner = beam_options.runner_name(options)
    with beam_sdk.borrowed(options), contextlib.ExitStack() as cleanup:
        if spark is None and runner != "spark":
            has_processes = options.view_as(DirectOptions).direct_running_mode == "multi_processing"
            local = BeamEngine if has_processes else BeamThreads
            yield {"local": local, "dataflow": Dataflow}.get(runner, BeamCluster)(options)
            return
        if runner not in ("local", "spark"):
            raise Error("A Spark session or DataFrame runs on Spark, so leave out --runner.")
        if importlib.util.find_spec("pyspark") is None:
            raise Error("Spark needs PySpark. In tft-sparse's clone, run: pip install '.[spark]'")
        from tft_sparse.engines.spark import engine, sessions

        if spark is None:
            master = options.view_as(SparkRunnerOptions).spark_master_url
            spark = cleanup.enter_context(sessions.started(master, verbose))
        yield engine.SparkEngine(sessions.checked(spark), options)

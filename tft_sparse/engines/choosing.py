"""The engine that the options ask for."""

import contextlib
from collections.abc import Iterator, Sequence

from tft_sparse.engines.beam import options as beam_options
from tft_sparse.engines.beam.engine import BeamCluster, BeamEngine, Dataflow
from tft_sparse.engines.passes import Engine
from tft_sparse.upstream import beam_sdk


@contextlib.contextmanager
def open_engine(beam_args: Sequence[str]) -> Iterator[Engine]:
    """While it is open, files are reached as the options say, such as --s3_endpoint_url."""
    options = beam_options.parse(beam_args)
    kinds = {"local": BeamEngine, "dataflow": Dataflow}
    with beam_sdk.borrowed(options):
        yield kinds.get(beam_options.runner_name(options), BeamCluster)(options)

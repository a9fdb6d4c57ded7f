"""The private Beam names that this package relies on, apart from those that need TensorFlow."""

import argparse

from apache_beam.options import pipeline_options


def option_parser() -> argparse.ArgumentParser:
    """A parser for every option that Beam's Python SDK knows."""
    parser = pipeline_options._BeamArgumentParser(
        add_help=False, allow_abbrev=False, exit_on_error=False, conflict_handler="resolve"
    )
    for options in pipeline_options.PipelineOptions.__subclasses__():
        options._add_argparse_args(parser)
    return parser

"""The private Beam names that this package relies on. Importing them needs no TensorFlow."""

import argparse
import io
from typing import Any, cast

import apache_beam as beam
from apache_beam.options import pipeline_options


def option_parser() -> argparse.ArgumentParser:
    """A parser for every option that Beam's Python SDK knows."""
    parser = pipeline_options._BeamArgumentParser(
        add_help=False, allow_abbrev=False, exit_on_error=False, conflict_handler="resolve"
    )
    for options in pipeline_options.PipelineOptions.__subclasses__():
        options._add_argparse_args(parser)
    return parser


class S3Writer(io.BufferedWriter):
    """Beam uploads an empty file, such as an empty vocabulary, in no parts, which S3 refuses."""

    def close(self) -> None:
        if not self.closed and self.tell() == 0:
            cast(Any, self.raw)._uploader._write_to_s3(b"")
        super().close()


class MixedInputTransform(beam.PTransform):
    """A step whose input holds other things beside collections, as TFT's datasets do."""

    def collections(self, inputs: Any) -> list[beam.PCollection]:
        raise NotImplementedError

    def _extract_input_pvalues(self, inputs: Any) -> tuple[Any, list[beam.PCollection]]:
        return inputs, self.collections(inputs)

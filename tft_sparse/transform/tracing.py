"""One trace of a preprocessing_fn, with the analyzer results that are known so far."""

import contextlib
import tempfile
import threading
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.analyzers.vocabularies import vocabulary_table
from tft_sparse.errors import Error
from tft_sparse.rows import lineage, partitions, precision
from tft_sparse.transform import graphs, outputs
from tft_sparse.transform.analyzer_calls import UNSTEADY, AnalyzerCalls, Results
from tft_sparse.upstream import tft_analyzers, tft_graphs

PreprocessingFn = Callable[[dict[str, Any]], Mapping[str, Any]]

_one_at_a_time = threading.Lock()
"""TFT keeps a global while it traces."""


class Trace:
    def __init__(
        self,
        function: PreprocessingFn,
        specs: Mapping[str, tf.TypeSpec],
        results: Results,
        allow_rounding: Collection[str] = (),
        *,
        for_saving: bool = False,
    ) -> None:
        self.specs, self.results = dict(specs), results
        self.module = tf.Module()
        self._scratch = tempfile.TemporaryDirectory(prefix="tft_sparse-")

        @tf.function(input_signature=[self.specs], autograph=False)
        def transform_fn(inputs: dict[str, Any]) -> dict[str, Any]:
            _mark(inputs, trusted=not for_saving)
            calls = AnalyzerCalls(results, self._scratch.name)
            with (
                tft_graphs.replacing(self.module, self._scratch.name, calls.result_of),
                precision.float64_outputs_allowed(),
            ):
                self.outputs = outputs.writable(_called(function, inputs), allow_rounding)
            self.analyzers = list(calls.by_source.values())
            return self.outputs

        with _one_at_a_time, vocabulary_table.saving() if for_saving else contextlib.nullcontext():
            self.function = tft_graphs.trace(self.module, transform_fn)
        self.graph: tf.Graph = self.function.graph
        self.inputs = graphs.placeholders(self.function, self.specs)
        if for_saving and any(analyzer.is_pending for analyzer in self.analyzers):
            raise Error(UNSTEADY)
        _check_distinct_files(tft_analyzers.named_assets(self.graph))


def _mark(inputs: Mapping[str, Any], *, trusted: bool) -> None:
    for name, x in inputs.items():
        for place, part in enumerate(graphs.flat(x)):
            lineage.declare(part, f"part {place} of input {name}")
        # Readers give left-aligned tensors, so analysis need not build or run the check.
        if trusted and isinstance(x, tf.SparseTensor):
            partitions.trust(x)


def _called(function: PreprocessingFn, inputs: dict[str, Any]) -> Any:
    try:
        return function(_Inputs(inputs))
    except Error:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        suspects = [error.obj] if isinstance(error, AttributeError) else inputs.values()
        if any(isinstance(x, tf.SparseTensor) for x in suspects):
            error.add_note(
                "A column that may be NULL or hold a list is a SparseTensor, which most of "
                "TensorFlow's ops refuse. If that is the cause, use tfs.map_values(op, x), or "
                "tfs.add, tfs.divide and the like. tfs.fill_missing(x, value) makes an optional "
                "scalar dense."
            )
        raise


def _check_distinct_files(assets: list[tuple[str, str]]) -> None:
    """Stock vocabularies whose names sanitize alike would overwrite each other."""
    names: dict[str, str] = {}
    for name, filename in assets:
        if filename in names:
            raise Error(
                f"the vocabularies {names.get(filename, name)!r} and {name!r} would overwrite "
                "each other. Rename one."
            )
        names[filename] = name


class _Inputs(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        shown = ", ".join(sorted(self)[:30]) + (", ..." if len(self) > 30 else "")
        raise _MissingColumn(f"the input has no column {name!r}. It has: {shown}.")


class _MissingColumn(Error, KeyError):
    """Still a KeyError, for functions that catch one."""

    __str__ = Error.__str__

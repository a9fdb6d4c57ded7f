"""One trace of a preprocessing_fn, with the analyzer results that are known so far."""

import collections
import contextlib
import copy
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.analyzers.vocabularies import vocabulary_table
from tft_sparse.errors import Error
from tft_sparse.rows import lineage, marks, partitions, precision, rows
from tft_sparse.transform import graphs, outputs, representations
from tft_sparse.transform.analyzer_calls import UNSTEADY, Analyzer, AnalyzerCalls, Results
from tft_sparse.upstream import tft_analyzers, tft_graphs

PreprocessingFn = Callable[[dict[str, Any]], Mapping[str, Any]]

_one_at_a_time = threading.Lock()
"""TFT keeps a global while it traces."""

_TIME_UNITS = {"DATE": "d", "DATETIME": "us", "TIMESTAMP": "us"}


class Trace:
    def __init__(
        self,
        function: PreprocessingFn,
        columns: representations.Columns,
        results: Results,
        allow_rounding: Collection[str] = (),
        *,
        for_saving: bool = False,
    ) -> None:
        self.columns, self.results = columns, results
        self.specs = representations.specs(columns)
        lists = {n for n, x in representations.inputs(columns).items() if x.tensor.kind == "list"}
        time_units = {
            name: _TIME_UNITS.get(input.column.type)
            for name, input in representations.inputs(columns).items()
        }
        self.module = tf.Module()
        self._scratch = tempfile.TemporaryDirectory(prefix="tft_sparse-")

        @tf.function(input_signature=[self.specs], autograph=False)
        def transform_fn(inputs: dict[str, Any]) -> dict[str, Any]:
            _mark(inputs, trusted=() if for_saving else lists)
            for name, unit in time_units.items():
                marks.of(rows.values_of(inputs[name])).time_unit = unit
            calls = AnalyzerCalls(results, self._scratch.name)
            with (
                tft_graphs.replacing(self.module, self._scratch.name, calls.result_of),
                precision.float64_outputs_allowed(),
            ):
                given = _Inputs({name: _annotatable(x) for name, x in inputs.items()})
                self.outputs = outputs.writable(_called(function, given), allow_rounding)
            self.names_a_column = given.is_asked_by_name
            self.analyzers = list(calls.by_source.values())
            return self.outputs

        with _one_at_a_time, vocabulary_table.saving() if for_saving else contextlib.nullcontext():
            self.function = tft_graphs.trace(self.module, transform_fn)
        self.graph: tf.Graph = self.function.graph
        self.inputs = graphs.placeholders(self.function, self.specs)
        _refuse_python_ops(self.graph)
        if for_saving and any(analyzer.is_pending for analyzer in self.analyzers):
            raise Error(UNSTEADY)
        _check_distinct_files(self.analyzers, tft_analyzers.named_assets(self.graph))


def _mark(inputs: Mapping[str, Any], *, trusted: Collection[str]) -> None:
    for name, x in inputs.items():
        for place, part in enumerate(graphs.flat(x)):
            lineage.declare(part, f"part {place} of input {name}")
        # Readers give left-aligned tensors, so analysis need not build or run the check.
        if name in trusted:
            partitions.trust(x)


def _annotatable(x: Any) -> Any:
    """TFT annotates a SparseTensor in place, which tf.function forbids for its arguments."""
    return copy.copy(x) if isinstance(x, tf.SparseTensor) else x


def _called(function: PreprocessingFn, inputs: dict[str, Any]) -> Any:
    try:
        return function(inputs)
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


def _refuse_python_ops(graph: tf.Graph) -> None:
    for op in graph.get_operations():
        if op.type in ("EagerPyFunc", "PyFunc", "PyFuncStateless"):
            raise Error(
                f"preprocessing_fn calls Python on the data, in the op {op.name}, which a saved "
                "transform cannot hold. Write that step with TensorFlow's ops."
            )


def _check_distinct_files(analyzers: list[Analyzer], assets: list[tuple[str, str]]) -> None:
    """Stock vocabularies whose names sanitize alike would overwrite each other."""
    writers = collections.Counter(name for analyzer in analyzers for name in analyzer.filenames)
    by_name = dict(assets)
    for name, filename in assets:
        if writers[filename] > 1 or by_name[name] != filename:
            names = [repr(other) for other, file in assets if file == filename or other == name]
            raise Error(
                f"the vocabularies {' and '.join(names)} would overwrite each other. Rename one."
            )


class _Inputs(dict[str, Any]):
    """Keeps the constructor of a dict, which `tf.nest` and Keras call to make copies."""

    is_asked_by_name = False
    """Whether the function knew a name without reading it from here."""
    _is_listed = False

    def __iter__(self) -> Iterator[str]:
        self._is_listed = True
        return super().__iter__()

    def keys(self) -> Any:
        self._is_listed = True
        return super().keys()

    def __getitem__(self, name: str) -> Any:
        self.is_asked_by_name |= not self._is_listed
        return super().__getitem__(name)

    def __missing__(self, name: str) -> Any:
        shown = ", ".join(sorted(self)[:30]) + (", ..." if len(self) > 30 else "")
        raise _MissingColumn(f"the input has no column {name!r}. It has: {shown}.")


class _MissingColumn(Error, KeyError):
    """Still a KeyError, for functions that catch one."""

    __str__ = Error.__str__

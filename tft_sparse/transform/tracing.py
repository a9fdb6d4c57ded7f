"""One trace of a preprocessing_fn, with the analyzer results that are known so far."""

import tempfile
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tft_sparse.analyzers.vocabularies import vocabulary_table
from tft_sparse.errors import Error
from tft_sparse.rows import ids, partitions, rows
from tft_sparse.storage import files
from tft_sparse.transform import graphs
from tft_sparse.upstream import tft_analyzers, tft_graphs

PreprocessingFn = Callable[[dict[str, Any]], Mapping[str, Any]]

_one_at_a_time = threading.Lock()
"""TFT keeps a global while it traces."""


class AnalyzerResult(NamedTuple):
    """The value that replaces an analyzer's stand-in tensor."""

    value: Any
    dtype: str
    is_file: bool
    sources: frozenset[str]
    """The input features that the analyzer read."""


class Trace:
    def __init__(
        self,
        function: PreprocessingFn,
        specs: Mapping[str, tf.TypeSpec],
        results: Mapping[str, AnalyzerResult],
        *,
        for_saving: bool = False,
    ) -> None:
        self.specs = dict(specs)
        self.module = tf.Module()
        self.input_values: dict[str, tf.Tensor] = {}
        self.outputs: dict[str, Any] = {}
        self._scratch = tempfile.TemporaryDirectory(prefix="tft_sparse-")
        values = {name: self._constant(result) for name, result in results.items()}

        @tf.function(input_signature=[self.specs], autograph=False)
        def transform_fn(inputs: dict[str, Any]) -> dict[str, Any]:
            self.input_values = {name: rows.values_of(x) for name, x in inputs.items()}
            if not for_saving:
                _trust(inputs)
            with tft_analyzers.GraphContext(self.module, self._scratch.name, values):
                self.outputs = _writable(_called(function, _Inputs(inputs)))
            return self.outputs

        with _one_at_a_time:
            if for_saving:
                with vocabulary_table.saving():
                    self._concrete = tft_graphs.trace_into(self.module, transform_fn)
            else:
                self._concrete = tft_graphs.trace(transform_fn)
        self.graph: tf.Graph = self._concrete.graph
        self.inputs = graphs.placeholders(self._concrete, self.specs)
        self.analyzers = tft_graphs.analyzers_of(self.graph)
        self.sources = graphs.Dependencies(self.inputs, follow_control=False)
        self._check_same_analyzers(results, complete=for_saving)
        _check_distinct_files(tft_analyzers.named_assets(self.graph))

    def _constant(self, result: AnalyzerResult) -> tf.Tensor:
        value = tf.constant(result.value, result.dtype)
        if not result.is_file or files.is_local(path := value.numpy().decode()):
            return value
        copy = files.join(tempfile.mkdtemp(dir=self._scratch.name), path.rsplit("/", 1)[-1])
        files.copy(path, copy)
        return tf.constant(copy)

    def _check_same_analyzers(
        self, results: Mapping[str, AnalyzerResult], *, complete: bool
    ) -> None:
        """Results are matched to analyzers by order, so another order would swap them silently."""
        sources = {}
        for analyzer in self.analyzers:
            names = (tensor.name for tensor in analyzer.results)
            sources.update(dict.fromkeys(names, self.sources.of(analyzer.inputs)))
        if (complete and len(sources) != len(results)) or not all(
            name in sources and result.sources <= sources[name] for name, result in results.items()
        ):
            raise Error(
                "preprocessing_fn calls its analyzers in another order each time it is traced. "
                "Loop over sorted(names) rather than over a set."
            )


def _called(function: PreprocessingFn, inputs: dict[str, Any]) -> Any:
    try:
        return function(inputs)
    except (TypeError, ValueError, AttributeError) as error:
        if "SparseTensor" in str(error) and not isinstance(error, Error):
            error.add_note(
                "A column that may be NULL or hold a list is a SparseTensor, which most of "
                "TensorFlow's ops refuse. Use tfs.map_values(op, x), or tfs.add, tfs.divide and "
                "the like. tfs.fill_missing(x, value) makes an optional scalar dense."
            )
        raise


def _check_distinct_files(assets: list[tuple[str, str]]) -> None:
    """Stock vocabularies whose names sanitize alike would overwrite each other."""
    names: dict[str, str] = {}
    for name, filename in assets:
        if filename in names or name in names.values():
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


def _trust(inputs: Mapping[str, Any]) -> None:
    """Readers give left-aligned tensors, so analysis need not build or run the check."""
    for x in inputs.values():
        if isinstance(x, tf.SparseTensor):
            partitions.trust(x)


def _writable(outputs: Any) -> dict[str, Any]:
    if not isinstance(outputs, Mapping) or not outputs:
        raise Error(
            f"preprocessing_fn returned {str(outputs)[:80]}, but must return a dict with at "
            "least one feature."
        )
    return {name: _writable_feature(name, y) for name, y in outputs.items()}


def _writable_feature(name: str, y: Any) -> Any:
    """Mends, without loss, what stock TFT rejects or crashes on."""
    if not isinstance(name, str) or not isinstance(y, rows.AnyTensor) or not y.shape.rank:
        raise Error(
            f"output {name!r} must have a string for its name and be a tensor with one row per "
            f"input row, but is {str(y)[:80]}."
        )
    if y.dtype not in (tf.string, tf.float32, tf.int64):
        if not (y.dtype.is_integer or y.dtype.is_bool) or y.dtype == tf.uint64:
            raise Error(
                f"output {name!r} is {y.dtype.name}, which a tf.Example cannot hold. Cast it to "
                "tf.float32 or tf.int64; for integers divided by integers, use tfs.divide."
            )
        y = tf.cast(y, tf.int64)
    if isinstance(y, tf.RaggedTensor):
        splits = [tf.cast(splits, tf.int64) for splits in y.nested_row_splits]
        y = tf.RaggedTensor.from_nested_row_splits(y.flat_values, splits, validate=False)
    values = rows.values_of(y)
    if id_range := ids.id_range_of(values):
        ids.set_id_range(values, id_range)
    return y

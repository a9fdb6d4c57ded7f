"""The analyzers that one trace calls, each known by what it computes.

A function is traced several times, in several processes, and may call its analyzers in another
order each time. So a result is stored under a hash of its analyzer's parameters and of the ops
that feed it, and goes only to an analyzer with that hash.
"""

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tft_sparse.analyzers.vocabularies.beam_steps import WriteFiles
from tft_sparse.errors import Error
from tft_sparse.rows import lineage
from tft_sparse.storage import files
from tft_sparse.transform.fingerprints import Fingerprints
from tft_sparse.upstream import tft_graphs

Results: TypeAlias = dict[str, Any]
"""What analyzers have found, by key: arrays, and the paths of files."""

UNSTEADY = (
    "preprocessing_fn computes something else each time it is traced, so its analyzers' results "
    "do not fit it. It must not depend on the time, on Python's random numbers or on earlier "
    "calls. If it loops over a set, loop over sorted(...) instead."
)


@dataclasses.dataclass(eq=False)
class Analyzer:
    """One analyzer of a trace, stock or ours. Its lists hold an item for each of its results."""

    source: tft_graphs.Step
    sinks: list[tft_graphs.Sink] = dataclasses.field(default_factory=list)
    keys: list[str] = dataclasses.field(default_factory=list)
    """They are final once every result that the analyzer's inputs depend on is known."""
    recipe: list[bytes] = dataclasses.field(default_factory=list)
    """Hashes of its parameters alone, which are final from the first trace on."""
    is_pending: bool = False

    @functools.cached_property
    def inputs(self) -> list[tf.Tensor]:
        return tft_graphs.inputs_of(self.source)

    @property
    def stand_ins(self) -> list[tf.Tensor]:
        return [sink.tensor for sink in self.sinks]

    @property
    def combiner(self) -> Any:
        """Set if the analyzer is one plain combiner."""
        last, *others = {sink.future.parent_operation for sink in self.sinks}
        return None if others else tft_graphs.combiner_of(last)

    @property
    def last_step(self) -> Any:
        """Set if the analyzer is made of custom PTransforms."""
        return tft_graphs.ptransform_of(self.sinks[0].future.parent_operation)

    @property
    def counts_tokens(self) -> bool:
        """Whether it is one of ours that writes vocabularies or other counts by token."""
        return isinstance(self.last_step, WriteFiles)

    @property
    def filenames(self) -> list[str]:
        """Of the vocabularies that it writes."""
        if self.counts_tokens:
            return [spec.filename for spec in self.last_step.specs]
        steps = (sink.future.parent_operation for sink in self.sinks)
        return list(filter(None, map(tft_graphs.filename_of, steps)))


class AnalyzerCalls:
    """Notes each analyzer as the function calls it, and hands it the results that are known."""

    def __init__(self, results: Mapping[str, Any], scratch: str) -> None:
        """Made inside the trace. `scratch` is a local folder that outlives it."""
        self.by_source: dict[tft_graphs.Step, Analyzer] = {}
        self._results, self._scratch = results, scratch
        self._graph = tf.compat.v1.get_default_graph()
        self._hash = Fingerprints(scratch).of
        self._recipes: dict[tft_graphs.Step, bytes] = {}
        self._inputs: dict[tft_graphs.Step, bytes] = {}

    def result_of(self, sink: tft_graphs.Sink) -> tf.Tensor | None:
        if sink.tensor.graph is not self._graph:
            raise Error(
                "an analyzer was called inside tf.cond, a loop or a tf.function, where it cannot "
                "see the whole data set. Call it before, and pass its result in."
            )
        step, place = sink.future.parent_operation, sink.future.value_index
        source = tft_graphs.source_of(step)
        analyzer = self.by_source.setdefault(source, Analyzer(source))
        if source not in self._inputs:
            self._inputs[source] = self._hash(analyzer.inputs)
        if step not in self._recipes:
            self._recipes[step] = self._hash(tft_graphs.parameters(step))
        key = self._hash([self._recipes[step], self._inputs[source], place]).hex()
        analyzer.sinks.append(sink)
        analyzer.keys.append(key)
        analyzer.recipe.append(self._recipes[step])
        if key not in self._results:
            analyzer.is_pending = True
            lineage.declare(sink.tensor, f"result {key}")
            return None
        value = self._results[key]
        if sink.is_asset_filepath:
            value = self._on_disk(os.fsdecode(np.asarray(value).item()), key, step)
        with tf.init_scope():
            return tf.constant(value, sink.tensor.dtype)

    def _on_disk(self, path: str, key: str, step: tft_graphs.Step) -> str:
        """The file under the name that this trace expects: TFT numbers unnamed ones by order."""
        stored = path.rsplit("/", 1)[-1]
        expected = tft_graphs.filename_of(step) or stored
        if files.is_local(path) and expected == stored:
            return path
        copy = files.join(self._scratch, key, expected)
        files.copy(path, copy)
        return copy

"""The passes that run a preprocessing_fn's analyzers and save the transform.

They do the work of `tft_beam.AnalyzeDataset` with fewer traces and no SavedModel per phase. Each
pass reads the input anew, with only the columns it needs, and like analyzers share their steps.
"""

import contextlib
import dataclasses
import functools
import pickle
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import cloudpickle
from apache_beam.utils.shared import Shared

from tft_sparse.analyzers.vocabularies import counting
from tft_sparse.analyzers.vocabularies.kept_ids import KeptIds
from tft_sparse.engines.passes import FOR_BEAM, Earlier, Once, Pass
from tft_sparse.errors import Error
from tft_sparse.job.options import FitOptions
from tft_sparse.job.source import Part, Source
from tft_sparse.output.manifest import Manifest
from tft_sparse.storage import files
from tft_sparse.tables.table import Table
from tft_sparse.transform import graphs, representations, saving, user_function
from tft_sparse.transform.analyzer_calls import UNSTEADY, Analyzer, Results
from tft_sparse.transform.folders import Fitted
from tft_sparse.transform.phases import Feeder, phases
from tft_sparse.transform.tracing import PreprocessingFn, Trace
from tft_sparse.transform.transformer import Transformer
from tft_sparse.upstream import tft_graphs

# The keys of a phase's values. Those from 0 are partitions of token counts.
_SUMMARIES = -2
_RESULT_KEYS = -3


class Fit:
    """Traces a function on a table's features, to plan its passes."""

    def __init__(
        self, table: Table, function: PreprocessingFn, staging: str, options: FitOptions
    ) -> None:
        packed = user_function.pack(function)
        kept_ids = None if options.keep_ids is None else KeptIds.of(str(options.keep_ids))
        self._tracer = _Tracer(packed, table.columns, options.allow_rounding or (), kept_ids)
        # Not a packed copy, whose tracebacks would lack the user's file names.
        self._is_final = function is dict
        """Whether the first trace can be saved, as is known only where there is no function."""
        self._trace = self._tracer.trace(function, {}, for_saving=self._is_final)
        self._staging = staging
        self.names_a_column = self._trace.names_a_column
        fed = [tensor for analyzer in self._trace.analyzers for tensor in analyzer.inputs]
        used = graphs.inputs_of([*self._trace.graph.outputs, *fed], self._trace.inputs)
        sources = representations.sources(table.columns)
        self.columns = list(dict.fromkeys(column for name in used for column in sources[name]))
        """All that any analyzer or output reads."""

    def passes(self, source: Source) -> list[Pass]:
        """One for each phase of analyzers, and then one whose result is a `Fitted`."""
        if self._is_final:
            fitted = saving.save(self._trace, files.join(self._staging, "transform"))
            return [Once("Save", lambda _: fitted)]
        analysis = [
            _Phase(number, source, self._tracer, self._trace, analyzers, self._staging)
            for number, analyzers in enumerate(phases(self._trace))
        ]
        return [*analysis, Once("Save", functools.partial(_save, self._tracer, self._staging))]


class Reuse:
    """In place of a `Fit`, copies the transform of an earlier output."""

    def __init__(self, output: str, earlier: Manifest, staging: str) -> None:
        fitted = saving.copy_earlier(output, earlier, files.join(staging, "transform"))
        self._transformer = Transformer(fitted)
        self.columns = self._transformer.columns

    def passes(self, source: Source) -> list[Pass]:
        fitted = self._transformer.fitted
        return [Once("Reuse", lambda _: fitted)]


@dataclasses.dataclass(frozen=True)
class _Tracer:
    """Traces the function on a worker."""

    packed_function: bytes
    columns: representations.Columns
    allow_rounding: Collection[str]
    kept_ids: KeptIds | None

    def __call__(self, results: Iterable[Results], *, for_saving: bool = False) -> Trace:
        known = {key: result for some in results for key, result in some.items()}
        return self.trace(pickle.loads(self.packed_function), known, for_saving=for_saving)

    def trace(
        self, function: PreprocessingFn, known: Results, *, for_saving: bool = False
    ) -> Trace:
        with self.kept_ids.applied() if self.kept_ids else contextlib.nullcontext():
            return Trace(function, self.columns, known, self.allow_rounding, for_saving=for_saving)


def _save(tracer: _Tracer, staging: str, results: Earlier) -> Fitted:
    folder = files.join(staging, f"transform-{uuid.uuid4().hex}")
    return saving.save(tracer(results, for_saving=True), folder)


class _Phase(Pass):
    """One pass over the first split, whose result is some analyzers' `Results`.

    Combiners come from the worker's own trace. Token counts and stock Beam steps must be laid out
    before the run, from the launcher's trace, and `Feeder.planned` finds the worker's for each.
    """

    def __init__(
        self,
        number: int,
        source: Source,
        tracer: _Tracer,
        trace: Trace,
        analyzers: Sequence[Analyzer],
        staging: str,
    ) -> None:
        self.name = f"analyzing ({number})" if number else "analyzing"
        self._source, self._tracer, self._staging = source, tracer, staging
        vocabularies = [a for a in analyzers if a.counts_tokens]
        stock = [a for a in analyzers if not a.counts_tokens and a.combiner is None]
        self._recipes = [analyzer.recipe for analyzer in vocabularies + stock]
        self._vocabulary_count = len(vocabularies)
        self._specs = [spec for analyzer in vocabularies for spec in analyzer.last_step.specs]
        self._shared = Shared()
        # Workers in this process can use the launcher's first trace for as long as it is held.
        held = None if number else self._shared.acquire(lambda: Feeder(trace, self._recipes))
        self._on_launcher = held, stock

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_on_launcher": None}

    def _feeder(self, earlier: Earlier) -> Feeder:
        return self._shared.acquire(lambda: Feeder(self._tracer(earlier), self._recipes))

    def plan(self, earlier: Earlier) -> Iterable[Part]:
        return self._source.parts(self._feeder(earlier).columns, first_split_only=True)

    def map(self, part: Part, earlier: Earlier) -> Iterator[tuple[int, Any]]:
        feeder, count = self._feeder(earlier), self._vocabulary_count
        yield _RESULT_KEYS, {feeder.keys}
        counter = counting.TokenCounter(self._specs)
        combiners = [analyzer.combiner for analyzer in feeder.combining]
        sums = [combiner.create_accumulator() for combiner in combiners]
        for batch in self._batches(part):
            for combined, planned in feeder(batch):
                yield from counter.add([array for inputs in planned[:count] for array in inputs])
                sums = [
                    c.add_input(s, x) for c, s, x in zip(combiners, sums, combined, strict=True)
                ]
                if planned[count:]:
                    yield FOR_BEAM, planned[count:]
        yield from counter.flush()
        if combiners:
            sums = [combiner.compact(each) for combiner, each in zip(combiners, sums, strict=True)]
            # Only cloudpickle can carry a class that the user's own file defines.
            yield _SUMMARIES, cloudpickle.dumps((feeder.keys, combiners, sums))

    def _batches(self, part: Part) -> Iterator[Any]:
        for rows in self._source.chunks(part, self.name):
            split, batch = next(self._source.by_split(rows.batch), (None, None))
            if split == self._source.splits.names[0]:
                yield batch

    def merge(self, key: int, values: Iterable[Any]) -> Any:
        if key == _RESULT_KEYS:
            return set().union(*values)
        if key == _SUMMARIES:
            return cloudpickle.dumps(functools.reduce(_merged_sums, map(pickle.loads, values)))
        return counting.merge_partition(values, self._specs)

    def finish(self, merged: Iterable[tuple[int, Any]], earlier: Earlier) -> Results:
        feeder, stock, others = self._feeder(earlier), {}, {}

        def partitions() -> Iterator[Any]:
            """One at a time, so that each can be pruned before the next is read."""
            for key, value in merged:
                if key >= 0:
                    yield value
                elif key == FOR_BEAM:
                    stock.update(value)
                else:
                    others[key] = value

        folder = files.join(self._staging, "vocabularies")
        paths = counting.write_files(partitions(), self._specs, folder)
        if others.get(_RESULT_KEYS, {feeder.keys}) != {feeder.keys}:
            raise Error(UNSTEADY)
        combiners = [analyzer.combiner for analyzer in feeder.combining]
        sums = [combiner.create_accumulator() for combiner in combiners]
        if _SUMMARIES in others:
            *_, sums = pickle.loads(others[_SUMMARIES])
        values = [v for c, s in zip(combiners, sums, strict=True) for v in c.extract_output(s)]
        values += paths
        values += [stock[place] for place in sorted(stock)]
        return dict(zip(feeder.keys, values, strict=True))

    def beam_steps(self) -> beam.PTransform | None:
        _, analyzers = self._on_launcher
        folder = files.join(self._staging, "analyzers")
        return "Stock" >> _stock_steps(analyzers, folder) if analyzers else None


def _merged_sums(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    keys, combiners, sums = first
    if second[0] != keys:
        raise Error(UNSTEADY)
    pairs = zip(combiners, sums, second[2], strict=True)
    return keys, combiners, [combiner.merge_accumulators([a, b]) for combiner, a, b in pairs]


@beam.ptransform_fn
def _stock_steps(feeds: Any, analyzers: Any, folder: str) -> Any:
    """Stock analyzers that are no plain combiners run as TFT's own steps."""
    inputs = {
        analyzer.source: feeds
        | f"Inputs{place}"
        >> beam.Map(lambda some, place: some[place], place).with_output_types(
            beam.typehints.Tuple[(Any,) * len(analyzer.inputs)]
        )
        for place, analyzer in enumerate(analyzers)
    }
    sinks = [sink for analyzer in analyzers for sink in analyzer.sinks]
    return [
        result | f"Result{place}" >> beam.Map(lambda value, at: (FOR_BEAM, {at: value}), place)
        for place, result in enumerate(tft_graphs.stock_results(inputs, sinks, folder))
    ] | beam.Flatten()

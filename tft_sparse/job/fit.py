"""Runs a preprocessing_fn's analyzers and saves the transform.

This does the work of `tft_beam.AnalyzeDataset` with fewer traces and no SavedModel per phase. Each
pass reads the input anew, with only the columns it needs, and like analyzers share their steps.
"""

import pickle
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.utils.shared import Shared

from tft_sparse.analyzers.vocabularies.vocabulary_counts import CountTokens, WriteVocabularies
from tft_sparse.job import progress
from tft_sparse.job.source import Part, Source, Spread
from tft_sparse.records.specs import type_spec
from tft_sparse.storage import files
from tft_sparse.transform import saving, user_function
from tft_sparse.transform.failures import explained
from tft_sparse.transform.phases import Feeder, counts_tokens, phases
from tft_sparse.transform.tracing import AnalyzerResult, PreprocessingFn, Trace
from tft_sparse.upstream import tft_analyzers, tft_graphs

Results = dict[str, AnalyzerResult]


class Fit(beam.PTransform):
    """The start of a pipeline in, one `saving.Fitted` out."""

    def __init__(self, source: Source, function: PreprocessingFn, staging: str) -> None:
        super().__init__()
        self._source = source
        self._staging = staging
        specs = {name: type_spec(f) for name, f in source.table.features.items()}
        self._trace = Trace(function, specs, {})
        self._tracer = _Tracer(user_function.pack(function), specs)

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        once = start | beam.Impulse()
        results: list[beam.pvalue.AsSingleton] = []
        for number, analyzers in enumerate(phases(self._trace)):
            phase = _Phase(
                self._source, self._tracer, self._trace, analyzers, results, self._staging
            )
            results = results + list(map(beam.pvalue.AsSingleton, once | f"Phase{number}" >> phase))
        save = beam.Map(_save, self._tracer, self._staging, self._source.run, *results)
        return once | "Save" >> save


class _Tracer:
    """Traces the function on a worker."""

    def __init__(self, packed_function: bytes, specs: Mapping[str, Any]) -> None:
        self._packed_function = packed_function
        self._specs = specs

    def __call__(self, results: Iterable[Results], *, for_saving: bool = False) -> Trace:
        known = {name: result for some in results for name, result in some.items()}
        function = pickle.loads(self._packed_function)
        return Trace(function, self._specs, known, for_saving=for_saving)


def _save(_: bytes, tracer: _Tracer, staging: str, run: str, *results: Any) -> saving.Fitted:
    with progress.working(run):
        folder = files.join(staging, f"transform-{uuid.uuid4().hex}")
        return saving.save(tracer(results, for_saving=True), folder)


class _Phase(beam.PTransform):
    """One pass over the first split. Gives collections that each hold one `Results`."""

    def __init__(
        self,
        source: Source,
        tracer: _Tracer,
        trace: Trace,
        analyzers: Sequence[tft_graphs.Analyzer],
        earlier: Sequence[beam.pvalue.AsSingleton],
        staging: str,
    ) -> None:
        super().__init__()
        self._source, self._tracer, self._trace = source, tracer, trace
        self._analyzers, self._earlier, self._staging = analyzers, earlier, staging

    def expand(self, once: beam.PCollection) -> Any:
        names = [analyzer.name for analyzer in self._analyzers]
        feeder = Feeder(self._trace, names, self._source.table.features)
        shared = Shared()
        if not self._earlier:
            # Workers in this process can use the launcher's trace for as long as it is held here.
            self._held = shared.acquire(lambda: feeder)
        feeds = (
            once
            | "Plan" >> beam.FlatMap(_plan, self._source, feeder.columns, *self._earlier)
            | Spread()
            | "Feed" >> beam.ParDo(_Feed(self._source, self._tracer, names, shared), *self._earlier)
        )
        vocabularies = [a for a in self._analyzers if counts_tokens(a)]
        combiners = [a for a in self._analyzers if a.combiner is not None]
        others = [a for a in self._analyzers if a not in vocabularies and a not in combiners]
        results = []
        if vocabularies:
            results.append(self._count(feeds, vocabularies))
        if combiners:
            results.append(self._combine(feeds, combiners))
        if others:
            results += self._run_stock_steps(feeds, others)
        return results

    def _count(
        self, feeds: beam.PCollection, analyzers: Sequence[tft_graphs.Analyzer]
    ) -> beam.PCollection:
        specs = [spec for analyzer in analyzers for spec in analyzer.last_step.specs]
        write = WriteVocabularies(specs)
        write.base_temp_dir = files.join(self._staging, "vocabularies")
        tokens = feeds | "Tokens" >> beam.Map(_joined, [a.name for a in analyzers])
        paths = write.paths(tokens | CountTokens(specs))
        return paths | "Vocabularies" >> beam.Map(_results, self._slots(analyzers))

    def _combine(
        self, feeds: beam.PCollection, analyzers: Sequence[tft_graphs.Analyzer]
    ) -> beam.PCollection:
        names = [analyzer.name for analyzer in analyzers]
        packed = beam.combiners.TupleCombineFn(*(_Combine(a.combiner) for a in analyzers))
        return (
            feeds
            | "Numbers" >> beam.Map(lambda feeds: tuple(feeds[name] for name in names))
            | "Combine" >> beam.CombineGlobally(packed)
            | "Outputs" >> beam.Map(lambda outputs: [value for some in outputs for value in some])
            | "Summaries" >> beam.Map(_results, self._slots(analyzers))
        )

    def _run_stock_steps(
        self, feeds: beam.PCollection, analyzers: Sequence[tft_graphs.Analyzer]
    ) -> Iterator[beam.PCollection]:
        inputs = {
            analyzer: feeds
            | f"Inputs{place}"
            >> beam.Map(_joined, [analyzer.name]).with_output_types(
                beam.typehints.Tuple[(Any,) * len(analyzer.inputs)]
            )
            for place, analyzer in enumerate(analyzers)
        }
        outputs = tft_graphs.stock_results(inputs, files.join(self._staging, "analyzers"))
        for place, (value, slot) in enumerate(zip(outputs, self._slots(analyzers), strict=True)):
            yield value | f"Result{place}" >> beam.Map(lambda v, s: _results([v], [s]), slot)

    def _slots(self, analyzers: Sequence[tft_graphs.Analyzer]) -> list[tuple[str, AnalyzerResult]]:
        """The name of each result in order, and all of it but its value."""
        slots = []
        for analyzer in analyzers:
            sources = self._trace.sources.of(analyzer.inputs)
            for tensor, is_file in zip(analyzer.results, analyzer.are_files, strict=True):
                slots.append(
                    (tensor.name, AnalyzerResult(None, tensor.dtype.name, is_file, sources))
                )
        return slots


def _plan(_: bytes, source: Source, columns: Any, *earlier: Any) -> Iterator[tuple[int, Any]]:
    """Takes the earlier results only to wait for them, since a BigQuery session expires."""
    return source.parts(columns)


def _joined(feeds: Any, names: Any) -> Any:
    return tuple(array for name in names for array in feeds[name])


def _results(values: Any, slots: Any) -> Any:
    pairs = zip(slots, values, strict=True)
    return {name: result._replace(value=value) for (name, result), value in pairs}


class _Feed(beam.DoFn):
    def __init__(self, source: Source, tracer: _Tracer, names: list[str], shared: Shared) -> None:
        self._source, self._tracer, self._names, self._shared = source, tracer, names, shared

    def process(self, part: Part, *earlier: Any) -> Iterator[Any]:
        source = self._source
        step = f"analyzing ({len(earlier)})" if earlier else "analyzing"
        with progress.working(source.run):
            self._feeder = self._shared.acquire(
                lambda: Feeder(self._tracer(earlier), self._names, source.table.features)
            )
            for chunk in source.chunks(part, step):
                split, batch = next(source.by_split(chunk.batch), (None, None))
                if split == source.splits.names[0]:
                    with explained(batch):
                        feeds = self._feeder(batch)
                    yield feeds


class _Combine(beam.CombineFn):
    def __init__(self, combiner: tft_analyzers.Combiner) -> None:
        self._combiner = combiner

    def create_accumulator(self) -> Any:
        return self._combiner.create_accumulator()

    def add_input(self, accumulator: Any, inputs: Any) -> Any:
        return self._combiner.add_input(accumulator, inputs)

    def merge_accumulators(self, accumulators: Any) -> Any:
        return self._combiner.merge_accumulators(accumulators)

    def compact(self, accumulator: Any) -> Any:
        return self._combiner.compact(accumulator)

    def extract_output(self, accumulator: Any) -> Any:
        return self._combiner.extract_output(accumulator)

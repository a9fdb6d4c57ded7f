"""The passes that run a preprocessing_fn's analyzers and save the transform.

They do the work of `tft_beam.AnalyzeDataset` with fewer traces and no SavedModel per phase. Each
pass reads the input anew, with only the columns it needs, and like analyzers share their steps.
"""

import functools
import pickle
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.utils.shared import Shared

from tft_sparse.analyzers.vocabularies import vocabulary_counts
from tft_sparse.engines.passes import FOR_BEAM, Earlier, Once, Pass
from tft_sparse.job.options import FitOptions
from tft_sparse.job.source import Part, Source
from tft_sparse.output.manifest import Manifest
from tft_sparse.records.specs import type_spec
from tft_sparse.storage import files
from tft_sparse.transform import saving, user_function
from tft_sparse.transform.failures import explained
from tft_sparse.transform.phases import Feeder, counts_tokens, phases
from tft_sparse.transform.tracing import AnalyzerResult, PreprocessingFn, Trace
from tft_sparse.upstream import tft_graphs

Results = dict[str, AnalyzerResult]
Slots = list[tuple[str, AnalyzerResult]]
"""The name of each result in order, and all of it but its value."""

_SUMMARIES = -2
"""The key of the combiners' accumulators. Keys from 0 are partitions of token counts."""


def passes(source: Source, function: PreprocessingFn, staging: str, options: FitOptions) -> list[Pass]:
    """One pass for each phase of analyzers, and then one whose result is a `saving.Fitted`."""
    specs = {name: type_spec(feature) for name, feature in source.table.features.items()}
    trace = Trace(function, specs, {})
    tracer = _Tracer(user_function.pack(function), specs)
    analysis = [
        _Phase(number, source, tracer, trace, analyzers, staging)
        for number, analyzers in enumerate(phases(trace))
    ]
    return [*analysis, Once("Save", functools.partial(_save, tracer, staging))]


def reuse(output: str, earlier: Manifest, staging: str) -> Pass:
    """The pass whose result is a copy of an earlier output's transform."""
    fitted = saving.copy_earlier(output, earlier, files.join(staging, "transform"))
    return Once("Reuse", lambda _: fitted)


class _Tracer:
    """Traces the function on a worker."""

    def __init__(self, packed_function: bytes, specs: Mapping[str, Any]) -> None:
        self._packed_function = packed_function
        self._specs = specs

    def __call__(self, results: Iterable[Results], *, for_saving: bool = False) -> Trace:
        known = {name: result for some in results for name, result in some.items()}
        function = pickle.loads(self._packed_function)
        return Trace(function, self._specs, known, for_saving=for_saving)


def _save(tracer: _Tracer, staging: str, results: Earlier) -> saving.Fitted:
    folder = files.join(staging, f"transform-{uuid.uuid4().hex}")
    return saving.save(tracer(results, for_saving=True), folder)


class _Phase(Pass):
    """One pass over the first split, whose result is some analyzers' `Results`."""

    def __init__(
        self,
        number: int,
        source: Source,
        tracer: _Tracer,
        trace: Trace,
        analyzers: Sequence[tft_graphs.Analyzer],
        staging: str,
    ) -> None:
        self.name = f"analyzing ({number})" if number else "analyzing"
        self._source, self._tracer, self._staging = source, tracer, staging
        self._names = [analyzer.name for analyzer in analyzers]
        feeder = Feeder(trace, self._names, source.table.features)
        self._columns = feeder.columns
        self._shared = Shared()

        vocabularies = [a for a in analyzers if counts_tokens(a)]
        self._counted = [a.name for a in vocabularies]
        self._specs = [spec for a in vocabularies for spec in a.last_step.specs]
        self._vocabulary_slots = _slots(trace, vocabularies)
        combiners = [a for a in analyzers if a.combiner is not None]
        self._combiners: dict[str, Any] = {a.name: a.combiner for a in combiners}
        self._summary_slots = _slots(trace, combiners)
        stock = [a for a in analyzers if not counts_tokens(a) and a.combiner is None]
        self._stock = [a.name for a in stock]
        # Workers in this process can use the launcher's first trace for as long as it is held.
        held = None if number else self._shared.acquire(lambda: feeder)
        self._on_launcher = held, stock, _slots(trace, stock)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_on_launcher": None}

    def plan(self, earlier: Earlier) -> Iterable[Part]:
        return self._source.parts(self._columns)

    def map(self, part: Part, earlier: Earlier) -> Iterator[tuple[int, Any]]:
        source = self._source
        feeder = self._shared.acquire(
            lambda: Feeder(self._tracer(earlier), self._names, source.table.features)
        )
        counter = vocabulary_counts.TokenCounter([spec.weighted for spec in self._specs])
        sums = {name: each.create_accumulator() for name, each in self._combiners.items()}
        for rows in source.chunks(part, self.name):
            split, batch = next(source.by_split(rows.batch), (None, None))
            if split != source.splits.names[0]:
                continue
            with explained(batch):
                feeds = feeder(batch)
            yield from counter.add([array for name in self._counted for array in feeds[name]])
            for name, combiner in self._combiners.items():
                sums[name] = combiner.add_input(sums[name], feeds[name])
            if self._stock:
                yield FOR_BEAM, {name: feeds[name] for name in self._stock}
        yield from counter.flush()
        if sums:
            yield _SUMMARIES, {n: each.compact(sums[n]) for n, each in self._combiners.items()}

    def merge(self, key: int, values: Iterable[Any]) -> Any:
        if key != _SUMMARIES:
            return vocabulary_counts.merge_partition(values, self._specs)
        return functools.reduce(self._merged_sums, values)

    def _merged_sums(self, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        combiners = self._combiners.items()
        return {n: each.merge_accumulators([first[n], second[n]]) for n, each in combiners}

    def finish(self, merged: Iterable[tuple[int, Any]], earlier: Earlier) -> Results:
        results: Results = {}
        counts = []
        sums = {name: each.create_accumulator() for name, each in self._combiners.items()}
        for key, value in merged:
            if key == FOR_BEAM:
                results.update(value)
            elif key == _SUMMARIES:
                sums = value
            else:
                counts.append(value)
        outputs = [v for n, each in self._combiners.items() for v in each.extract_output(sums[n])]
        folder = files.join(self._staging, "vocabularies")
        paths = vocabulary_counts.write_vocabularies(counts, self._specs, folder)
        return results | _filled(self._summary_slots, outputs) | _filled(self._vocabulary_slots, paths)

    def beam_steps(self) -> beam.PTransform | None:
        _, analyzers, slots = self._on_launcher
        folder = files.join(self._staging, "analyzers")
        return "Stock" >> _stock_steps(analyzers, slots, folder) if analyzers else None


@beam.ptransform_fn
def _stock_steps(feeds: Any, analyzers: Any, slots: Any, folder: str) -> Any:
    """Stock analyzers that are no plain combiners run as TFT's own steps."""
    inputs = {
        analyzer: feeds
        | f"Inputs{place}"
        >> beam.Map(lambda some, name: some[name], analyzer.name).with_output_types(
            beam.typehints.Tuple[(Any,) * len(analyzer.inputs)]
        )
        for place, analyzer in enumerate(analyzers)
    }
    outputs = zip(tft_graphs.stock_results(inputs, folder), slots, strict=True)
    return [
        value | f"Result{place}" >> beam.Map(lambda v, s: (FOR_BEAM, _filled([s], [v])), slot)
        for place, (value, slot) in enumerate(outputs)
    ] | beam.Flatten()


def _slots(trace: Trace, analyzers: Sequence[tft_graphs.Analyzer]) -> Slots:
    return [
        (tensor.name, AnalyzerResult(None, tensor.dtype.name, is_file, trace.sources.of(a.inputs)))
        for a in analyzers
        for tensor, is_file in zip(a.results, a.are_files, strict=True)
    ]


def _filled(slots: Slots, values: Iterable[Any]) -> Results:
    pairs = zip(slots, values, strict=True)
    return {name: result._replace(value=value) for (name, result), value in pairs}

"""A pass as Beam steps."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam

from tft_sparse.engines.passes import FOR_BEAM, Once, Pass
from tft_sparse.engines.progress import Watched


def results(pipeline: beam.Pipeline, passes: Sequence[Pass], scratch: str) -> beam.PCollection:
    """Adds the passes to the pipeline. Gives the last one's result, as the only element."""
    once = pipeline | beam.Impulse()
    earlier: list[beam.pvalue.AsSingleton] = []
    for each in passes:
        result = once | each.name >> _RunPass(each, scratch, tuple(earlier))
        earlier.append(beam.pvalue.AsSingleton(result))
    return result


class Spread(beam.PTransform):
    """`(key, element)` pairs in, one element per key out, dealt among the workers.

    Whatever a retried or duplicated bundle gave twice comes out once.
    """

    def expand(self, pairs: beam.PCollection) -> beam.PCollection:
        return pairs | beam.GroupByKey() | beam.MapTuple(lambda _, same: next(iter(same)))


class _RunPass(beam.PTransform):
    def __init__(self, each: Pass, scratch: str, earlier: Sequence[Any]) -> None:
        super().__init__()
        self._pass, self._scratch, self._earlier = each, scratch, earlier

    def expand(self, once: beam.PCollection) -> beam.PCollection:
        each, earlier = Watched(self._pass, self._scratch), self._earlier
        if isinstance(self._pass, Once):
            return once | "Finish" >> beam.Map(_finish, each, (), *earlier)
        pairs = (
            once
            | "Plan" >> beam.FlatMap(_plan, each, *earlier).with_output_types(tuple[int, Any])
            | Spread()
            | "Map" >> beam.FlatMap(_map, each, *earlier).with_output_types(tuple[int, Any])
        )
        if (steps := self._pass.beam_steps()) is not None:
            pairs, for_beam = pairs | beam.Partition(lambda pair, _: int(pair[0] == FOR_BEAM), 2)
        merged = pairs | beam.GroupByKey() | "Merge" >> beam.Map(_merge, each)
        if steps is not None:
            merged = (merged, for_beam | beam.Values() | steps) | beam.Flatten()
        return once | "Finish" >> beam.Map(_finish, each, beam.pvalue.AsIter(merged), *earlier)


def _plan(_: bytes, each: Any, *earlier: Any) -> Iterator[tuple[int, Any]]:
    return enumerate(each.plan(earlier))


def _map(part: Any, each: Any, *earlier: Any) -> Iterable[tuple[int, Any]]:
    return each.map(part, earlier)


def _merge(group: Any, each: Any) -> Any:
    key, values = group
    return key, each.merge(key, values)


def _finish(_: bytes, each: Any, merged: Any, *earlier: Any) -> Any:
    return each.finish(merged, earlier)

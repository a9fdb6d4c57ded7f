"""The passes in a plain loop: the simplest engine, and the quickest for a few rows."""

import collections
from collections.abc import Sequence
from typing import Any

from tft_sparse.engines.passes import Engine, Pass
from tft_sparse.engines.staged_steps import with_staged_beam_steps


class Loop(Engine):
    """Works in the calling thread, and holds a pass's whole output in memory."""

    workers = 1

    def run(self, passes: Sequence[Pass], scratch: str) -> Any:
        results: list[Any] = []
        for each in passes:
            each = with_staged_beam_steps(each, scratch)
            values = collections.defaultdict(list)
            for part in each.plan(results):
                for key, value in each.map(part, results):
                    values[key].append(value)
            merged = ((key, each.merge(key, values[key])) for key in values)
            results.append(each.finish(merged, results))
        return results[-1]

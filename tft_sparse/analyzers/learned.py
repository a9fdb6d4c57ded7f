"""Saves what a fit learned as plain data, in an output's `fit/` folder."""

import collections
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tft_sparse.analyzers.combining import Summarizer
from tft_sparse.analyzers.vocabularies import beam_steps, vocabulary_file, vocabulary_spec
from tft_sparse.output.layout import SUMMARIES
from tft_sparse.schema.json_values import as_json
from tft_sparse.storage import files

_MOST_NUMBERS = 2**16
"""A longer result is told by its shape alone. The saved transform has it whole."""


class Learned(NamedTuple):
    """One analyzer of a fit, stock or ours, with its results."""

    label: str
    """The name of its first result tensor."""
    step: Any
    """Its combiner, or its last PTransform."""
    columns: Iterable[str]
    values: Sequence[Any]


def save(folder: str, analyzers: Iterable[Learned]) -> None:
    summaries: dict[str, Any] = {}
    uses: collections.Counter[str] = collections.Counter()
    copies = []
    for label, step, columns, values in analyzers:
        if isinstance(step, beam_steps.WriteFiles):
            if isinstance(step.specs[0], vocabulary_spec.VocabularySpec):
                copies += [str(path) for path in values]
            continue
        results = [np.asarray(value) for value in values]
        if isinstance(step, Summarizer):
            function, summary = step.function, step.describe(results)
        elif all(result.dtype.kind in "biuf" for result in results):
            function, summary = label.split("/temporary_analyzer_output")[0], {"results": results}
        else:  # Text, or the path of a file that is among the transform's assets.
            continue
        uses[name := f"{function}({', '.join(sorted(columns))})"] += 1
        summaries[name if uses[name] == 1 else f"{name} #{uses[name]}"] = _plain(summary)

    def copy_counts(path: str) -> None:
        destination = files.join(folder, vocabulary_file.counts_path(path))
        files.copy(vocabulary_spec.staged_counts(path), destination)

    files.in_parallel(copy_counts, copies)
    if summaries:
        files.write(files.join(folder, SUMMARIES), json.dumps(summaries, indent=1).encode())


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    array = np.asarray(value)
    return {"shape": array.shape} if array.size > _MOST_NUMBERS else as_json(array.tolist())

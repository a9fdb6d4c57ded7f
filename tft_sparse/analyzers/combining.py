"""Analyzers as mergeable summaries, which TFT packs into one Beam combine and can cache."""

import abc
import json
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.upstream import tft_analyzers

Summary: TypeAlias = dict[str, np.ndarray]


def require_preprocessing_fn() -> None:
    """Refuses a call that TFT is not tracing; in a plain tf.function it would silently give 0."""
    if tf.executing_eagerly() or (tf.inside_function() and not tft_analyzers.is_tracing()):
        raise Error(
            "this analyzer needs the whole data set, so it works only inside a preprocessing_fn. "
            "To try one on a few rows, call tfs.testing.transform(preprocessing_fn, rows)."
        )


class Summarizer(tft_analyzers.Combiner, abc.ABC):
    """A combiner whose `merge` is exact, so that batching and merge order change nothing.

    Subclasses are dataclasses, because the repr goes into TFT's cache keys.
    """

    function: ClassVar[str]
    """The public function, which names the results in an output's summaries."""

    @abc.abstractmethod
    def empty(self) -> Summary:
        """The summary of no rows."""

    @abc.abstractmethod
    def summarize(self, batch: Sequence[np.ndarray]) -> Summary:
        """The summary of one batch of the tensors given to `analyze`."""

    @abc.abstractmethod
    def merge(self, joined: Summary) -> Summary:
        """One summary, from several whose vectors are joined end to end."""

    @abc.abstractmethod
    def finish(self, summary: Summary) -> list[np.ndarray]:
        """The results that `output_tensor_infos` describes."""

    @abc.abstractmethod
    def describe(self, results: list[np.ndarray]) -> dict[str, Any]:
        """What `finish` gave, under names that people can read."""

    def analyze(self, *tensors: tf.Tensor) -> tuple[tf.Tensor, ...]:
        require_preprocessing_fn()
        return tft_analyzers.combine(self, *tensors)

    def create_accumulator(self) -> list[Summary]:
        return []

    def add_input(self, accumulator: list[Summary], batch: Sequence[np.ndarray]) -> list[Summary]:
        return self.merge_accumulators([accumulator, [self.summarize(batch)]])

    def merge_accumulators(self, accumulators: Iterable[list[Summary]]) -> list[Summary]:
        stack: list[Summary] = []
        for accumulator in accumulators:
            for summary in accumulator:
                stack.append(summary)
                # Merging like sizes only keeps a small batch from paying for a large summary.
                while len(stack) > 1 and 2 * _size(stack[-1]) >= _size(stack[-2]):
                    stack[-2:] = self.compact(stack[-2:])
        return stack

    def compact(self, accumulator: list[Summary]) -> list[Summary]:
        if len(accumulator) < 2:
            return accumulator
        names = accumulator[0]
        joined = {name: np.concatenate([part[name] for part in accumulator]) for name in names}
        return [self.merge(joined)]

    def extract_output(self, accumulator: list[Summary]) -> list[np.ndarray]:
        return self.finish(self.compact(accumulator or [self.empty()])[0])

    @property
    def accumulator_coder(self) -> tft_analyzers.CacheCoder:
        return _SummaryCoder()


def output(dtype: tf.DType | str, *shape: int | None) -> tft_analyzers.TensorInfo:
    return tft_analyzers.TensorInfo(tf.as_dtype(dtype), shape, None)


def run_starts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys begins, for `ufunc.reduceat`."""
    is_start = np.ones(len(keys), bool)
    is_start[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(is_start)


def _size(summary: Summary) -> int:
    return max(map(len, summary.values()))


class _SummaryCoder(tft_analyzers.CacheCoder):
    """JSON keeps floats and integers of any size exactly, and reading it runs no code."""

    def encode_cache(self, accumulator: list[Summary]) -> bytes:
        parts = [
            {name: (vector.dtype.name, vector.tolist()) for name, vector in summary.items()}
            for summary in accumulator
        ]
        return json.dumps(parts).encode()

    def decode_cache(self, encoded: bytes) -> list[Summary]:
        return [
            {name: np.array(items, dtype) for name, (dtype, items) in part.items()}
            for part in json.loads(encoded)
        ]

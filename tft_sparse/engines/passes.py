"""What an engine is given to do: passes over the data, each made of four plain functions."""

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

Earlier = Sequence[Any]
"""The result of each earlier pass of the run, in order."""

FOR_BEAM = -1
"""The key of values that go through a pass's `beam_steps` instead of its `merge`."""


class Pass(abc.ABC):
    """One map-reduce over a table. It is pickled, as are its parts, values and results.

    An engine may run `map` or `merge` more than once for one input, and keeps one attempt's
    output. So each attempt writes files under new names, and returns those names.
    """

    name: str

    @abc.abstractmethod
    def plan(self, earlier: Earlier) -> Iterable[Any]:
        """The parts of the input that can be worked on separately."""

    @abc.abstractmethod
    def map(self, part: Any, earlier: Earlier) -> Iterable[tuple[int, Any]]:
        """One part's output, as `(key, value)` pairs. It may run in several threads at once."""

    @abc.abstractmethod
    def merge(self, key: int, values: Iterable[Any]) -> Any:
        """One value from all that share a key. They come in any order, and can be read once."""

    @abc.abstractmethod
    def finish(self, merged: Iterable[tuple[int, Any]], earlier: Earlier) -> Any:
        """The pass's result, from each key and its merged value, in any order."""

    def beam_steps(self) -> Any:
        """A PTransform for work that exists only as Beam steps, as stock analyzers do; or None.

        It takes the values under `FOR_BEAM`, and gives further `(key, merged)` pairs for `finish`.
        """
        return None


class Once(Pass):
    """A pass that reads nothing: one call of a function on the earlier results."""

    def __init__(self, name: str, function: Callable[[Earlier], Any]) -> None:
        self.name, self.function = name, function

    def plan(self, earlier: Earlier) -> Iterable[Any]:
        return ()

    def map(self, part: Any, earlier: Earlier) -> Iterable[tuple[int, Any]]:
        return ()

    def merge(self, key: int, values: Iterable[Any]) -> Any:
        return None

    def finish(self, merged: Iterable[tuple[int, Any]], earlier: Earlier) -> Any:
        return self.function(earlier)


class Wrapped(Pass):
    """Another pass, for an engine to add something to."""

    def __init__(self, inner: Pass, scratch: str) -> None:
        self.name, self.inner, self.scratch = inner.name, inner, scratch

    def plan(self, earlier: Earlier) -> Iterable[Any]:
        return self.inner.plan(earlier)


class StagedInput(NamedTuple):
    """A table as Parquet files in one folder, which may hold others."""

    folder: str
    paths: frozenset[str]


class Engine(abc.ABC):
    """Spreads passes over workers, and knows nothing of what they do."""

    workers: int
    """How many parts can be worked on at once."""
    has_own_account = False
    """Whether the workers are known to sign in to a cloud as somebody other than the launcher."""

    @abc.abstractmethod
    def run(self, passes: Sequence[Pass], scratch: str) -> Any:
        """Runs the passes in order. Gives the last one's result, which JSON must be able to hold.

        `scratch` is a folder that every worker can reach, and that the caller deletes.
        """

    def require_reachable(self, *paths: str) -> None:  # noqa: B027
        """Refuses paths that the workers are known not to see."""

    def stage(self, input: Any, scratch: str) -> StagedInput | None:
        """Writes an INPUT that only this engine can read to files. None for any other INPUT."""
        return None

    def for_whole_tables(self) -> "Engine":
        """The engine for passes that shuffle every row, which one machine must spill to disk."""
        return self

"""Which outputs a request can give, and the graph that computes just those."""

import functools
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tft_sparse import tables
from tft_sparse.errors import Error
from tft_sparse.loading import parallel
from tft_sparse.loading.examples import Examples, example_keys
from tft_sparse.loading.features import Lists, present
from tft_sparse.loading.graph import Graph, parts_of
from tft_sparse.loading.inputs import conform
from tft_sparse.loading.keys import Keys
from tft_sparse.loading.pruning import Pruner
from tft_sparse.output import layout
from tft_sparse.output.manifest import Manifest
from tft_sparse.records.specs import type_spec
from tft_sparse.schema.columns import Column
from tft_sparse.transform import graphs, representations
from tft_sparse.transform.saved import SavedTransform

_KEPT_PLANS = 128


class Planner:
    """Chooses the plan for a request from the columns that it holds."""

    def __init__(
        self,
        saved: SavedTransform,
        manifest: Manifest,
        outputs: Collection[str],
        lists: Lists,
        ignore: Collection[str],
        partial: bool,
    ) -> None:
        """With `partial`, a request that lacks a column gives fewer outputs, and no error."""
        self.module, self.manifest, self.lists, self.ignore = saved.module, manifest, lists, ignore
        self.pruner = Pruner(saved)
        described = manifest.input_schema["features"]
        self.columns = {name: Column.from_description(entry) for name, entry in described.items()}
        self.sources = representations.sources(self.columns)
        # A schema.pbtxt can make an input out of other columns, such as indices and values.
        made = (t.name for column in self.columns.values() for t in column.tensors or ())
        self.made = {name: saved.specs[name] for name in made if name in saved.specs}
        self._outputs, self._partial = frozenset(outputs), partial
        self._plan = functools.lru_cache(_KEPT_PLANS)(functools.partial(Plan, self))

    @functools.cached_property
    def whole(self) -> "Plan":
        """The plan for a request that holds every column."""
        return self._plan(self._outputs, self.reads(self._outputs))

    def least(self, outputs: Collection[str]) -> "Plan":
        """The plan for these outputs that asks the least of a request."""
        return self._plan(frozenset(outputs), self.needs(outputs))

    def given(self, columns: Iterable[str], ready: frozenset[str] = frozenset()) -> "Plan":
        """The plan for a request with these columns, and these inputs `ready` made."""
        absent = self.whole.columns.keys() - columns
        if not absent and not ready:
            return self.whole
        held = ready | {n for n in self.reads(self._outputs) if absent.isdisjoint(self.sources[n])}
        possible = frozenset(name for name in self._outputs if self.pruner.needs[name] <= held)
        if (self._partial or possible == self._outputs) and self.needs(possible):
            return self._plan(possible, self.reads(possible) & held, self.reads(possible) & ready)
        lacking = layout.some(absent & self.columns_of(self.needs(self._outputs) - held))
        raise Error(f"The request lacks inputs that the transform needs: {lacking}.")

    def for_tensors(self, tensors: Mapping[str, Any]) -> "Plan":
        """An input that is made out of columns may come as those, or as the function took it."""
        ready = set()
        for name in self.made.keys() & tensors.keys():
            spec = self.made[name]
            if spec.is_compatible_with(tf.type_spec_from_value(tensors[name])):
                ready.add(name)
            elif name not in self.columns:
                raise Error(f"The input {name!r} must fit {spec}, or come as {self.sources[name]}.")
        return self.given(tensors.keys() - ready, frozenset(ready))

    def for_examples(self, serialized: tf.Tensor) -> "Plan":
        """As for rows, a request holds all but the REQUIRED columns that no example mentions."""
        if tf.is_symbolic_tensor(serialized):
            return self.least(self._outputs)
        columns = self.whole.columns
        required = {name for name, c in columns.items() if c.required and c.fill is None}
        if not self._partial:
            required -= self.whole.needed
        if not required or serialized.shape[0] == 0:
            return self.whole
        examples = Examples(serialized)
        mentioned = set(tf.unique(examples.keys.values).y.numpy())
        absent = {n for n in required if example_keys(columns[n])[0].encode() not in mentioned}
        if absent:
            self.whole.keys.check_examples(examples)
        return self.given(columns.keys() - absent)

    def columns_of(self, inputs: Iterable[str]) -> set[str]:
        return {column for name in inputs for column in self.sources[name]}

    def reads(self, outputs: Iterable[str]) -> frozenset[str]:
        """The inputs that these outputs are computed from."""
        return frozenset().union(*(self.pruner.reads[name] for name in outputs))

    def needs(self, outputs: Iterable[str]) -> frozenset[str]:
        """Those that they cannot do without: `target_encode` reads its `fold` only if given."""
        return frozenset().union(*(self.pruner.needs[name] for name in outputs))


class Plan:
    """Computes one choice of outputs from one choice of the function's inputs."""

    def __init__(
        self,
        planner: Planner,
        outputs: frozenset[str],
        inputs: frozenset[str],
        ready: frozenset[str] = frozenset(),
    ) -> None:
        manifest = planner.manifest
        self._pruner, self._lists = planner.pruner, planner.lists
        self._features = {name: f for name, f in manifest.features.items() if name in outputs}
        if not (needs := planner.needs(outputs)):
            raise Error(f"No input is needed to compute {layout.some(outputs)}; choose others.")
        self.needed = planner.columns_of(needs)
        self.columns = {n: planner.columns[n] for n in sorted(planner.columns_of(inputs - ready))}
        self.keys = Keys(planner.columns, self.needed, [*planner.ignore, *planner.made])
        self._inputs, self._ready = inputs, {name: planner.made[name] for name in sorted(ready)}
        described = {name: column.describe() for name, column in self.columns.items()}
        self.read = tables.RowReader({**manifest.input_schema, "features": described})
        self._given = {name: column.feature for name, column in self.columns.items()}
        steps = manifest.steps or {}
        self._events = [name for name in steps.get("events") or () if name in self.columns]
        self._history = steps.get("history")

    def check_grouped(self, lists: Mapping[str, int]) -> None:
        """`lists` is how many levels of lists each of a request's columns has within a row.

        One value a row is more likely one user's events than many histories of one event.
        """
        for name in self._events:
            if lists.get(name, math.inf) < self.columns[name].lists:
                raise Error(
                    f"The input {name!r} has one event in each row, but the transform takes a "
                    "whole history in each. Group the events into lists: one history is "
                    f"[{{{name!r}: [...]}}], or a tensor of shape [1, events]."
                )

    def from_batch(self, batch: pa.RecordBatch) -> dict[str, Any]:
        return self._graph([part for n, f in self._given.items() for part in parts_of(batch[n], f)])

    def from_tensors(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        shapes = {name: getattr(tensors[name], "shape", None) for name in self._events}
        self.check_grouped({n: 0 for n, shape in shapes.items() if tf.TensorShape(shape).rank == 1})
        names = [*self.columns, *self._ready]
        given = conform({name: tensors[name] for name in names}, self.columns)
        return self._graph(graphs.flat([given[name] for name in names]))

    def from_examples(self, serialized: tf.Tensor) -> dict[str, Any]:
        return self._examples_graph([serialized])

    @property
    def output_specs(self) -> dict[str, tf.TypeSpec]:
        return self._graph.output_specs

    @functools.cached_property
    def _examples_graph(self) -> Graph:
        def run(serialized: tf.Tensor) -> dict[str, Any]:
            examples = Examples(serialized)
            check, parsed = self.keys.check_examples(examples), examples.parse(self.columns)
            return self._graph(
                graphs.flat(conform(parsed, self.columns, check, empty_is_null=True))
            )

        return Graph(run, tf.TensorSpec([None], tf.string))

    @functools.cached_property
    def _graph(self) -> Graph:
        def run(columns: dict[str, Any], ready: dict[str, Any]) -> dict[str, Any]:
            # The fit saw no longer history than it was told to keep, so a request's is cut too.
            if events := {name: columns[name] for name in self._events}:
                columns = columns | parallel.latest_events(events, self._history)
            lists = {n: x.to_sparse() for n, x in columns.items() if self._given[n].depth == 1}
            made = representations.represent(self.columns, columns | lists)
            given = {name: x for name, x in (made | ready).items() if name in self._inputs}
            outputs = self._pruner.run(given, self._features)
            return {n: present(outputs[n], f, self._lists) for n, f in self._features.items()}

        specs = {name: type_spec(f, lists_are_ragged=True) for name, f in self._given.items()}
        return Graph(run, specs, self._ready)

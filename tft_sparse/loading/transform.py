"""An output's fitted transform, for serving."""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tft_sparse import tables
from tft_sparse.errors import Error
from tft_sparse.loading import export, inputs, requests
from tft_sparse.loading.features import Lists, Names, check_lists, choose, present
from tft_sparse.loading.keys import Keys
from tft_sparse.output import layout
from tft_sparse.output.manifest import Manifest
from tft_sparse.output.verify import check_whole
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.transform import arrow_inputs, failures, graphs
from tft_sparse.transform.saved import SavedTransform

_FOLDER = "transform_fn"


def load_transform(
    output: str | os.PathLike[str],
    *,
    label: Names | None = None,
    features: Names | None = None,
    lists: Lists = "ragged",
    ignore: Names = (),
) -> "Transform":
    """The transform that wrote `output`. It gives what `load_dataset` gives for the same rows.

    Args:
        label: Outputs to leave out; requests then need none of the inputs that only they use.
        features: The outputs to compute. With neither this nor `label`, a call gives every output
            whose inputs the request holds.
        lists: As for `load_dataset`.
        ignore: Keys that requests may hold, and that are no column of the input.
    """
    output = files.absolute(output)
    manifest = check_whole(output)
    outputs = choose(manifest, features, label)
    check_lists(manifest, outputs, lists)
    ignore = [ignore] if isinstance(ignore, str) else ignore
    partial = label is None and features is None
    return Transform(_load(output, manifest), manifest, outputs, lists, ignore, partial=partial)


def _load(output: str, manifest: Manifest) -> SavedTransform:
    """Loads a private copy, as an export reads the vocabulary files again, perhaps much later."""
    scratch = tempfile.mkdtemp(prefix="tft_sparse-")
    try:
        for file in manifest.files:
            if file.path.startswith(f"{_FOLDER}/"):
                copy = files.join(scratch, file.path)
                files.copy(files.join(output, file.path), copy)
                if files.sha256(copy) != file.sha256:
                    raise Error(
                        f"{output} does not match its manifest: {file.path} is altered. "
                        "Restore it, or run the job again with --overwrite."
                    )
        saved = SavedTransform(files.join(scratch, _FOLDER))
    except BaseException:
        files.delete_tree(scratch)
        raise
    weakref.finalize(saved.module, shutil.rmtree, scratch, ignore_errors=True)
    return saved


class Transform(tf.Module):
    """Turns raw data into a model's features. As an attribute of a `tf.Module`, it is saved too."""

    def __init__(
        self,
        saved: SavedTransform,
        manifest: Manifest,
        outputs: Sequence[str],
        lists: Lists,
        ignore: Collection[str],
        *,
        partial: bool,
    ) -> None:
        super().__init__()
        self._module = saved.module
        described = manifest.input_schema["features"]
        columns = {name: Column.from_description(entry) for name, entry in described.items()}
        # tf.Module would wrap these dicts and lists, and then fail to save some of them.
        self._plan_for = functools.cache(
            lambda names: _Plan(saved, manifest, columns, names, lists, ignore)
        )
        self._outputs = frozenset(outputs)
        self._partial = partial

    @tf.autograph.experimental.do_not_convert
    def __call__(self, request: Any) -> dict[str, Any]:
        """The features of a batch, from any of these:

        - a list of rows, each a dict as in JSON Lines; or one such dict, for a batch of one;
        - a dict of sparse, ragged or dense tensors under the names that `preprocessing_fn` used;
        - a list or vector of serialized `tf.Example`s with those names.
        """
        plan = self._plan_for(self._outputs)
        try:
            if isinstance(request, Mapping) and requests.holds_tensors(request):
                plan.keys.check(request, "the tensors")
                return self._narrow(plan, request).from_tensors(request)
            if (serialized := requests.as_serialized(request)) is not None:
                if self._partial and not tf.is_symbolic_tensor(serialized):
                    given = requests.inputs_of_examples(serialized, plan.columns, plan.keys)
                    plan = self._narrow(plan, given)
                return plan.from_examples(serialized)
            rows = requests.as_rows(request, plan.columns)
            for number, row in enumerate(rows, 1):
                plan.keys.check(row, f"row {number}")
            batch = tables.batch_from_rows(plan.description, rows)
            return self._narrow(plan, batch.schema.names).from_batch(batch)
        except (tf.errors.InvalidArgumentError, tf.errors.DataLossError) as error:
            raise Error(failures.reason(error, "The transform refused the request")) from None

    def export(self, model: Any, folder: str | os.PathLike[str]) -> None:
        """Saves this transform and a Keras model as one SavedModel that needs only TensorFlow.

        docs/training.md lists its signatures.
        """
        names, predict = export.feed(model, self._outputs)
        plan = self._plan_for(frozenset(names))
        export.save(
            os.fspath(folder),
            {"transform": self._module, "model": model},
            plan.columns,
            lambda tensors: predict(plan.from_tensors(tensors)),
            lambda serialized: predict(plan.from_examples(serialized)),
        )

    def _narrow(self, plan: "_Plan", given: Collection[str]) -> "_Plan":
        """The plan for the outputs that can be computed from these inputs."""
        absent = plan.columns.keys() - set(given)
        if not absent:
            return plan
        possible = frozenset(name for name, needs in plan.sources.items() if not needs & absent)
        if self._partial and any(plan.sources[name] for name in possible):
            return self._plan_for(possible)
        raise Error(f"The request lacks inputs that the transform needs: {layout.some(absent)}.")


class _Plan:
    """Computes one choice of outputs, from just the inputs that they need."""

    def __init__(
        self,
        saved: SavedTransform,
        manifest: Manifest,
        columns: Mapping[str, Column],
        outputs: Collection[str],
        lists: Lists,
        ignore: Collection[str],
    ) -> None:
        self._saved, self._lists = saved, lists
        self._features = {name: f for name, f in manifest.features.items() if name in outputs}
        self.sources = {name: saved.sources[name] for name in self._features}
        needed = sorted(frozenset().union(*self.sources.values()))
        if not needed:
            raise Error(f"No input is needed to compute {layout.some(outputs)}; choose others.")
        self.columns = {name: columns[name] for name in needed}
        self.keys = Keys(columns, needed, ignore)
        described = {name: column.describe() for name, column in self.columns.items()}
        self.description = {**manifest.input_schema, "features": described}

    def from_batch(self, batch: Any) -> dict[str, Any]:
        features = {name: column.feature for name, column in self.columns.items()}
        return self._from_components(*graphs.flat(arrow_inputs.components(batch, features)))

    def from_tensors(self, tensors: Mapping[str, Any], zero: Any = 0) -> dict[str, Any]:
        needed = {name: tensors[name] for name in self.columns}
        return self._from_components(*graphs.flat(inputs.conform(needed, self.columns, zero)))

    @functools.cached_property
    def from_examples(self) -> Callable[[tf.Tensor], dict[str, Any]]:
        def run(serialized: tf.Tensor) -> dict[str, Any]:
            zero = self.keys.check_examples(serialized)
            return self.from_tensors(inputs.parse(serialized, self.columns), zero)

        return _traced(run, [tf.TensorSpec([None], tf.string)])

    @functools.cached_property
    def _from_components(self) -> Callable[..., dict[str, Any]]:
        """Its graph holds the chosen outputs only, so no other output's checks run."""
        specs = {name: self._saved.specs[name] for name in self.columns}

        def run(*parts: tf.Tensor) -> dict[str, Any]:
            outputs = self._saved(tf.nest.pack_sequence_as(specs, parts, expand_composites=True))
            return {n: present(outputs[n], f, self._lists) for n, f in self._features.items()}

        return _traced(run, graphs.flat(specs))


def _traced(function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> Callable[..., Any]:
    return tf.function(function, autograph=False).get_concrete_function(*specs)

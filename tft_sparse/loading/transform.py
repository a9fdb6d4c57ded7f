"""An output's fitted transform, for serving."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tft_sparse import tables
from tft_sparse.errors import Error
from tft_sparse.loading import export, models, requests
from tft_sparse.loading.features import Lists, Names, as_names, check_lists, choose
from tft_sparse.loading.plans import Planner
from tft_sparse.options import keywords_in_errors
from tft_sparse.output.manifest import Manifest
from tft_sparse.output.verify import check_whole, read_listed
from tft_sparse.storage import files
from tft_sparse.transform import failures
from tft_sparse.transform.saved import SavedTransform

_FOLDER = "transform_fn"


@keywords_in_errors()
def load_transform(
    output: str | os.PathLike[str],
    *,
    label: Names | None = None,
    weight: str | None = None,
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
    outputs = choose(manifest, features, label, weight)
    check_lists(manifest, outputs, lists)
    ignore = as_names(ignore, "ignore")
    partial = label is None and weight is None and features is None
    return Transform(Planner(_load(output, manifest), manifest, outputs, lists, ignore, partial))


def _load(output: str, manifest: Manifest) -> SavedTransform:
    """Loads a private copy, as an export reads the vocabulary files again, perhaps much later."""
    scratch = tempfile.mkdtemp(prefix="tft_sparse-")
    try:
        for file in manifest.files:
            if file.path.startswith(f"{_FOLDER}/"):
                content = read_listed(output, manifest, file.path)
                files.write(files.join(scratch, file.path), content)
        saved = SavedTransform(files.join(scratch, _FOLDER))
    except BaseException:
        files.delete_tree(scratch)
        raise
    weakref.finalize(saved.module, shutil.rmtree, scratch, ignore_errors=True)
    return saved


class Transform(tf.Module):
    """Turns raw data into a model's features. As an attribute of a `tf.Module`, it is saved too."""

    def __init__(self, planner: Planner) -> None:
        super().__init__()
        self._module = planner.module
        self._planner = planner

    @tf.autograph.experimental.do_not_convert
    @keywords_in_errors()
    def __call__(self, request: Any) -> dict[str, Any]:
        """The features of a batch, from any of these:

        - a list of rows, each a dict as in JSON Lines; or one such dict, for a batch of one;
        - a dict of sparse, ragged or dense tensors under the names that `preprocessing_fn` used;
        - a list or vector of serialized `tf.Example`s with those names.
        """
        planner, whole = self._planner, self._planner.whole
        try:
            if isinstance(request, Mapping) and requests.holds_tensors(request):
                whole.keys.check(request, "the tensors")
                return planner.given(request).from_tensors(request)
            if (serialized := requests.as_serialized(request)) is not None:
                return planner.for_examples(serialized).from_examples(serialized)
            rows = requests.as_rows(request, whole.columns)
            for number, row in enumerate(rows, 1):
                whole.keys.check(row, f"row {number}")
            batch = tables.batch_from_rows(whole.description, rows)
            return planner.given(batch.schema.names).from_batch(batch)
        except (tf.errors.InvalidArgumentError, tf.errors.DataLossError) as error:
            raise Error(failures.reason(error, "The transform refused the request")) from None

    @keywords_in_errors()
    def export(self, model: Any, folder: str | os.PathLike[str]) -> None:
        """Saves this transform and a Keras model as one SavedModel that needs only TensorFlow.

        docs/serving.md lists its signatures.
        """
        names, predict = models.wire(model, self._planner.whole.output_specs)
        plan = self._planner.least(names)
        export.save(
            os.fspath(folder),
            [self._module, *models.tables_of(model)],
            plan.columns,
            lambda tensors: predict(plan.from_tensors(tensors)),
            lambda serialized: predict(plan.from_examples(serialized)),
        )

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
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import UNKNOWN
from tft_sparse.storage import files
from tft_sparse.transform import failures, folders
from tft_sparse.transform.saved import SavedTransform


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
    """The transform that wrote `output`, for serving.

    Args:
        output: The folder that the job wrote, or one that stock TFT wrote.
        label: Outputs to leave out; requests then need none of the inputs that only they use.
        weight: One more output to leave out.
        features: The outputs to compute. With none of these three, a call gives every output
            whose inputs the request holds.
        lists: As for `load_dataset`.
        ignore: Keys that requests may hold, and that are no column of the input.

    Returns:
        A `Transform`. Call it on raw data for what `load_dataset` gives for the same rows, or
        `export` it with a model.

    Raises:
        Error: If the output is unfinished or altered.

    >>> import tempfile
    >>> import tft_sparse as tfs
    >>> def preprocessing_fn(inputs):
    ...     return {"ids": tfs.compute_and_apply_vocabulary(inputs["tags"], name="tags")}
    >>> output = tempfile.mkdtemp()
    >>> _ = tfs.run([{"tags": ["a", "b", "a"]}], output, preprocessing_fn)
    >>> tfs.load_transform(output)([{"tags": ["b", "new"]}, {}])
    {'ids': <tf.RaggedTensor [[3, 1], []]>}
    """
    output = files.absolute(output)
    manifest = folders.open_transform(output) if folders.is_stock(output) else check_whole(output)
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
            if file.path.startswith(f"{folders.MODEL}/"):
                content = read_listed(output, manifest, file.path)
                files.write(files.join(scratch, file.path), content)
        saved = SavedTransform(files.join(scratch, folders.MODEL))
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
        """The features of a batch of raw data.

        Args:
            request: A list of rows, each a dict as in JSON Lines, or one such dict; a pandas,
                Polars or Arrow table; a dict of tensors under the names that `preprocessing_fn`
                used; or a list or vector of serialized `tf.Example`s with those names.

        Returns:
            A dict of tensors, as `load_dataset` gives.

        Raises:
            Error: If the request does not fit the columns that the transform was fitted on.
        """
        planner, whole = self._planner, self._planner.whole
        try:
            if isinstance(request, Mapping) and requests.holds_tensors(request):
                whole.keys.check(request, "the tensors")
                return planner.for_tensors(request).from_tensors(request)
            if (serialized := requests.as_serialized(request)) is not None:
                return planner.for_examples(serialized).from_examples(serialized)
            if tables.is_frame(request):
                rows = tables.to_arrow(request)
                whole.keys.check(requests.outline(rows.schema), "the table")
                typed = (column for column in columns_of(rows.schema) if column.type != UNKNOWN)
                whole.check_grouped({column.name: column.lists for column in typed})
            else:
                rows = requests.as_rows(request, whole.columns)
                for number, row in enumerate(rows, 1):
                    whole.keys.check(row, f"row {number}")
            batch = whole.read(rows)
            return planner.given(batch.schema.names).from_batch(batch)
        except (tf.errors.InvalidArgumentError, tf.errors.DataLossError) as error:
            raise Error(failures.reason(error, "The transform refused the request")) from None

    @keywords_in_errors()
    def export(self, model: Any, folder: str | os.PathLike[str]) -> None:
        """Saves this transform and a Keras model as one SavedModel that needs only TensorFlow.

        Args:
            model: A functional model whose inputs are keyed or named by features, or a subclassed
                one that takes a dict of them.
            folder: Where the SavedModel goes. Its signatures, `serving_default`, `padded` and
                `raw`, are described in docs/serving.md.
        """
        if not callable(model) or not isinstance(folder, str | os.PathLike):
            raise Error("export takes the model, and then the path of a folder.")
        names, predict = models.wire(model, self._planner.whole.output_specs)
        plan = self._planner.least(names)
        export.save(
            os.fspath(folder),
            [self._module, *models.tables_of(model)],
            plan.columns,
            lambda tensors: predict(plan.from_tensors(tensors)),
            lambda serialized: predict(plan.from_examples(serialized)),
        )

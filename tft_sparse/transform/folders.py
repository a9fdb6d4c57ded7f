"""The folders of a saved transform, and how to open those that stock TFT or TFX wrote.

TFT is not imported here, so that serving need not wait for it.
"""

import dataclasses
import json
import posixpath
import tempfile
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.analyzers.vocabularies import vocabulary_file
from tft_sparse.errors import Error
from tft_sparse.output import layout, manifest
from tft_sparse.rows import ids
from tft_sparse.schema import tfmd
from tft_sparse.schema.columns import Column, by_name
from tft_sparse.schema.features import Feature
from tft_sparse.schema.tfmd_tensors import Representation
from tft_sparse.storage import files
from tft_sparse.transform import representations
from tft_sparse.transform.saved import SavedTransform

MODEL = "transform_fn"
OUTPUT_SCHEMA = "transformed_metadata/schema.pbtxt"
ASSET_MAP = "transformed_metadata/asset_map"
INPUT_SCHEMA = "metadata/schema.pbtxt"
ALL = (MODEL, "transformed_metadata", "metadata", "fit")
_ASSETS = f"{MODEL}/{tf.saved_model.ASSETS_DIRECTORY}"
_COLUMN_TYPES = {tf.int64: "INT64", tf.float32: "FLOAT64", tf.string: "STRING"}


@dataclasses.dataclass(frozen=True)
class Fitted:
    folder: str
    """Holds the folders of a saved transform."""
    columns: representations.Columns
    """Those that it was fitted on."""
    features: dict[str, Feature]
    vocabularies: dict[str, manifest.VocabularyEntry]


def is_stock(folder: str) -> bool:
    """Whether it holds a transform, and is not an output of ours, finished or not."""
    if files.exists(files.join(folder, manifest.NAME)):
        return False
    ours = (files.join(folder, path) for path in ("report.html", layout.JOURNAL))
    has_model = files.exists(files.join(folder, MODEL, "saved_model.pb"))
    return has_model and not any(map(files.exists, ours))


def open_transform(folder: str) -> manifest.Manifest:
    """The manifest of one of our outputs, or one made up for a stock folder, with no shards."""
    if not is_stock(folder):
        return manifest.read_manifest(folder)
    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as local:
        for name in ALL:
            copy_tree(files.join(folder, name), files.join(local, name))
        fitted = describe_stock(local, folder)
        listed = [
            manifest.File(entry.path.removeprefix(f"{local}/"), entry.size, files.sha256(entry))
            for entry in files.walk(local)
        ]
    return manifest.Manifest(
        written_by="TensorFlow Transform",
        input="",
        input_schema={
            "features": {name: column.describe() for name, column in fitted.columns.items()},
            "base64": False,
            "date_order": None,
        },
        features=fitted.features,
        vocabularies=fitted.vocabularies,
        compression=None,
        splits={},
        rows_read=0,
        rows_rejected=0,
        rows_checked_alone=0,
        files=listed,
    )


def copy_tree(source: str, destination: str) -> None:
    """Copies all but hidden files."""
    paths = [entry.path.removeprefix(source) for entry in files.walk(source)]
    visible = [path for path in paths if "/." not in path]
    files.in_parallel(lambda path: files.copy(source + path, destination + path), visible)


def describe_stock(
    local: str, shown: str, columns: representations.Columns | None = None
) -> Fitted:
    """Reads the local copy of the folder that the user knows as `shown`."""
    if not files.exists(files.join(local, OUTPUT_SCHEMA)):
        raise Error(f"{shown} has no {OUTPUT_SCHEMA}. Write it with tft_beam.WriteTransformFn.")
    saved = SavedTransform(files.join(local, MODEL))
    features = tfmd.features_of(tfmd.parse(files.read(files.join(local, OUTPUT_SCHEMA)).decode()))
    has_map = files.exists(path := files.join(local, ASSET_MAP))
    filenames = json.loads(files.read(path)) if has_map else {}
    applied = []  # Stock TFT links no feature to its vocabulary, but the names of our ops do.
    for name, parts in saved.outputs.items():
        values = parts[features[name].kind in ("list", "coo")]
        while not (found := ids.vocabulary_of(values.op.name)) and values.op.type == "Identity":
            values = values.op.inputs[0]
        if found and found[0] in filenames:
            applied.append(found)
            features[name] = dataclasses.replace(features[name], vocabulary=found[0])
    columns = columns or _input_columns(local, saved, shown)
    return Fitted(local, columns, features, vocabularies(local, filenames, applied))


def vocabularies(
    local: str, filenames: Mapping[str, str], applied: list[tuple[str, int]]
) -> dict[str, manifest.VocabularyEntry]:
    """`applied` has a vocabulary's name and `num_oov_buckets` for each lookup of ours."""
    buckets: dict[str, int | None] = {}
    for name, count in applied:
        buckets[name] = count if buckets.get(name, count) == count else None
    paths = {name: f"{_ASSETS}/{posixpath.basename(file)}" for name, file in filenames.items()}
    return {
        name: manifest.VocabularyEntry(path, _size(files.join(local, path)), buckets.get(name))
        for name, path in paths.items()
        if files.exists(files.join(local, path))
    }


def _size(path: str) -> int:
    if path.endswith(".tfrecord.gz"):
        return sum(len(batch) for batch in tf.data.TFRecordDataset(path, "GZIP").batch(1 << 16))
    return vocabulary_file.count_tokens(path)


def _input_columns(local: str, saved: SavedTransform, shown: str) -> dict[str, Column]:
    """From the schema that TFX writes beside the transform, or else from the graph's inputs."""
    advice = f"Write the fit's schema to {shown}/metadata with tft_beam.WriteMetadata."
    if files.exists(path := files.join(local, INPUT_SCHEMA)):
        try:
            columns = tfmd.columns_of(files.read(path).decode())
        except ValueError as error:
            raise Error(f"{shown}/{INPUT_SCHEMA} is not a usable schema: {error}.") from None
    else:
        columns = [_column(name, spec) for name, spec in saved.specs.items()]
    made = representations.specs(named := by_name(columns))
    for name, spec in saved.specs.items():
        ours = made.get(name)
        if ours is None or not spec.is_compatible_with(ours) or spec.shape != ours.shape:
            raise Error(f"{shown} does not say how to make the input {name!r}. {advice}")
    return named


def _column(name: str, spec: Any) -> Column:
    """The column that gives this tensor, if any single one does."""
    chosen: Any = "float32" if spec.dtype == tf.float32 else None
    column = Column(
        (name, None), _COLUMN_TYPES.get(spec.dtype, "STRING"), loose=True, chosen=chosen
    )
    if isinstance(spec, tf.TensorSpec):
        return dataclasses.replace(column, required=True, shape=tuple(spec.shape[1:]))
    if isinstance(spec, tf.SparseTensorSpec):
        return column
    fixed, int32 = tuple(spec.shape[spec.ragged_rank + 1 :]), spec.row_splits_dtype == tf.int32
    tensor = Representation(name, "ragged", partitions=fixed, int32_splits=int32)
    return dataclasses.replace(column, path=(name, *[None] * spec.ragged_rank), tensors=(tensor,))

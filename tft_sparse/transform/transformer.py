"""Runs a saved transform on Arrow batches."""

import math
from collections.abc import Iterator

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.records import columns
from tft_sparse.schema.features import Feature
from tft_sparse.storage import files
from tft_sparse.transform import arrow_inputs, saving
from tft_sparse.transform.failures import explained
from tft_sparse.transform.saved import SavedTransform
from tft_sparse.upstream import tft_graphs

_DENSE_VALUES_PER_BATCH = 4 << 20


class Transformer:
    """The saved transform, from Arrow to Arrow. One per process serves every thread."""

    def __init__(self, fitted: saving.Fitted, features: dict[str, Feature]) -> None:
        self.fitted = fitted
        with files.on_disk(fitted.folder) as local:
            self._saved = SavedTransform(files.join(local, saving.MODEL))
            schema = tft_graphs.read_metadata(files.join(local, saving.METADATA)).schema
        self.specs = tft_graphs.feature_spec(schema)
        self.columns = self._saved.used_inputs
        if absent := [name for name in self.columns if name not in features]:
            raise Error(f"The transform needs columns that are not being read: {absent[:20]}.")
        self._features = {name: features[name] for name in self.columns}
        dense = [name for name, feature in fitted.features.items() if feature.kind == "dense"]
        width = sum(math.prod(self.specs[name].shape) for name in dense)
        self.batch_rows = max(1, _DENSE_VALUES_PER_BATCH // max(width, 1))

    def pieces(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Slices that stay small even when the transform pads every row."""
        step = self.batch_rows
        return (batch[start : start + step] for start in range(0, len(batch), step))

    def __call__(self, batch: pa.RecordBatch) -> columns.Columns:
        given = arrow_inputs.components(batch, self._features)
        with explained(batch):
            tensors = self._saved.run(given, len(batch))
        return columns.to_columns(tensors, self.specs, len(batch))

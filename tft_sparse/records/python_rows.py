"""An output's records as plain Python values, for people and for unit tests."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tft_sparse.output.manifest import Manifest
from tft_sparse.records import parsing
from tft_sparse.records.specs import parsing_spec
from tft_sparse.schema.features import Feature
from tft_sparse.storage import files


def output_rows(
    output: str, manifest: Manifest, brief_floats: bool = False
) -> Iterator[dict[str, Any]]:
    for shard in manifest.shards:
        yield from shard_rows(files.join(output, shard.path), manifest.features, brief_floats)


def shard_rows(
    path: str, features: dict[str, Feature], brief_floats: bool = False
) -> Iterator[dict[str, Any]]:
    """Strings come as `str` where they are UTF-8, else as `bytes`.

    With `brief_floats`, floats are NumPy's float32, which prints 0.2 and not 0.20000000298023224.
    """
    for _, tensors in parsing.read_shard(path, parsing_spec(features), batch_bytes=1 << 17):
        columns = [_rows(tensors[name], feature) for name, feature in features.items()]
        if brief_floats:
            columns = tf.nest.map_structure(
                lambda x: np.float32(x) if type(x) is float else x, columns
            )
        for row in zip(*columns, strict=True):
            yield dict(zip(features, row, strict=True))


def _rows(tensor: Any, feature: Feature) -> list[Any]:
    if feature.kind == "dense":
        return _decoded(tensor.numpy().tolist())
    if feature.kind == "ragged":
        return _decoded(tensor.to_list())

    def by_row(entries: tf.Tensor) -> list[Any]:
        row_ids, nrows = tensor.indices[:, 0], tensor.dense_shape[0]
        return tf.RaggedTensor.from_value_rowids(entries, row_ids, nrows).to_list()

    values = _decoded(by_row(tensor.values))
    if feature.kind == "list":
        return values
    return [
        {"indices": indices, "values": entries, "shape": feature.shape}
        for indices, entries in zip(by_row(tensor.indices[:, 1:]), values, strict=True)
    ]


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value

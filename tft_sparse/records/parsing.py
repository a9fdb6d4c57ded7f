"""Reading shards with TensorFlow's own reader and parser."""

from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from tft_sparse.records.specs import Spec
from tft_sparse.storage import files


def read_shard(
    path: str, specs: Mapping[str, Spec], batch_size: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The number of rows and the parsed features of each batch."""
    compression = "GZIP" if path.endswith(".gz") else ""
    options = tf.data.Options()
    options.autotune.enabled = False  # It times every record, which doubles the cost of reading.
    with files.on_disk(path) as local:
        records = tf.data.TFRecordDataset(local, compression, buffer_size=1 << 18)
        for batch in records.batch(batch_size).with_options(options):
            yield len(batch), tf.io.parse_example(batch, specs)

"""An output's records as a `tf.data.Dataset`."""

import os
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.loading import records
from tft_sparse.loading.features import Lists, Names, check_lists, choose, named, present
from tft_sparse.options import keywords_in_errors
from tft_sparse.records.specs import lists_as_ragged, parsing_spec
from tft_sparse.storage import files


@keywords_in_errors()
def load_dataset(
    output: str | os.PathLike[str],
    split: str = "data",
    *,
    batch_size: int,
    label: Names | None = None,
    features: Names | None = None,
    lists: Lists = "ragged",
    shuffle: bool = False,
    shuffle_buffer: int | None = None,
    seed: int | None = None,
    epochs: int | None = 1,
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    """Batches of a finished output, as dicts of features under their own names.

    Args:
        label: A feature's name, for `(features, label)` pairs; several names give a dict of labels.
        features: The features to parse; all by default.
        lists: Whether lists come as `RaggedTensor`s, as left-aligned `SparseTensor`s, or dense and
            padded with 0 or "" to the batch's longest row. Positional features are always sparse.
        shuffle: Mixes the shards, and the rows within `shuffle_buffer`, anew for each epoch.
            Otherwise rows come in the manifest's order.
        epochs: How often to go through the split; None for ever.
    """
    counts = {"batch_size": batch_size, "shuffle_buffer": shuffle_buffer, "epochs": epochs}
    for argument, count in counts.items():
        if not (count is None and argument != "batch_size") and not _is_count(count):
            raise Error(f"`{argument}` is {count!r}, but must be a whole number, 1 or more.")
    opened = records.Output.open(files.absolute(output))
    manifest = opened.manifest
    chosen, labels = choose(manifest, features, label), named(manifest, label, "label")
    check_lists(manifest, chosen + labels, lists)
    spec = parsing_spec({name: manifest.features[name] for name in chosen + labels})
    if lists != "sparse":
        spec = lists_as_ragged(spec)

    def parse(serialized: tf.Tensor) -> Any:
        batch = tf.io.parse_example(serialized, spec)
        for name, tensor in batch.items():
            if not isinstance(spec[name], tf.io.VarLenFeature):
                batch[name] = present(tensor, manifest.features[name], lists)
        if not labels:
            return batch
        targets = {name: batch.pop(name) for name in labels}
        return batch, targets[label] if isinstance(label, str) else targets

    spans = records.spans_of(opened, split)
    serialized = (
        records.shuffled(spans, shuffle_buffer, seed) if shuffle else records.in_order(spans)
    )
    rows = sum(span.rows for span in spans)
    batches = rows // batch_size if drop_remainder else -(-rows // batch_size)
    return (
        serialized.batch(batch_size, drop_remainder)
        .apply(tf.data.experimental.assert_cardinality(batches))
        .repeat(epochs)
        .map(records.as_written(parse), num_parallel_calls=tf.data.AUTOTUNE)
        .prefetch(tf.data.AUTOTUNE)
    )


def _is_count(value: Any) -> bool:
    return hasattr(value, "__index__") and value >= 1

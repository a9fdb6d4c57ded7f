"""An output's records as a `tf.data.Dataset`."""

import os
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.loading.features import Lists, Names, check_lists, choose, named, present
from tft_sparse.output import manifest as manifests
from tft_sparse.output.manifest import Manifest
from tft_sparse.output.verify import check_whole
from tft_sparse.records.specs import lists_as_ragged, parsing_spec
from tft_sparse.storage import files

# Fixed, so that a seed gives the same order on every machine.
_OPEN_SHARDS = 8
# Passing single records between threads costs more than reading them.
_BLOCK_ROWS = 128
_READ_BUFFER_BYTES = 1 << 20
_as_written = tf.autograph.experimental.do_not_convert


def load_dataset(
    output: str | os.PathLike[str],
    split: str = "data",
    *,
    batch_size: int,
    label: Names | None = None,
    features: Names | None = None,
    lists: Lists = "ragged",
    shuffle: bool = False,
    shuffle_buffer: int = 10_000,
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
    output = files.absolute(output)
    _check_readable(output)
    counts = {"batch_size": batch_size, "shuffle_buffer": shuffle_buffer, "epochs": epochs}
    for argument, count in counts.items():
        if not (count is None and argument == "epochs") and (count is None or count < 1):
            raise Error(f"`{argument}` is {count!r}, but must be 1 or more.")
    manifest = check_whole(output)
    if split not in manifest.splits:
        raise Error(f"{output} has no split {split!r}. Pass one of: {', '.join(manifest.splits)}.")
    chosen, labels = choose(manifest, features, label), named(manifest, label, "label")
    check_lists(manifest, chosen + labels, lists)
    spec = parsing_spec({name: manifest.features[name] for name in chosen + labels})
    if lists != "sparse":
        spec = lists_as_ragged(spec)

    def parse(records: tf.Tensor) -> Any:
        batch = tf.io.parse_example(records, spec)
        for name, tensor in batch.items():
            if not isinstance(spec[name], tf.io.VarLenFeature):
                batch[name] = present(tensor, manifest.features[name], lists)
        if not labels:
            return batch
        targets = {name: batch.pop(name) for name in labels}
        return batch, targets[label] if isinstance(label, str) else targets

    def read(path: tf.Tensor) -> tf.data.Dataset:
        compression = (manifest.compression or "").upper()
        return tf.data.TFRecordDataset(path, compression, _READ_BUFFER_BYTES)

    paths = _paths(output, manifest, split)
    if shuffle:
        blocks = paths.shuffle(len(manifest.splits[split]), seed).interleave(
            _as_written(lambda path: read(path).batch(_BLOCK_ROWS)),
            cycle_length=_OPEN_SHARDS,
            num_parallel_calls=tf.data.AUTOTUNE,
        )
        records = blocks.unbatch().shuffle(shuffle_buffer, seed)
    else:
        records = paths.flat_map(_as_written(read))
    rows = sum(shard.rows for shard in manifest.splits[split])
    batches = rows // batch_size if drop_remainder else -(-rows // batch_size)
    return (
        records.batch(batch_size, drop_remainder)
        .apply(tf.data.experimental.assert_cardinality(batches))
        .repeat(epochs)
        .map(_as_written(parse), num_parallel_calls=tf.data.AUTOTUNE)
        .prefetch(tf.data.AUTOTUNE)
    )


def _check_readable(output: str) -> None:
    scheme = output.partition("://")[0]
    if not files.is_local(output) and scheme not in tf.io.gfile.get_registered_schemes():
        raise Error(
            f"TensorFlow cannot read {scheme}:// paths. Copy {output} to a disk or mount it, "
            "and load it from there."
        )


def _paths(output: str, manifest: Manifest, split: str) -> tf.data.Dataset:
    """The split's shards, for as long as the manifest is the one that was loaded.

    A nightly job may replace the output during training, and its ids would mean other tokens.
    """
    shards = [files.join(output, shard.path) for shard in manifest.splits[split]]
    path = files.join(output, manifests.NAME)
    loaded = files.read(path)
    message = f"{output} was written again after it was loaded. Call tfs.load_dataset again."

    def unchanged(path: tf.Tensor) -> tf.data.Dataset:
        same = tf.equal(tf.io.read_file(path), loaded)
        with tf.control_dependencies([tf.raw_ops.Assert(condition=same, data=[message])]):
            return tf.data.Dataset.from_tensor_slices(tf.constant(shards, tf.string))

    return tf.data.Dataset.from_tensors(path).flat_map(_as_written(unchanged))

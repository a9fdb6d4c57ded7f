"""An output's records as a `tf.data.Dataset`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.loading import records
from tft_sparse.loading.agreement import common_features
from tft_sparse.loading.features import Lists, Names, check_lists, choose, named, present
from tft_sparse.options import keywords_in_errors
from tft_sparse.records.specs import lists_as_ragged, parsing_spec
from tft_sparse.schema.features import Feature
from tft_sparse.storage import files


@keywords_in_errors()
def load_dataset(
    output: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    split: str = "data",
    *,
    batch_size: int,
    label: Names | None = None,
    weight: str | None = None,
    features: Names | None = None,
    lists: Lists = "ragged",
    shuffle: bool = False,
    shuffle_buffer: int | None = None,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
    epochs: int | None = 1,
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    """Batches of a finished output, for training or evaluation.

    Args:
        output: The folder that the job wrote, or a list of such folders whose ids agree.
        split: A name that the job was given in `split`.
        batch_size: Rows per batch.
        label: A feature's name, for `(features, label)` pairs; several names give a dict of labels.
            A positional label, such as `multi_hot`'s, is dense unless `lists` is "sparse".
        weight: A feature with one number per row, for `(features, label, weight)`.
        features: The features to parse; all by default.
        lists: Whether lists come as "ragged" tensors, as left-aligned "sparse" ones, or "dense" and
            padded with 0 or "" to the batch's longest row. Positional features are always sparse.
        shuffle: Mixes the shards and the rows, anew for each epoch. Otherwise rows come in order.
        shuffle_buffer: How many rows are mixed at a time; by default as many as fit in 256 MB.
        seed: Makes the shuffled order repeat.
        shard: `(index, count)`, for one of `count` disjoint parts, which differ by a row at most.
        epochs: How often to go through the split; None for ever.
        drop_remainder: Drops each epoch's last, smaller batch.

    Returns:
        A dataset of dicts of features, or of tuples with a `label`.

    Raises:
        Error: If an output is unfinished or cut, or two outputs give a token different ids.

    >>> import tempfile
    >>> import tft_sparse as tfs
    >>> output = tempfile.mkdtemp()
    >>> _ = tfs.run([{"tags": [5, 7], "liked": [1]}, {"tags": [], "liked": [0]}], output)
    >>> for features, label in tfs.load_dataset(output, batch_size=2, label="liked", lists="dense"):
    ...     print(features["tags"].numpy().tolist(), label.numpy().tolist())
    [[5, 7], [0, 0]] [[1], [0]]
    """
    _check_count("batch_size", batch_size)
    for argument, count in {"shuffle_buffer": shuffle_buffer, "epochs": epochs}.items():
        if count is not None:
            _check_count(argument, count)
    paths = [output] if isinstance(output, str | os.PathLike) else list(output)
    if not paths:
        raise Error("`output` is an empty list. Pass at least one output.")
    outputs = [records.Output.open(files.absolute(path)) for path in paths]
    spans = [span for each in outputs for span in records.spans_of(each, split)]
    if shard is not None:
        spans = records.part(spans, *_checked_shard(shard))

    manifest = outputs[0].manifest
    labels = named(manifest, label, "label")
    names = choose(manifest, features, label, weight)
    described = common_features(outputs, names + labels + named(manifest, weight, "weight"))
    check_lists(manifest, described, lists)
    if weight is not None:
        _check_weight(weight, described, labels)
    spec = (
        parsing_spec(described) if lists == "sparse" else lists_as_ragged(parsing_spec(described))
    )

    def parse(serialized: tf.Tensor) -> Any:
        batch = tf.io.parse_example(serialized, spec)
        for name, tensor in batch.items():
            if not isinstance(spec[name], tf.io.VarLenFeature):
                batch[name] = present(tensor, described[name], lists)
        if not labels:
            return batch
        targets = {name: _as_label(batch[name], described[name], lists) for name in labels}
        pair = (
            {name: batch[name] for name in names},
            targets[label] if isinstance(label, str) else targets,
        )
        return (
            pair
            if weight is None
            else (*pair, tf.reshape(tf.cast(batch[weight], tf.float32), [-1]))
        )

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


def _as_label(tensor: Any, feature: Feature, lists: Lists) -> Any:
    """Keras's losses and metrics take no sparse labels."""
    if feature.kind != "coo" or lists == "sparse":
        return tensor
    return tf.ensure_shape(tf.sparse.to_dense(tensor), [None, *feature.shape])


def _check_count(argument: str, count: Any) -> None:
    if not hasattr(count, "__index__") or count < 1:
        raise Error(f"`{argument}` is {count!r}, but must be a whole number, 1 or more.")


def _checked_shard(shard: Any) -> tuple[int, int]:
    is_pair = isinstance(shard, list | tuple) and [hasattr(n, "__index__") for n in shard] == [1, 1]
    if not is_pair or not 0 <= shard[0] < shard[1]:
        raise Error(f"`shard` is {shard!r}, but must be (index, count), with 0 <= index < count.")
    return int(shard[0]), int(shard[1])


def _check_weight(weight: Any, features: Mapping[str, Feature], labels: Sequence[str]) -> None:
    if not labels or not isinstance(weight, str):
        raise Error(
            "`weight` takes one name, and needs `label`: it gives (features, label, weight)."
        )
    feature = features[weight]
    if feature.kind != "dense" or feature.shape not in ([], [1]) or feature.dtype == "string":
        raise Error(
            f"`weight` names {weight!r}, which does not hold exactly one number in each row. "
            "If it may be NULL, write tfs.fill_missing(x, 1.0) in preprocessing_fn."
        )

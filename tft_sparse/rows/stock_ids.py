"""Finds ids that a stock function made, even after TensorFlow ops have sliced or moved them.

Stock vocabularies, buckets and hashes give 0 to something real, so 0 must not pad them unasked.
"""

import tensorflow as tf

from tft_sparse.rows import ids, origins

# The hash ops, for whose ids TFT records no range, and which of their outputs holds the ids.
_HASHES = {
    **dict.fromkeys(
        ["StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong"], 0
    ),
    **{"RaggedCross": 0, "SparseCross": 1, "SparseCrossHashed": 1},
}


def are_among(values: tf.Tensor) -> bool:
    """Whether some of these values are stock ids. Only a graph can tell."""
    return True in origins.known_of(values, _is_stock)


def _is_stock(tensor: tf.Tensor) -> bool | None:
    if id_range := ids.id_range_of(tensor):
        return not id_range.zero_is_padding
    return _HASHES.get(tensor.op.type) == tensor.value_index or None

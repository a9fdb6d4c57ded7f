"""Finds ids that a stock function made, even after TensorFlow ops have sliced or moved them.

Stock vocabularies, buckets and hashes give 0 to something real, so 0 must not pad them unasked.
"""

import tensorflow as tf

from tft_sparse.rows import ids

# The hash ops, for whose ids TFT records no range, and which of their outputs holds the ids.
_HASHES = {
    **dict.fromkeys(
        ["StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong"], 0
    ),
    **{"RaggedCross": 0, "SparseCross": 1, "SparseCrossHashed": 1},
}
_FIRST = """Identity Reshape ExpandDims Squeeze Transpose Tile Pad Roll ReverseV2 Slice StridedSlice
    GatherV2 GatherNd Unique SegmentMin SegmentMax"""
# The ops that only move values: the output that gets them, and the inputs that they come from.
_MOVES = {
    **dict.fromkeys(_FIRST.split(), (0, slice(1))),
    "ConcatV2": (0, slice(-1)),
    "Pack": (0, slice(None)),
    "SelectV2": (0, slice(1, 3)),
    "SparseToDense": (0, slice(2, 3)),
    "SparseSlice": (1, slice(1, 2)),
    "SparseReorder": (1, slice(1, 2)),
    "SparseFillEmptyRows": (1, slice(1, 2)),
    "RaggedTensorToTensor": (0, slice(1, 2)),
    "RaggedTensorToSparse": (1, slice(-1, None)),
    "RaggedGather": (-1, slice(-2, -1)),
}


def are_among(values: tf.Tensor) -> bool:
    """Whether some of these values are stock ids. Only a graph can tell."""
    waiting, seen = [values], set()
    while waiting:
        tensor = waiting.pop()
        if tensor.dtype != tf.int64 or not tf.is_symbolic_tensor(tensor) or id(tensor) in seen:
            continue
        seen.add(id(tensor))
        op = tensor.op
        if id_range := ids.id_range_of(tensor):
            if not id_range.zero_is_padding:
                return True
        elif _HASHES.get(op.type) == tensor.value_index:
            return True
        elif (move := _MOVES.get(op.type)) and op.outputs[move[0]] is tensor:
            waiting += op.inputs[move[1]]
    return False

"""Follows values back through the TensorFlow ops that only slice or move them."""

from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

Found = TypeVar("Found")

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


def known_of(values: tf.Tensor, ask: Callable[[tf.Tensor], Found | None]) -> set[Found]:
    """What `ask` says of the nearest int64 tensors behind `values` of which it knows anything.

    Only a graph can tell, so eager values give nothing.
    """
    waiting, seen, found = [values], set(), set()
    while waiting:
        tensor = waiting.pop()
        if tensor.dtype != tf.int64 or not tf.is_symbolic_tensor(tensor) or id(tensor) in seen:
            continue
        seen.add(id(tensor))
        if (answer := ask(tensor)) is not None:
            found.add(answer)
        elif (move := _MOVES.get(tensor.op.type)) and tensor.op.outputs[move[0]] is tensor:
            waiting += tensor.op.inputs[move[1]]
    return found

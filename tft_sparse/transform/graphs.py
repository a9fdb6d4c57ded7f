"""Questions about a traced function's graph, and a blank row to run it on."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import tensorflow as tf

from tft_sparse.upstream import tf_functions

Label = TypeVar("Label", bound=Hashable)


def flat(features: Any) -> list[tf.Tensor]:
    return tf.nest.flatten(features, expand_composites=True)


def inputs_of(
    tensors: Iterable[tf.Tensor | tf.Operation], inputs: Mapping[str, list[tf.Tensor]]
) -> list[str]:
    """Those of a graph's inputs that these tensors depend on."""
    ops = tf_functions.upstream(tensors)
    return [name for name, parts in inputs.items() if any(part.op in ops for part in parts)]


class Dependencies(Generic[Label]):
    """Finds which labelled tensors others are computed from."""

    def __init__(self, labelled: Mapping[Label, Any], *, follow_control: bool) -> None:
        self._follow_control = follow_control
        self._found = {
            tensor.op: frozenset([label])
            for label, tensors in labelled.items()
            for tensor in flat(tensors)
        }

    def of(self, tensors: Iterable[tf.Tensor]) -> frozenset[Label]:
        roots = [tensor.op for tensor in tensors if tf.is_symbolic_tensor(tensor)]
        stack = list(roots)
        while stack:
            if (op := stack[-1]) in self._found:
                stack.pop()
                continue
            parents = [tensor.op for tensor in op.inputs]
            if self._follow_control:
                parents += op.control_inputs
            if missing := [parent for parent in parents if parent not in self._found]:
                stack += missing
            else:
                self._found[op] = _union([self._found[parent] for parent in parents])
        return _union([self._found[op] for op in roots])


def _union(sets: list[frozenset[Label]]) -> frozenset[Label]:
    """Shares the largest set where it can: after a joint check, every op has every input."""
    largest = max(sets, key=len, default=frozenset())
    others = [each for each in sets if each is not largest and not each <= largest]
    return largest.union(*others) if others else largest


def placeholders(function: Any, specs: Mapping[str, tf.TypeSpec]) -> dict[str, list[tf.Tensor]]:
    """The graph inputs that make up each feature of a concrete function."""
    inputs = iter(function.graph.inputs)
    return {name: [next(inputs) for _ in flat(specs[name])] for name in sorted(specs)}


def blank_row(spec: tf.TypeSpec) -> list[tf.Tensor]:
    """The components of a feature with one row, which is empty or, if it is dense, zero."""
    sizes = [size or 0 for size in spec.shape[1:]]
    if isinstance(spec, tf.TensorSpec):
        return [tf.zeros([1, *sizes], spec.dtype)]
    if isinstance(spec, tf.SparseTensorSpec):
        indices = tf.zeros([0, spec.shape.rank], tf.int64)
        return [indices, tf.zeros([0], spec.dtype), tf.constant([1, *sizes], tf.int64)]
    splits = [
        tf.zeros([1 + (level == 0)], spec.row_splits_dtype) for level in range(spec.ragged_rank)
    ]
    return [tf.zeros([0, *sizes[spec.ragged_rank :]], spec.dtype), *splits]

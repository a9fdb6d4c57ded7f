"""What one `tfs` function notes on a tensor for the next one.

Functions take and return plain tensors, so anything more that is known about one is kept on the
Python object, in one attribute. Any TensorFlow op makes a new object, which starts unmarked.
"""

import dataclasses
from typing import Any

import tensorflow as tf

_ATTRIBUTE = "_tft_sparse_marks"


@dataclasses.dataclass
class Marks:
    id_range: Any = None
    """On values: their `ids.IdRange`."""
    unrounded: tf.Tensor | None = None
    """On float32 values: the float64 ones that they were rounded from. See `precision`."""
    partitions: dict[tf.Graph, Any] = dataclasses.field(default_factory=dict)
    """On row splits, or on indices known to be left-aligned: the rows. See `partitions`."""
    trusted_shape: tf.Tensor | None = None
    """On indices that a reader made: the dense shape with which they need no alignment check."""
    lineage: tuple[str, tuple[tf.Tensor, ...]] | None = None
    """On any tensor: the operation and operands that it stands for. See `lineage`."""
    positional_shape: tf.Tensor | None = None
    """On indices whose positions mean something: the shape without the batch."""
    time_unit: str | None = None
    """On the values of a date or timestamp column: what they count, as `time_part` spells it."""
    vocabulary: Any = None
    """On the path that `tfs.vocabulary` returns: how that vocabulary was made."""


def of(x: Any) -> Marks:
    """The marks of a dense tensor, to read or to set. Anything else has none."""
    return vars(x).setdefault(_ATTRIBUTE, Marks()) if isinstance(x, tf.Tensor) else Marks()

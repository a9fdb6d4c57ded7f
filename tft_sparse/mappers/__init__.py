"""Functions of one row at a time, built from stock TensorFlow ops."""

from tft_sparse.mappers.arithmetic import add, divide, multiply, subtract
from tft_sparse.mappers.layout import (
    from_dense,
    left_align,
    lengths,
    mask,
    pad,
    to_dense,
    to_ragged,
    to_sparse,
    truncate,
)
from tft_sparse.mappers.lists import boolean_mask, concat, flatten, sort, unique
from tft_sparse.mappers.mapping import map_values
from tft_sparse.mappers.reductions import (
    contains,
    fill_missing,
    get,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_sum,
)
from tft_sparse.mappers.text import ngrams, split

__all__ = [
    "add",
    "boolean_mask",
    "concat",
    "contains",
    "divide",
    "fill_missing",
    "flatten",
    "from_dense",
    "get",
    "left_align",
    "lengths",
    "map_values",
    "mask",
    "multiply",
    "ngrams",
    "pad",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_sum",
    "sort",
    "split",
    "subtract",
    "to_dense",
    "to_ragged",
    "to_sparse",
    "truncate",
    "unique",
]

"""Functions of one row at a time, built from stock TensorFlow ops."""

from tft_sparse.mappers.arithmetic import add, divide, multiply, subtract
from tft_sparse.mappers.layout import flatten, left_align, lengths, to_ragged, to_sparse
from tft_sparse.mappers.lists import boolean_mask, concat
from tft_sparse.mappers.mapping import map_values
from tft_sparse.mappers.matching import contains, unique
from tft_sparse.mappers.padding import from_dense, mask, pad, to_dense
from tft_sparse.mappers.picking import fill_missing, get
from tft_sparse.mappers.reductions import reduce_max, reduce_mean, reduce_min, reduce_sum
from tft_sparse.mappers.slicing import truncate
from tft_sparse.mappers.sorting import sort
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

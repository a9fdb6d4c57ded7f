"""Functions of one row at a time, built from stock TensorFlow ops."""

from tft_sparse.mappers.arithmetic import add, divide, multiply, subtract
from tft_sparse.mappers.hashing import cross, hash
from tft_sparse.mappers.layout import flatten, left_align, lengths, to_ragged, to_sparse
from tft_sparse.mappers.lists import boolean_mask, concat
from tft_sparse.mappers.mapping import map_values
from tft_sparse.mappers.matching import contains, is_first, isin, unique, value_for_key
from tft_sparse.mappers.padding import from_dense, mask, pad, to_dense
from tft_sparse.mappers.picking import fill_missing, get
from tft_sparse.mappers.reductions import reduce_max, reduce_mean, reduce_min, reduce_sum
from tft_sparse.mappers.sequences import cumsum, diff, positions, reverse, shift
from tft_sparse.mappers.slicing import slice, truncate
from tft_sparse.mappers.sorting import sort
from tft_sparse.mappers.text import ngrams, split
from tft_sparse.mappers.times import time_part

__all__ = [
    "add",
    "boolean_mask",
    "concat",
    "contains",
    "cross",
    "cumsum",
    "diff",
    "divide",
    "fill_missing",
    "flatten",
    "from_dense",
    "get",
    "hash",
    "is_first",
    "isin",
    "left_align",
    "lengths",
    "map_values",
    "mask",
    "multiply",
    "ngrams",
    "pad",
    "positions",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_sum",
    "reverse",
    "shift",
    "slice",
    "sort",
    "split",
    "subtract",
    "time_part",
    "to_dense",
    "to_ragged",
    "to_sparse",
    "truncate",
    "unique",
    "value_for_key",
]

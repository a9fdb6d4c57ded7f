"""Wrong arguments give messages that name the function, the argument, the values and the fix."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.support import dense, eager, lists, ragged, sparse, trace, traced

INTS, TEXT = sparse([[1, 2], []]), sparse([["a"], []])
MATRIX = dense([[1, 2], [3, 4]])
NESTED = tf.ragged.constant([[[1]], []])
CUBE = tf.SparseTensor([[0, 0, 0]], [1], [1, 1, 1])

WHILE_TRACING = [
    (lambda: tfs.pad(INTS, -1), "tfs.pad: `length` is -1. Pass 0 or more"),
    (lambda: tfs.truncate(INTS, tf.constant(-1)), "tfs.truncate: `length` is -1"),
    (lambda: tfs.to_dense(INTS, 2.5), "tfs.to_dense: `length` must be an int.*max_length.*2.5"),
    (lambda: tfs.mask(INTS, None), "tfs.mask: `length` must be an int"),
    (lambda: tfs.pad(INTS, 2, value=0.5), "`value` is 0.5, but `x` holds ints. Pass an int"),
    (lambda: tfs.pad(INTS, 2, value="a"), "`value` is 'a'.*Pass a number"),
    (lambda: tfs.pad(TEXT, 2, value=0), "`value` is 0.*Pass a string"),
    (lambda: tfs.pad([[1.0]], 2, value=2**24 + 1), "16777217, which float32 cannot hold"),
    (lambda: tfs.pad([[1.0]], 2, value=1e39), r"1e\+39, which float32 cannot hold"),
    (lambda: tfs.pad(INTS, 2, value=2**63), "which int64 cannot hold"),
    (lambda: tfs.pad(INTS, 2, value=[1]), "`value` must be one value"),
    (lambda: tfs.pad(INTS, 2, side="pre"), "`side` is 'pre'. Pass 'right' or 'left'"),
    (lambda: tfs.truncate(INTS, 2, keep="end"), "`keep` is 'end'. Pass 'first' or 'last'"),
    (lambda: tfs.from_dense(MATRIX), "exactly one of `lengths` and `padding`"),
    (lambda: tfs.from_dense(MATRIX, lengths=[1, 1], padding=0), "exactly one of"),
    (lambda: tfs.from_dense(INTS, padding=0), "`x` is sparse already"),
    (lambda: tfs.from_dense(MATRIX, lengths=INTS), "one int per row.*fill_missing"),
    (lambda: tfs.from_dense(MATRIX, padding=0.5), "`padding` is 0.5.*Pass an int"),
    (lambda: tfs.divide(TEXT, 2), "tfs.divide: `x` holds strings.*to_number"),
    (lambda: tfs.add(INTS, "a"), "tfs.add: `y` holds strings"),
    (lambda: tfs.divide(INTS, 2, on_zero="skip"), "`on_zero` is 'skip'. Pass a number"),
    (lambda: tfs.add(1, 2), "`x` and `y` must include a feature"),
    (lambda: tfs.add(MATRIX, tf.ones([2, 3])), "2 values in `x` and 3 values in `y`"),
    (lambda: tfs.add(NESTED, INTS), "`x` holds lists of lists.*tfs.flatten"),
    (lambda: tfs.contains(NESTED, 1), "`x` holds lists of lists"),
    (lambda: tfs.lengths(CUBE), "rank 3.*tfs.coo"),
    (lambda: tfs.lengths(tf.zeros([2, 2, 2])), r"shape \(2, 2, 2\).*Reshape"),
    (lambda: tfs.lengths(None), "`x` is None. Pass a dense, sparse or ragged tensor"),
    (lambda: tfs.map_values(INTS, tf.abs), "Pass a function and then its features"),
    (lambda: tfs.map_values(tf.reduce_sum, INTS), "`fn` must return a vector"),
    (lambda: tfs.boolean_mask(TEXT, TEXT), "`mask` holds string values. Pass bools or ints"),
    (lambda: tfs.concat(INTS), "Pass a list of features"),
    (lambda: tfs.concat([INTS, TEXT]), r"`features\[1\]` holds string.*as_string"),
    (lambda: tfs.sort(TEXT), "`x` holds strings.*`by`"),
    (lambda: tfs.get(INTS, 0.5, 0), "`index` is 0.5. Pass an int"),
    (lambda: tfs.contains(INTS, "a"), "Pass strings for both, or numbers for both"),
    (lambda: tfs.reduce_sum(TEXT), "tfs.reduce_sum: `x` holds strings"),
    (lambda: tfs.split(INTS), "tfs.split: `x` holds int64 values.*as_string"),
    (lambda: tfs.split(TEXT, ""), "`separator` is ''.*None for whitespace"),
    (lambda: tfs.ngrams(TEXT, [0]), r"`sizes` is \[0\]. Pass a positive int"),
    (lambda: tfs.slice(INTS, 0.5), "`start` is 0.5. Pass an int"),
    (lambda: tfs.slice(INTS, stop=TEXT), "`stop` holds string values. Pass ints"),
    (lambda: tfs.shift(INTS, 1, value="a"), "tfs.shift: `value` is 'a'"),
    (lambda: tfs.cumsum(TEXT), "tfs.cumsum: `x` holds strings"),
    (lambda: tfs.isin(TEXT, ["a", "b"]), "Pass a Python set"),
    (lambda: tfs.isin(TEXT, {"a", 1}), "a set of strings or of numbers"),
    (lambda: tfs.isin(TEXT, {1}), "Pass strings for both"),
    (lambda: tfs.time_part(INTS, "year"), "`part` is 'year'. Pass 'hour' or"),
    (lambda: tfs.time_part(INTS, "hour", unit="d"), "a date has no hour"),
    (lambda: tfs.hash([[0.5]], 9), "holds floats.*bucketize.*=int64"),
    (lambda: tfs.hash(INTS, 0), "`num_buckets` is 0"),
    (lambda: tfs.cross(INTS, 9), "Pass a list of features"),
    (lambda: tfs.to_dense(NESTED, 2), r"has rank 3.*\[length, width\]"),
    (lambda: tfs.to_dense(INTS, [2, 2]), "has rank 2"),
    (lambda: tfs.reduce_sum([[[[1]]]]), "has rank 4.*tfs.flatten"),
]

LONG, SHORT = [[1], [1, 2, 3]], [[1], [1, 2]]
UNEQUAL = "row 1 has 2 values in `x` and 3 values in `{}`"
WHILE_RUNNING = [
    (tfs.divide, [ragged([[1, 2]]), ragged([[1, 2, 3]])], "row 0 has 2 values in `x` and 3 values"),
    (tfs.add, [sparse(SHORT), sparse(LONG)], f"tfs.add: {UNEQUAL.format('y')}.*tfs.pad"),
    (tfs.add, [MATRIX, sparse(LONG)], UNEQUAL.format("y")),
    (tfs.add, [INTS, dense([1])], "`x` has 2 rows but `y` has 1"),
    (tfs.add, [INTS, sparse([[1]] * 3)], "`x` has 2 rows but `y` has 3"),
    (tfs.add, [dense([1, 2]), dense([1])], "`x` has 2 rows but `y` has 1"),
    (tfs.add, [MATRIX, dense([1])], "`x` has 2 rows but `y` has 1"),
    (lambda x, y: tfs.concat([x, y]), [INTS, dense([1, 2, 3])], "has 2 rows but .* has 3"),
    (lambda x, y: tfs.concat([x, y]), [ragged([[2**24 + 1]]), ragged([[0.5]])], "hold 16777217"),
    (tfs.boolean_mask, [sparse(SHORT), sparse(LONG)], UNEQUAL.format("mask")),
    (tfs.boolean_mask, [ragged(SHORT), ragged([[1], [1]])], "and 1 values in `mask`"),
    (lambda x, y: tfs.sort(x, by=y), [ragged(SHORT), sparse(LONG)], UNEQUAL.format("by")),
    (tfs.contains, [sparse(SHORT), sparse(SHORT)], "`value` has 2 values in row 1"),
    (lambda x: tfs.fill_missing(x, 0), [sparse(SHORT)], "`x` has 2 values in row 1.*tfs.get"),
    (lambda x: tfs.fill_missing(x, 0.5), [sparse([[2**24 + 1]])], "16777217 exactly. Pass an int"),
    (lambda x: tfs.divide(1, x, on_zero="error"), [sparse([[], [1, 0]])], "`y` is zero in row 1"),
    (lambda x: tfs.multiply(x, 2**32), [sparse([[2**31]])], "too large for int64"),
    (lambda x: tfs.subtract(x, 1), [sparse([[-(2**63)]])], "too large for int64"),
    (tfs.reduce_sum, [sparse([[], [2**62, 2**62]])], "sum of row 1 is too large for int64"),
    (lambda x: tfs.map_values(lambda v: v[1:], x), [INTS], "returned 1 values for 2"),
    (lambda x, n: tfs.from_dense(x, lengths=n), [MATRIX, dense([1, 3])], "is 3 in row 1"),
    (tfs.slice, [sparse(SHORT), sparse(SHORT)], "`start` has 2 values in row 1"),
    (tfs.slice, [INTS, dense([1])], "`x` has 2 rows but `start` has 1"),
    (tfs.isin, [INTS, sparse([[1]])], "`x` has 2 rows but `values` has 1"),
    (lambda x, y: tfs.value_for_key(x, y, 1), [ragged(SHORT), ragged(LONG)], "values in `keys`"),
    (tfs.diff, [sparse([[-(2**63), 1]])], "too large for int64"),
    (tfs.cumsum, [sparse([[2**62, 2**62, -(2**62)]])], "too large for int64"),
    (lambda x: tfs.time_part(x, "day"), [sparse([[], [float("nan")]])], "nan in row 1"),
    (lambda x: tfs.cross([x, x, x], 9), [ragged([[], [1] * 300])], "row 1 has 27000000 comb"),
    (lambda x, y: tfs.cross([x, y], 9), [INTS, dense([1])], "has 2 rows but .* has 1"),
    (tfs.reduce_mean, [tf.ragged.constant([[], [[1, 2], [3]]])], "row 1 .* of 1 and of 2 values"),
    (tfs.left_align, [tf.SparseTensor([[0, 1]] * 2, [1, 2], [1, 2])], r"two entries at \[0, 1\]"),
]


@pytest.mark.parametrize(("call", "message"), WHILE_TRACING)
def test_refused_while_tracing(call, message):
    with pytest.raises(tfs.Error, match=message):
        trace(call)


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize(("function", "tensors", "message"), WHILE_RUNNING)
def test_refused_while_running(function, tensors, message, mode):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        mode(function)(*tensors)


STOCK_IDS = {
    "buckets": lambda text: tft.apply_buckets(tfs.map_values(tf.strings.length, text), [[2.0]]),
    "hashes": lambda text: tft.hash_strings(text, 5),
    "crosses": lambda text: tf.sparse.cross_hashed([text, text], 5),
    "among others": lambda text: tfs.concat([tfs.positions(text), tft.hash_strings(text, 5)]),
    "sliced": lambda text: tfs.to_ragged(STOCK_IDS["buckets"](text))[:, :2].to_sparse(),
    "aligned": lambda text: tft.sparse_tensor_left_align(STOCK_IDS["buckets"](text)),
}
FILLS_WITH_0 = {
    "pad": (lambda x, **given: tfs.pad(x, 2, **given), "value"),
    "to_dense": (lambda x, **given: tfs.to_dense(x, 2, **given), "value"),
    "reduce_min": (tfs.reduce_min, "default"),
    "reduce_max": (tfs.reduce_max, "default"),
}


@pytest.mark.parametrize("source", STOCK_IDS)
@pytest.mark.parametrize("name", FILLS_WITH_0)
def test_stock_ids_are_not_filled_with_0_unasked(name, source):
    function, argument = FILLS_WITH_0[name]
    with pytest.raises(tfs.Error, match=f"tfs.{name}: .* 0 is a real token.* {argument}=-1"):
        trace(lambda text: function(STOCK_IDS[source](text)), TEXT)
    filled = traced(lambda text: function(STOCK_IDS[source](text), **{argument: -1}))(TEXT)
    assert lists(filled)[1] in (-1, [-1, -1])


def test_our_ids_and_numbers_picked_by_stock_ids_are_padded_with_0():
    def padded(text):
        picked = tfs.map_values(lambda i: tf.gather(np.arange(5), i), tft.hash_strings(text, 5))
        sliced = tfs.to_ragged(tfs.cross([text, text], 5))[:, :1]
        return tfs.concat([tfs.pad(picked, 1), tfs.pad(sliced, 1)])

    assert lists(traced(padded)(TEXT))[1] == [0, 0]


def test_the_ids_of_a_stock_vocabulary_are_not_padded_with_its_first_token():
    def preprocessing_fn(inputs):
        return {"ids": tfs.to_dense(tft.compute_and_apply_vocabulary(inputs["tags"]), 3)}

    with pytest.raises(tfs.Error, match="0 is a real token"):
        tfs.testing.transform(preprocessing_fn, [{"tags": ["a", "a", "a"]}, {"tags": ["a"]}])


def test_a_negative_length_that_is_known_only_at_run_time():
    with pytest.raises(tf.errors.InvalidArgumentError, match="`length` is -2"):
        traced(tfs.truncate)(INTS, tf.constant(-2))


def test_map_values_does_not_hide_an_error_in_the_function():
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        tfs.map_values(tf.math.floordiv, INTS, 0)

"""A failed check reads as our message wherever its graph runs, and fails nothing else."""

import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.support import eager, lists, ragged, run_stock, traced
from tft_sparse.rows import checks

MESSAGE = r"assertion failed: \[tfs.fill_missing: `x` has 2 values in row 0"
SPEC = tf.RaggedTensorSpec([None, None], tf.int64)


def filled(x):
    return tfs.fill_missing(x, 0)


def test_in_a_function():
    with pytest.raises(tf.errors.InvalidArgumentError, match=MESSAGE):
        traced(filled)(ragged([[1, 2]]))


def test_in_a_saved_model_and_only_for_the_output_that_needs_it(tmp_path):
    module = tf.Module()
    module.filled = tf.function(filled, input_signature=[SPEC])
    module.lengths = tf.function(lambda x: (filled(x), tfs.lengths(x))[1], input_signature=[SPEC])
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert lists(loaded.lengths(ragged([[1, 2]]))) == [2]
    with pytest.raises(tf.errors.InvalidArgumentError, match=MESSAGE):
        loaded.filled(ragged([[1, 2]]))


def test_under_stock_tft(tmp_path):
    spec = {"row": tf.io.FixedLenFeature([], tf.int64), "x": tf.io.VarLenFeature(tf.int64)}
    with pytest.raises(Exception, match=MESSAGE):
        run_stock(lambda f: {"y": filled(f["x"])}, [{"row": 0, "x": [1, 2]}], spec, tmp_path)


@pytest.mark.parametrize("mode", [eager, traced])
def test_the_message_can_be_read_back_whatever_it_quotes(mode):
    text = 'é "it\'s" \\n [0]\n'

    def fail(texts):
        return checks.fail_if(texts != "", "got {}", lambda first: [tf.gather(texts, first)])

    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        mode(fail)(tf.constant(["", text]))
    assert checks.message_of(raised.value) == f"tfs: got {text}"


def test_another_failure_is_not_taken_for_a_check():
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        traced(tf.strings.to_number)(tf.constant(["a"]))
    assert checks.message_of(raised.value) is None

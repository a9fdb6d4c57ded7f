"""The row model's alignment check, its forms, and what it carries from tensor to tensor."""

import itertools

import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.support import dense, lists, ragged, run_stock, sparse, trace, traced
from tft_sparse.rows import ids, rows
from tft_sparse.rows.partitions import Partition


def with_indices(indices, nrows=2):
    indices = tf.reshape(tf.constant(indices, tf.int64), [-1, 2])
    return tf.SparseTensor(indices, tf.range(len(indices), dtype=tf.int64), [nrows, 3])


def accepts(function, *tensors):
    try:
        function(*tensors)
    except tf.errors.InvalidArgumentError as error:
        assert "is not left-aligned" in error.message
        return False
    return True


def test_the_check_accepts_exactly_the_left_aligned_tensors():
    places = list(itertools.product(range(-1, 3), range(3)))
    alone = traced(tfs.lengths)
    for count in range(3):
        for indices in itertools.product(places, repeat=count):
            lengths = [sum(row == at for row, _ in indices) for at in range(2)]
            aligned = [(at, place) for at in range(2) for place in range(lengths[at])]
            x = with_indices(indices)
            assert accepts(alone, x) == (list(indices) == aligned), indices


def test_the_check_names_the_function_and_the_feature_at_fault():
    check = traced(lambda x, y: tfs.add(tfs.pad(x, 1), y))
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"tfs.add: `y` is .* row 1, position 2"
    ):
        check(sparse([[1], [2]]), with_indices([[0, 0], [1, 2]]))


def test_one_of_many_features_is_served_without_the_others(tmp_path):
    def preprocessing_fn(inputs):
        return tfs.compute_and_apply_vocabulary(inputs)

    names = "abcdefghij"
    spec = dict.fromkeys(names, tf.io.VarLenFeature(tf.int64))
    spec["row"] = tf.io.FixedLenFeature([], tf.int64)
    output, _ = run_stock(
        preprocessing_fn, [{name: [0] for name in names} | {"row": 0}], spec, tmp_path, []
    )
    layer = output.transform_features_layer()
    assert lists(layer({"a": sparse([[0]]), "row": dense([0])})["a"]) == [[2]]


def test_the_check_on_an_analyzers_input_survives_the_graph_optimizer():
    total = traced(lambda x: tf.reduce_sum(rows.read(x).checked_values()))
    assert not accepts(total, with_indices([[0, 1]]))


def test_a_chain_of_mappers_checks_alignment_once():
    graph = trace(lambda x: tfs.lengths(tfs.unique(tfs.pad(x, 2))) + tfs.lengths(x), sparse([[1]]))
    assert [op.type for op in graph.graph.get_operations()].count("MapDefun") == 1


def test_a_feature_and_what_was_mapped_from_it_need_no_pairing():
    graph = trace(lambda x: tfs.add(tfs.multiply(x, 2), x), sparse([[0.5]]))
    assert [op.type for op in graph.graph.get_operations()].count("MapDefun") == 1


def test_a_check_runs_only_for_the_outputs_that_need_it():
    x, dummy = sparse([[1, 2]]), sparse([[0, 0, 0]])
    asked = traced(lambda x, y: {"ratio": tfs.divide(x, y), "n": tfs.lengths(x)}["n"])
    assert lists(asked(x, dummy)) == [2]


FORMS = {
    "nrows": 4,
    "splits": [0, 0, 2, 3, 3],
    "lengths": [0, 2, 1, 0],
    "row_ids": [1, 1, 2],
    "positions": [0, 1, 0],
    "indices": [[1, 0], [1, 1], [2, 0]],
    "dense_shape": [4, 2],
}


@pytest.mark.parametrize("given", ["splits", "lengths", "nrows row_ids", "nrows indices"])
def test_each_form_of_a_partition_gives_all_the_others(given):
    for wanted, expected in FORMS.items():
        partition = Partition(
            **{form: tf.constant(FORMS[form], tf.int64) for form in given.split()}
        )
        assert lists(getattr(partition, wanted)) == expected


def test_a_width_wider_than_the_rows_comes_out_tight():
    assert lists(tfs.add(with_indices([[0, 0]]), 1)) == [[1], []]


def test_types_that_cannot_be_written_come_out_writable():
    for dtype, written in [(tf.int32, tf.int64), (tf.bool, tf.int64), (tf.float16, tf.float32)]:
        result = tfs.to_ragged(tf.cast(ragged([[1], []]), dtype).with_row_splits_dtype(tf.int32))
        assert (result.dtype, result.row_splits.dtype) == (written, tf.int64)


def test_uniform_row_lengths_become_ordinary_lists():
    outer = tf.RaggedTensor.from_uniform_row_length(dense([1, 2, 3, 4]), 2)
    inner = tf.RaggedTensor.from_row_lengths(dense([[1, 2], [3, 4]]), [2, 0])
    assert tfs.add(outer, 1).shape.as_list() == [2, None]
    assert tfs.add(inner, 1).shape.as_list() == [2, None, None]
    assert lists(tfs.add(inner, 1)) == [[[2, 3], [4, 5]], []]


def bounds(feature):
    found = ids.id_range_of(rows.values_of(feature))
    return found and (int(found.low), int(found.high))


def test_a_graph_names_the_vocabulary_of_its_ids():
    with tf.Graph().as_default():
        x, id_range = (
            tf.constant([2], tf.int64),
            ids.known_range(4, vocabulary="é/1", num_oov_buckets=3),
        )
        names = [ids.with_id_range(x, id_range).op.name for _ in range(2)]
        assert list(map(ids.vocabulary_of, [*names, x.op.name])) == [("é/1", 3), ("é/1", 3), None]


def test_an_id_range_widens_to_what_joins_the_ids():
    x, y = ragged([[2], []]), ragged([[9], []])
    ids.set_id_range(x.values, ids.IdRange(*tf.constant([1, 4], tf.int64)))
    assert bounds(tfs.pad(x, 2)) == (0, 4)
    assert bounds(tfs.fill_missing(x, 7)) == (1, 7)
    assert bounds(tfs.concat([x, tfs.get(x, 0, -1)])) == (-1, 4)
    assert bounds(tfs.concat([x, y])) is bounds(tfs.add(x, 1)) is None
    assert bounds(tfs.fill_missing(x, 0.5)) is None

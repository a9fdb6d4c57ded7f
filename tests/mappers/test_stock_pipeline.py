"""What goes wrong with stock spellings under tft_beam comes out right with the mappers."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.support import NAN, assert_same, entries, lists, run_stock, sparse

COLUMNS = {
    "tokens": [["a", "b", "a"], ["b", "a", "c"], [], ["a"], []],
    "clicks": [[6], [], [9], [1, 2, 3, 4], []],
    "views": [[], [2], [3], [0], []],
    "price": [[NAN], [-1.0, -3.0], [], [2.0], []],
}
PIXELS = [{(0, 0, 0): 0.0, (31, 95, 2): 1.0}, {}, {(5, 6, 1): 0.5}, {(0, 1, 0): 2.0}, {}]
SPEC = {
    "row": tf.io.FixedLenFeature([], tf.int64),
    "tokens": tf.io.VarLenFeature(tf.string),
    "clicks": tf.io.VarLenFeature(tf.int64),
    "views": tf.io.VarLenFeature(tf.int64),
    "price": tf.io.VarLenFeature(tf.float32),
    "heights": tf.io.SparseFeature(["height"], "mass", tf.float32, [32]),
    "image": tf.io.SparseFeature(["y", "x", "channel"], "pixel", tf.float32, [32, 96, 3]),
}
VARIANTS = [(False, 1), (True, 100)]


def preprocessing_fn(inputs):
    clicks, image = inputs["clicks"], inputs["image"]
    ids = tft.compute_and_apply_vocabulary(inputs["tokens"], vocab_filename="tokens")
    width = tft.max(tfs.lengths(ids))
    matrix = tfs.to_dense(ids, width, value=-1)
    product = tfs.multiply(matrix, tfs.mask(ids, width))
    odd = tfs.map_values(lambda v: v % 2 == 1, clicks)
    narrow = tf.RaggedTensor.from_sparse(clicks, row_splits_dtype=tf.int32)
    axes, pixels = tfs.coo.to_lists(image)
    wide = tfs.coo.annotate(tf.sparse.retain(clicks, clicks.values > 2), [width + 1])
    return {
        "row": inputs["row"],
        "ids": ids,
        "same_ids": tfs.to_sparse(ids),
        "padded": tfs.pad(ids, 2, value=9),
        "matrix": matrix,
        "back": tfs.from_dense(matrix, lengths=tfs.lengths(ids)),
        "product": product,
        "scaled": tft.scale_by_min_max(tfs.reduce_sum(product), 0, 3),
        "kept": tfs.boolean_mask(clicks, odd),
        "retained": tfs.left_align(tf.sparse.retain(clicks, clicks.values > 2)),
        "joined": tfs.concat([clicks, inputs["views"]]),
        "last": tfs.truncate(clicks, 2, keep="last"),
        "rate": tfs.divide(clicks, inputs["views"]),
        "by_row": tfs.divide(clicks, inputs["row"] + 1),
        "nan_by_zero": tfs.divide(inputs["price"], 0),
        "mean": tfs.reduce_mean(inputs["price"]),
        "max": tfs.reduce_max(inputs["price"]),
        "odd": odd,
        "narrow": tfs.add(narrow, 0),
        "uniform": tfs.to_ragged(tf.RaggedTensor.from_tensor(tfs.to_dense(clicks, 1))),
        "image": tfs.coo.from_lists(axes, pixels, [32, 96, 3]),
        "doubled": tfs.coo.add(image, image),
        "squared": tfs.coo.multiply(inputs["heights"], inputs["heights"]),
        "wide": tfs.coo.add(wide, wide),
    }


EXPECTED = {
    "same_ids": [[0, 1, 0], [1, 0, 2], [], [0], []],
    "padded": [[0, 1, 0], [1, 0, 2], [9, 9], [0, 9], [9, 9]],
    "matrix": [[0, 1, 0], [1, 0, 2], [-1, -1, -1], [0, -1, -1], [-1, -1, -1]],
    "back": [[0, 1, 0], [1, 0, 2], [], [0], []],
    "product": [[0, 1, 0], [1, 0, 2], [0, 0, 0], [0, 0, 0], [0, 0, 0]],
    "scaled": [1, 3, 0, 0, 0],
    "kept": [[], [], [9], [1, 3], []],
    "retained": [[6], [], [9], [3, 4], []],
    "joined": [[6], [2], [9, 3], [1, 2, 3, 4, 0], []],
    "last": [[6], [], [9], [3, 4], []],
    "rate": [[], [], [3], [0, 0, 0, 0], []],
    "by_row": [[6], [], [3], [0.25, 0.5, 0.75, 1], []],
    "nan_by_zero": [[NAN], [0, 0], [], [0], []],
    "mean": [0, -2, 0, 2, 0],
    "max": [0, -1, 0, 2, 0],
    "odd": [[0], [], [1], [1, 0, 1, 0], []],
    "narrow": COLUMNS["clicks"],
    "uniform": [[6], [0], [9], [1], [0]],
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rows = []
    for number, pixels in enumerate(PIXELS):
        y, x, channel = np.array(list(pixels), np.int64).reshape(-1, 3).T
        image = {"y": y, "x": x, "channel": channel, "pixel": list(pixels.values())}
        image |= {"height": y, "mass": image["pixel"]}
        rows.append({"row": number, **image, **{key: COLUMNS[key][number] for key in COLUMNS}})
    return run_stock(preprocessing_fn, rows, SPEC, tmp_path_factory.mktemp("stock"), VARIANTS)


@pytest.mark.parametrize("name", EXPECTED)
def test_written_rows(run, name):
    for written in run[1].values():
        assert_same(lists(written[name]), EXPECTED[name])


def test_positions_are_written_and_read_back(run):
    for written in run[1].values():
        assert entries(written["image"]) == PIXELS
        assert entries(written["doubled"]) == [{k: 2 * v for k, v in r.items()} for r in PIXELS]
        assert entries(written["wide"]) == [{(0,): 12}, {}, {(0,): 18}, {(2,): 6, (3,): 8}, {}]
        assert entries(written["squared"]) == [{k[:1]: v * v for k, v in r.items()} for r in PIXELS]
        shapes = [lists(written[name].dense_shape) for name in ("image", "doubled", "wide")]
        assert shapes == [[5, 32, 96, 3], [5, 32, 96, 3], [5, 4]]


def test_a_learned_width_is_fixed_in_the_schema(run):
    spec = run[0].transformed_feature_spec()
    assert spec["matrix"].shape == spec["product"].shape == [3]


def test_the_range_of_stock_ids_is_written_under_every_name(run):
    domains = {name: (each.min, each.max) for name, each in run[0].transformed_domains().items()}
    unchanged = dict.fromkeys(["ids", "same_ids", "matrix", "back"], (-1, 2))
    assert domains == unchanged | {"padded": (-1, 9)}


def test_an_omitted_input_at_serving_fires_no_check(run):
    blank = tf.sparse.from_dense(tf.zeros([2, 32, 96, 3]))
    given = {"clicks": sparse([[1, 2, 3], [4, 5]]), "image": blank}
    given["heights"] = tf.sparse.from_dense(tf.zeros([2, 32]))
    served = run[0].transform_features_layer()(given)
    assert lists(served["last"]) == [[2, 3], [4, 5]]
    assert "rate" not in served

"""float64 outputs are written as float32, and never with a large value changed unasked."""

import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.job.jobs import rows_of, run


def function(x):
    doubles = tf.cast(x["n"], tf.float64)
    return {
        "list": doubles,
        "dense": tf.sparse.to_dense(doubles)[:, 0],
        "ragged": tf.RaggedTensor.from_sparse(doubles),
        "small": doubles / 1e9,
    }


def test_small_values_round_and_large_ones_that_fit_pass_but_serving_refuses_others(tmp_path):
    output = run(tmp_path, {"n": [2**24 - 1, 2**30]}, function)
    assert [row["dense"] for row in rows_of(output)] == [2**24 - 1, 2**30]
    assert rows_of(output)[1]["small"] == [pytest.approx(2**30 / 1e9)]
    with pytest.raises(tfs.Error, match=r"'dense' as float32 .* One value is -16777217"):
        tfs.load_transform(output, features="dense")([{"n": -(2**24) - 1}])
    assert tfs.load_transform(output, features="small")([{"n": 2**24 + 1}]).keys() == {"small"}


def test_every_output_that_would_change_is_named():
    rows = [{"n": 1}, {"n": 20000003}]
    with pytest.raises(tfs.Error, match=r"^Writing 'dense', 'list', 'ragged' as .*int64.*allow_r"):
        tfs.testing.transform(function, rows)
    with pytest.raises(tfs.Error, match=r"^Writing 'list' as .*\n.* n=\[20000003\]"):
        tfs.testing.transform(function, rows, allow_rounding="dense,ragged")
    assert tfs.testing.transform(function, rows, allow_rounding="all")[1]["list"] == [20000004]
    with pytest.raises(tfs.Error, match="'typo', which is not an output"):
        tfs.testing.transform(function, rows, allow_rounding="typo")


@pytest.mark.parametrize(
    ("compute", "rounded"),
    [
        (tfs.reduce_mean, 1700000000.0),
        (lambda t: tfs.divide(t, 1), [1700000000.0, 1700000000.0]),
        (lambda t: tfs.to_dense(tfs.add(t, 0.5), 1), [1700000000.0]),
    ],
)
def test_a_float_made_from_large_integers_is_not_rounded_unasked(compute, rounded):
    def function(x):
        return {"y": compute(x["t"])}

    rows = [{"t": [1700000001, 1700000021]}]
    with pytest.raises(tfs.Error, match=r"^Writing 'y' as float32"):
        tfs.testing.transform(function, rows)
    assert tfs.testing.transform(function, rows, allow_rounding="y") == [{"y": rounded}]


def test_a_positional_output_keeps_its_positions_when_it_is_converted():
    def positional(x):
        grid = tfs.coo.from_lists([x["at"]], x["v"], [9])
        return {"y": tfs.coo.annotate(tf.cast(grid, tf.float64), [9])}

    (plain,) = tfs.testing.transform(
        lambda x: {"y": tfs.coo.from_lists([x["at"]], x["v"], [9])}, [{"at": [7], "v": [0.5]}]
    )
    assert tfs.testing.transform(positional, [{"at": [7], "v": [0.5]}]) == [plain]

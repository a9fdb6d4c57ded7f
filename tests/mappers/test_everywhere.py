"""The references on one table of odd rows: in our job, under stock tft_beam, and served."""

import random

import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.mappers import references
from tests.support import assert_same, lists, run_stock

N = 2
SOURCE = random.Random(0)
LENGTHS = [0, 1, 40, *SOURCE.choices([0, 1, 2, 3, 5], k=26), 0]
COLUMNS = {
    f"{dtype.name}{suffix}": [SOURCE.choices(values, k=length) for length in lengths]
    for dtype, values in references.VALUES.items()
    for suffix, lengths in [("", LENGTHS), ("_parallel", LENGTHS), ("_free", LENGTHS[::-1])]
}
COLUMNS["vectors"] = references.random_vectors(SOURCE, LENGTHS, tf.float32)
ROWS = [{"row": at, **{name: COLUMNS[name][at] for name in COLUMNS}} for at in range(len(LENGTHS))]

# The columns that a case reads, the mapper and its model.
CASES = {}
for name, (dtypes, mapper, model) in references.UNARY.items():
    CASES[name] = (
        [dtypes[-1].name],
        lambda x, mapper=mapper: mapper(x, tf.constant(N, tf.int64)),
        lambda row, model=model: model(row, N),
    )
for name, case in (references.PAIRED | references.PARALLEL).items():
    CASES[f"{name} of two"] = (["int64", "float32_parallel"], *case)
for name, (dtypes, *case) in references.FREE.items():
    CASES[f"{name} of two"] = ([dtypes[0].name, f"{dtypes[-1].name}_free"], *case)
for name, case in references.VECTORS.items():
    CASES[f"{name} of vectors"] = (["vectors"], *case)


def preprocessing_fn(inputs):
    outputs = {name: case[1](*(inputs[x] for x in case[0])) for name, case in CASES.items()}
    return outputs | {"row": inputs["row"]}


def assert_as_references(features):
    for name, (columns, _, model) in CASES.items():
        expected = list(map(model, *(COLUMNS[column] for column in columns)))
        assert_same([name, lists(features[name])], [name, expected])


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("job"))
    large = ["add", "subtract", "multiply", "divide", "divide and drop"]
    tfs.run(ROWS, folder, preprocessing_fn, allow_rounding=[f"{name} of two" for name in large])
    return folder


def test_in_our_job(output):
    (written,) = tfs.load_dataset(output, batch_size=len(ROWS), shuffle=False)
    assert_as_references(written)


def test_served(output):
    assert_as_references(tfs.load_transform(output)(ROWS))


def test_under_stock_tft(tmp_path):
    spec = {
        name: tf.io.VarLenFeature(tf.as_dtype(name.split("_")[0]))
        for name in COLUMNS
        if name != "vectors"
    }
    spec["row"] = tf.io.FixedLenFeature([], tf.int64)
    partitions = [tf.io.RaggedFeature.RowLengths("widths")]
    spec["vectors"] = tf.io.RaggedFeature(tf.float32, "components", partitions, tf.int64)
    examples = [
        {name: row[name] for name in row if name != "vectors"}
        | {"components": [v for vector in row["vectors"] for v in vector]}
        | {"widths": list(map(len, row["vectors"]))}
        for row in ROWS
    ]
    (written,) = run_stock(preprocessing_fn, examples, spec, tmp_path, [(True, 7)])[1].values()
    assert_as_references(written)

"""For one schema.pbtxt, the function gets the tensors that tfx-bsl gives stock TFT."""

import json

import pytest
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform.tf_metadata import schema_utils
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder
from tfx_bsl.public import tfxio

import tft_sparse as tfs
from tests.job.jobs import rows_of
from tft_sparse import tables
from tft_sparse.schema import tfmd
from tft_sparse.transform import arrow_inputs, graphs, representations


def tensor(name, body):
    return f'tensor_representation {{ key: "{name}" value {{ {body} }} }}'


def group(*tensors):
    return f'tensor_representation_group {{ key: "" value {{ {" ".join(tensors)} }} }}'


def ragged(column, *partitions, rest=""):
    axes = "".join(f"partition {{ {each} }}" for each in partitions)
    return f'ragged_tensor {{ feature_path {{ step: "{column}" }} {axes} {rest} }}'


def dense(column, default, size=None):
    shape = f"dim {{ size: {size} }}" if size else ""
    return f'dense_tensor {{ column_name: "{column}" shape {{ {shape} }} {default} }}'


SCHEMA = """
    feature { name: "plain" type: BYTES }
    feature { name: "fixed" type: INT shape { dim { size: 2 } } presence { min_fraction: 1 } }
    feature { name: "gone" type: INT lifecycle_stage: DEBUG_ONLY }
    feature { name: "y" type: INT int_domain { min: 0 max: 9 } }
    feature { name: "x" type: INT }
    feature { name: "pixel" type: FLOAT }
    sparse_feature {
      name: "image" index_feature { name: "y" } index_feature { name: "x" }
      value_feature { name: "pixel" } is_sorted: true
    }
    feature { name: "n" type: INT }
    feature { name: "pair" type: FLOAT }
    feature { name: "word" type: BYTES }
    feature { name: "items" type: INT }
    feature { name: "sizes" type: INT }
    feature { name: "codes" type: INT }
""" + group(
    tensor("n", dense("n", "default_value { int_value: 7 }")),
    tensor("renamed", dense("pair", "default_value { float_value: 0.5 }", 2)),
    tensor("word", dense("word", r'default_value { bytes_value: "\377" }')),
    tensor("items", ragged("items")),
    tensor("as_list", 'varlen_sparse_tensor { column_name: "items" }'),
    tensor("short", ragged("codes", rest="row_partition_dtype: INT32")),
    tensor("vectors", ragged("items", "uniform_row_length: 2")),
    tensor("nested", ragged("items", 'row_length: "sizes"', "uniform_row_length: 2")),
    tensor(
        "grid",
        ragged("items", "uniform_row_length: 2", 'row_length: "sizes"', "uniform_row_length: 2"),
    ),
)
ROWS = [
    {"plain": ["a"], "fixed": [1, 2], "y": [0, 9], "x": [5, 1], "pixel": [1.5, 2.5], "n": [4]}
    | {"pair": [1.0, 2.0], "word": ["w"], "items": [1, 2, 3, 4, 5, 6], "sizes": [1, 2]},
    {"fixed": [3, 4], "codes": [1]},
    {"fixed": [5, 6], "y": [2], "x": [0], "pixel": [3.0], "items": [7, 8], "sizes": [0, 1]},
]


def example(row):
    kinds = {int: "int64_list", float: "float_list", str: "bytes_list"}
    features = {
        name: {kinds[type(x[0])]: {"value": [v.encode() if isinstance(v, str) else v for v in x]}}
        for name, x in row.items()
    }
    return tf.train.Example(features={"feature": features}).SerializeToString()


def write(folder, schema, rows):
    (folder / "schema.pbtxt").write_text(schema)
    (folder / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(folder / "rows.jsonl"), str(folder / "schema.pbtxt")


def plain(tensors):
    return {name: [x.numpy().tolist() for x in graphs.flat(y)] for name, y in tensors.items()}


@pytest.mark.parametrize("more", ["", "represent_variable_length_as_ragged: true"])
def test_the_tensors_are_those_of_tfx_bsl(tmp_path, more):
    schema = tfmd.parse(SCHEMA + more)
    adapter = tfxio.TFExampleBeamRecord("test", ["test"], schema).TensorAdapter()
    decoder = ExamplesToRecordBatchDecoder(schema.SerializeToString())
    stock = adapter.ToBatchTensors(decoder.DecodeBatch(list(map(example, ROWS))))

    path, schema_path = write(tmp_path, SCHEMA + more, ROWS)
    table = tables.open_table(path, tables.ReadOptions(schema=schema_path))
    assert representations.specs(table.columns) == adapter.TypeSpecs()
    (rows,) = table.read(*table.plan(list(table.columns), 1), list(table.columns))
    ours = {
        name: arrow_inputs.Tensors(rows.batch, table.columns).of_input(input)
        for name, input in representations.inputs(table.columns).items()
    }
    assert plain(ours) == plain(stock)


def test_feature_lists_are_ragged_even_beside_a_context_feature_of_their_name(tmp_path):
    lists = 'feature { name: "n" type: INT } feature { name: "m" type: INT }'
    (tmp_path / "schema.pbtxt").write_text(
        f'feature {{ name: "n" type: INT }} feature {{ name: "##SEQUENCE##" type: STRUCT '
        f"struct_domain {{ {lists} }} }}" + group(tensor("steps", ragged('##SEQUENCE##" step: "n')))
    )
    steps = {"feature": [{"int64_list": {"value": x}} for x in ([1, 2], [], [3])]}
    record = tf.train.SequenceExample(
        context={"feature": {"n": {"int64_list": {"value": [9]}}}},
        feature_lists={"feature_list": {"n": steps, "m": steps}},
    )
    with tf.io.TFRecordWriter(path := str(tmp_path / "rows.tfrecord")) as writer:
        writer.write(record.SerializeToString())
    tfs.run(path, tmp_path / "out", schema=tmp_path / "schema.pbtxt")
    nested = [[1, 2], [], [3]]
    assert rows_of(tmp_path / "out") == [{"n": [9], "steps": nested, "##SEQUENCE##.m": nested}]


def function(x):
    return {
        "image": tft.scale_to_0_1(x["image"]),
        "n": x["n"] + 1,
        "renamed": x["renamed"] - tft.mean(x["renamed"]),
        "first": x["items"].to_tensor(shape=[None, 1]),
        "nested": x["nested"],
    }


def test_the_fit_later_data_and_both_ways_of_serving_agree(tmp_path):
    path, schema = write(tmp_path, SCHEMA, ROWS)
    first, second = tmp_path / "first", tmp_path / "second"
    tfs.run(path, first, function, schema=schema)
    tfs.run(path, second, transform=first)
    (written,), (again,) = (tfs.load_dataset(out, batch_size=9) for out in (first, second))
    assert written["n"].numpy().tolist() == [5, 8, 8]
    assert written["image"].values.numpy().tolist() == pytest.approx([0, 2 / 3, 1])
    assert written["nested"][2].to_list() == [[], [[7, 8]]]
    assert plain(again) == plain(written)

    examples = list(map(example, ROWS))
    stock = tft.TFTransformOutput(str(second))
    theirs = schema_utils.schema_as_feature_spec(tfmd.parse(SCHEMA)).feature_spec
    assert stock.raw_feature_spec() == theirs
    served = stock.transform_features_layer()(tf.io.parse_example(examples, theirs))
    assert all(plain(served)[name] == plain(written)[name] for name in ("n", "first", "nested"))
    assert plain(served)["image"][:2] == plain(written)["image"][:2]
    for request in (ROWS, examples):
        served = plain(tfs.load_transform(second)(request))
        assert served.pop("image")[:2] == plain(written)["image"][:2]
        assert served.items() <= plain(written).items()


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("image", {"y": [1], "x": [1, 2], "pixel": [1.0]}, "one index in `x` for each value"),
        ("image", {"y": [10], "x": [1], "pixel": [1.0]}, "`y` outside its shape"),
        ("renamed", {"pair": [1.0]}, "needs 2 value"),
        ("vectors", {"items": [1]}, "multiple of 2"),
        ("nested", {"items": [1, 2], "sizes": [2]}, "`sizes` that do not add up"),
        ("nested", {"items": [1, 2], "sizes": [2, -1]}, "`sizes` that do not add up"),
    ],
)
def test_rows_that_make_no_such_tensor(tmp_path, name, row, message):
    path, schema = write(tmp_path, SCHEMA, [{}, row])
    columns = [column for column in ROWS[0] if column != "fixed"]
    table = tables.open_table(path, tables.ReadOptions(schema=schema, columns=columns))
    (rows,) = table.read(*table.plan(columns, 1), columns)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tensors = arrow_inputs.Tensors(rows.batch, table.columns)
        tensors.of_input(representations.inputs(table.columns)[name])


INT = 'feature { name: "i" type: INT }'


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (group(tensor("t", ragged("nope"))), "made of 'nope', which is not a feature"),
        (INT + group(tensor("t", "")), "is empty"),
        (INT + group(tensor("t", ragged("i", ""))), "needs a row_length"),
        (INT + group(tensor("t", dense("i", "default_value { float_value: 1 }"))), "float_value"),
        (
            'feature { name: "i" type: INT int_domain { min: 1 max: 5 } }'
            'sparse_feature { name: "s" index_feature { name: "i" } value_feature { name: "i" } }',
            "needs min 0",
        ),
        (
            'feature { name: "r" type: STRUCT struct_domain { sparse_feature { name: "s" } } }',
            "holds a sparse_feature",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, schema, message):
    path, schema = write(tmp_path, schema, [{}])
    with pytest.raises(tfs.Error, match=message):
        tables.open_table(path, tables.ReadOptions(schema=schema))

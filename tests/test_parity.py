"""Every way in gives the same features: the fit, `--transform` in each format, and each request."""

import collections
import functools
import json
import struct

import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.loading.shop import to_list
from tests.parity import formats
from tests.parity.tables import Table

NESTED = ["parquet", "feather", "avro", "json", "jsonl"]
FLAT = ["orc", "delta", "csv", "tfrecord"]


def preprocessing_fn(inputs):
    """Every column as it arrived. A float64 is stored as its bits, so that no rounding hides."""
    outputs = {"ids": tfs.compute_and_apply_vocabulary(inputs["tags"], name="tags")}
    for name, x in inputs.items():
        if x.dtype == tf.float64:
            x = tfs.map_values(
                lambda y: tf.bitcast(
                    tf.where(tf.math.is_nan(y), -y.dtype.max * tf.ones_like(y), y), tf.int64
                ),
                x,
            )
        outputs[name] = x
    return outputs


def expected(table):
    def stored(value, type):
        if isinstance(value, list):
            return [stored(item, type) for item in value]
        if type != "double":
            return value
        return struct.unpack("q", struct.pack("d", value if value == value else -tf.float64.max))[0]

    columns = {
        leaf.name: [stored(leaf.of(row), leaf.type) for row in table.rows] for leaf in table.leaves
    }
    columns |= {
        leaf.name: [x for (x,) in columns[leaf.name]] for leaf in table.leaves if leaf.is_required
    }
    counts = collections.Counter(token for row in columns["tags"] for token in row)
    ranked = sorted(counts, key=lambda token: (counts[token], token), reverse=True)
    columns["ids"] = [[2 + ranked.index(token) for token in row] for row in columns["tags"]]
    return {name: repr(rows) for name, rows in columns.items()}  # As text, NaN equals itself.


def spelt(batch):
    return {name: repr(to_list(tensor)) for name, tensor in batch.items()}


def written(output):
    return spelt(tfs.load_dataset(output, batch_size=100).get_single_element())


@pytest.mark.parametrize(
    ("seed", "nested", "fitted_on"), [(1, True, "parquet"), (2, True, "jsonl"), (3, False, "avro")]
)
def test_every_format_and_request_agrees_with_plain_python(seed, nested, fitted_on, tmp_path):
    table, fit = Table(seed, nested), tmp_path / "fit"
    reference = expected(table)
    options = {"fill": {leaf.name: leaf.fill for leaf in table.leaves if leaf.fill is not None}}
    if has_schema := fitted_on == "jsonl":
        options["schema"] = tmp_path / "schema.json"
        options["schema"].write_text(json.dumps(formats.bigquery_schema(table.fields)))
    write = functools.partial(formats.write, table, tmp_path, as_base64=has_schema)
    tfs.run(write(fitted_on), fit, preprocessing_fn, **options)
    assert written(fit) == reference

    for format in sorted(set(NESTED if nested else FLAT) - {fitted_on}):
        tfs.run(write(format), tmp_path / format, transform=fit, batch_check=False)
        assert written(tmp_path / format) == reference, format

    transform = tfs.load_transform(fit)
    requests = formats.in_memory(table)
    requests |= {"tensors": formats.tensors(table), "examples": formats.examples(table)}
    for form, request in requests.items():
        assert spelt(transform(request)) == reference, form

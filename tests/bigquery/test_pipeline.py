"""The example job, from the stand-in server to records that stock TensorFlow reads."""

import datetime
import decimal
import json
import pathlib
import runpy

import pyarrow as pa
import tensorflow as tf

PIPELINES = pathlib.Path(__file__).parents[2] / "pipelines"
LINE = pa.struct({"sku": pa.string(), "quantity": pa.int64(), "amount": pa.decimal128(38, 9)})


def written(output):
    records = tf.data.TFRecordDataset([str(path) for path in output.rglob("*.tfrecord")])
    features = (tf.train.Example.FromString(record.numpy()).features.feature for record in records)
    rows = (
        {k: [*f.int64_list.value, *f.float_list.value] for k, f in row.items()} for row in features
    )
    return sorted(rows, key=lambda row: row["order_id"])


def test_the_table_and_its_export_give_the_same_records(bigquery, tmp_path):
    orders = [
        json.loads(line) for line in (PIPELINES / "samples/orders.jsonl").read_text().splitlines()
    ]
    for order in orders:
        order["order_id"] = int(order["order_id"])
        order["placed_at"] = datetime.datetime.fromisoformat(
            order["placed_at"].replace(" UTC", "Z")
        )
        for line in order["lines"]:
            line.update(quantity=int(line["quantity"]), amount=decimal.Decimal(line["amount"]))
    schema = {
        "order_id": pa.int64(),
        "placed_at": pa.timestamp("us", "UTC"),
        "coupon": pa.string(),
        "returned": pa.bool_(),
        "lines": pa.list_(LINE),
    }
    bigquery.put("p.shop.orders", pa.Table.from_pylist(orders, pa.schema(schema)))
    main = runpy.run_path(str(PIPELINES / "bigquery_to_tfrecord.py"))["main"]
    main([str(tmp_path / "table"), "bq://p.shop.orders"])
    main([str(tmp_path / "export")])

    rows = written(tmp_path / "table")
    assert rows == written(tmp_path / "export")
    for row, order in zip(rows, orders, strict=True):
        prices = [float(line["amount"] / line["quantity"]) for line in order["lines"]]
        assert row["unit_prices"] == (prices + [0] * 8)[:8]
        assert (row["hour"], row["has_coupon"]) == ([order["placed_at"].hour], ["coupon" in order])

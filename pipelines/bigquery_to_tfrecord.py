"""A nested BigQuery table of orders as training and evaluation TFRecords.

    python pipelines/bigquery_to_tfrecord.py OUTPUT [INPUT] [--where SQL] [Beam options]

INPUT is bq://PROJECT.DATASET.TABLE with the columns in schemas/orders.json, or that table's JSON
export. The default is a synthetic export, so the job runs without a Google account.
"""

import argparse
import pathlib

import tensorflow as tf

import tft_sparse as tfs

LINES = 8
MICROSECONDS_PER_HOUR = 3600 * 10**6


def preprocessing_fn(inputs):
    # The fields of a repeated record arrive as parallel lists.
    skus = tfs.compute_and_apply_vocabulary(inputs["lines.sku"], name="skus", top_k=100_000)
    unit_prices = tfs.divide(inputs["lines.amount"], inputs["lines.quantity"])
    return {
        "order_id": inputs["order_id"],
        "skus": tfs.to_dense(skus, LINES),
        "unit_prices": tfs.to_dense(tfs.map_values(zero_for_nan, unit_prices), LINES),
        "total": tfs.scale_to_z_score(tfs.reduce_sum(inputs["lines.amount"])),
        "hour": inputs["placed_at"] // MICROSECONDS_PER_HOUR % 24,
        "has_coupon": tfs.lengths(inputs["coupon"]),
        "returned": inputs["returned"],
    }


def zero_for_nan(values):
    """A NULL amount keeps its place in the list, as NaN."""
    return tf.where(tf.math.is_nan(values), 0.0, values)


def main(argv=None):
    here = pathlib.Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("output")
    parser.add_argument("input", nargs="?", default=str(here / "samples/orders.jsonl"))
    parser.add_argument("--where", help="a filter on a BigQuery table's rows")
    parser.add_argument("--billing-project", help="the project that pays for the read")
    arguments, beam_args = parser.parse_known_args(argv)
    return tfs.run(
        arguments.input,
        arguments.output,
        preprocessing_fn,
        # An export needs the schema, as it quotes its numbers. A table is held to it.
        schema=here.parent / "schemas/orders.json",
        where=arguments.where,
        billing_project=arguments.billing_project,
        split={"train": 80, "eval": 20},
        split_key="order_id",
        beam_args=beam_args,
    )


if __name__ == "__main__":
    main()

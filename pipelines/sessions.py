"""Shopping sessions: the last events as parallel lists, then a model of who will order.

    python pipelines/sessions.py build/sessions [INPUT]

INPUT is JSON Lines in the form of the OTTO data set. The default is a synthetic sample.
"""

import tensorflow as tf

import tft_sparse as tfs

LAST = 20


def preprocessing_fn(inputs):
    is_order = tfs.map_values(lambda kind: tf.equal(kind, "orders"), inputs["events.type"])
    browsing = tfs.subtract(1, is_order)
    aids, kinds, times = (
        tfs.boolean_mask(inputs[f"events.{field}"], browsing) for field in ("aid", "type", "ts")
    )
    items = tfs.compute_and_apply_vocabulary(aids, name="items", top_k=100_000)
    actions = tfs.compute_and_apply_vocabulary(kinds, name="actions")
    elapsed = tfs.subtract(times, tfs.reduce_min(times))
    progress = tfs.divide(elapsed, tfs.reduce_max(elapsed))
    return {
        "items": tfs.to_dense(items, LAST, keep="last"),
        "actions": tfs.to_dense(actions, LAST, keep="last"),
        "progress": tfs.to_dense(progress, LAST, keep="last"),
        "ordered": tfs.reduce_max(is_order),
    }

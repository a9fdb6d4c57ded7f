"""The workloads' preprocessing functions, written with tft_sparse."""

import tensorflow as tf

import tft_sparse as tfs


def clicks(inputs: dict) -> dict:
    items = tfs.compute_and_apply_vocabulary(inputs["items"], name="items")
    return {
        "items": tfs.to_dense(items, 32),
        "tags": tfs.compute_and_apply_vocabulary(inputs["tags"], name="tags"),
        "rate": tfs.divide(inputs["clicks"], inputs["views"]),
        "price": tfs.fill_missing(tfs.scale_to_z_score(inputs["price"]), 0.0),
        "label": tfs.fill_missing(inputs["label"], 0),
    }


def wide(inputs: dict) -> dict:
    return tfs.compute_and_apply_vocabulary(inputs)


def wide_apart(inputs: dict) -> dict:
    return {name: tfs.compute_and_apply_vocabulary(x, name=name) for name, x in inputs.items()}


def items(inputs: dict) -> dict:
    return {"items": tfs.compute_and_apply_vocabulary(inputs["items"], name="items")}


def z_scores(inputs: dict) -> dict:
    return {name: tfs.scale_to_z_score(x) for name, x in inputs.items()}


def padded(inputs: dict) -> dict:
    ids = items(inputs)["items"]
    return {"items": tfs.pad(ids, tfs.max_length(ids))}


def dense_on_the_way(inputs: dict) -> dict:
    ids = items(inputs)["items"]
    return {"top": tfs.reduce_max(tfs.to_dense(ids, tfs.max_length(ids)))}


def text_length(inputs: dict) -> dict:
    return {"bytes": tfs.map_values(tf.strings.length, inputs["items"])}

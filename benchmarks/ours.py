"""The workloads' preprocessing functions, written with tft_sparse."""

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

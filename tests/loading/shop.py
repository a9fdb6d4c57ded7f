"""A small synthetic table with every kind of feature, and ways to compare batches."""

import tensorflow as tf

import tft_sparse as tfs


def field(name, type, mode="NULLABLE", *fields):
    return {"name": name, "type": type, "mode": mode, **({"fields": fields} if fields else {})}


SCHEMA = [
    field("id", "INTEGER", "REQUIRED"),
    field("items", "STRING", "REPEATED"),
    field("price", "FLOAT"),
    field("stock", "INTEGER"),
    field(
        "visits", "RECORD", "REPEATED", field("pages", "INTEGER", "REPEATED"), field("day", "DATE")
    ),
    field("note", "STRING"),
    field("bought", "INTEGER", "REQUIRED"),
]
VISITS = [{"pages": [1, 2], "day": "1970-01-03"}, {"pages": [], "day": "1970-01-05"}]
ROWS = [
    {"id": 0, "items": ["a", "b", "a"], "price": 2.0, "stock": 0, "visits": VISITS, "bought": 1},
    {"id": 1, "items": ["b", "a", "c", "a"], "price": 0.0, "note": "spare", "bought": 0},
    {"id": 2, "items": [], "stock": 3, "visits": VISITS[:1], "bought": 1},
    {"id": 3, "items": ["a"], "price": 8.0, "bought": 0},
    {"id": 4, "bought": 0},
]


def preprocessing_fn(inputs):
    ids = tfs.compute_and_apply_vocabulary(inputs["items"], name="goods")
    return {
        "id": inputs["id"],
        "ids": ids,
        "last": tfs.to_dense(ids, 2, keep="last"),
        "hot": tfs.multi_hot(ids),
        "names": tfs.to_ragged(inputs["items"]),
        "price": tfs.fill_missing(inputs["price"], -1.0),
        "stock": inputs["stock"],
        "pages": inputs["visits.pages"],
        "days": inputs["visits.day"],
        # Its check fails on the stand-in for an absent label, unless it is left out of the graph.
        "label": tfs.divide(inputs["bought"], inputs["bought"] + inputs["id"], on_zero="error"),
    }


def example(**features):
    def feature(values):
        if values and isinstance(values[0], str):
            return {"bytes_list": {"value": [value.encode() for value in values]}}
        kind = "float_list" if values and isinstance(values[0], float) else "int64_list"
        return {kind: {"value": values}} if values else {}

    stored = {name: feature(values) for name, values in features.items()}
    return tf.train.Example(features={"feature": stored}).SerializeToString()


def to_list(tensor):
    """A sparse tensor's row is a list of (position, value) pairs."""
    if isinstance(tensor, tf.RaggedTensor):
        return tensor.to_list()
    if not isinstance(tensor, tf.SparseTensor):
        return tensor.numpy().tolist()
    rows = [[] for _ in range(int(tensor.dense_shape[0]))]
    for (row, *position), value in zip(
        to_list(tensor.indices), to_list(tensor.values), strict=True
    ):
        rows[row].append((*position, value))
    return rows


def to_rows(*batches):
    return [
        dict(zip(batch, row, strict=True))
        for batch in batches
        for row in zip(*map(to_list, batch.values()), strict=True)
    ]

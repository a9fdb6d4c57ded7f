import json

import pytest

import tft_sparse as tfs
from tests.loading.shop import ROWS, SCHEMA, preprocessing_fn


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """An output with every kind of input and output feature. Tests that harm it work on a copy."""
    folder = tmp_path_factory.mktemp("shop")
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (folder / "schema.json").write_text(json.dumps(SCHEMA))
    tfs.run(
        str(folder / "rows.jsonl"),
        folder / "out",
        preprocessing_fn,
        schema=folder / "schema.json",
        fill={"stock": 7},
        compression="gzip",
    )
    return folder / "out"


@pytest.fixture(scope="session")
def transform(shop):
    return tfs.load_transform(shop)

"""A folder that stock TFT wrote works with `--transform`."""

import shutil

import pytest
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform.tf_metadata import metadata_io

import tft_sparse as tfs
from tests.job.jobs import rows_of
from tests.support import lists, run_stock
from tft_sparse.transform import folders

SPEC = {
    "row": tf.io.FixedLenFeature([], tf.int64),
    "tags": tf.io.VarLenFeature(tf.string),
    "prices": tf.io.RaggedFeature(tf.float32, "prices"),
}
ROWS = [
    {"row": 0, "tags": ["a", "b", "b"], "prices": [1.0, 3.0]},
    {"row": 1, "tags": [], "prices": [2.0]},
]


def function(x):
    return {
        "row": x["row"],
        "stock": tft.compute_and_apply_vocabulary(x["tags"], vocab_filename="stock"),
        "ours": tfs.compute_and_apply_vocabulary(x["tags"], name="ours", num_oov_buckets=2),
        "prices": tft.scale_to_0_1(x["prices"]),
    }


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """Its folder, and the rows that it wrote."""
    folder = tmp_path_factory.mktemp("stock")
    (parsed,) = run_stock(function, ROWS, SPEC, folder)[1].values()
    columns = {name: lists(tensor) for name, tensor in parsed.items()}
    return folder, [{name: rows[at] for name, rows in columns.items()} for at in range(len(ROWS))]


@pytest.mark.parametrize("with_metadata", [False, True])
def test_it_gives_what_stock_wrote(stock, tmp_path, with_metadata):
    folder, expected = shutil.copytree(stock[0], tmp_path / "stock"), stock[1]
    if with_metadata:
        metadata = tft.DatasetMetadata.from_feature_spec(SPEC)
        metadata_io.write_metadata(metadata, str(folder / "metadata"))
    tfs.run(ROWS, tmp_path / "out", transform=folder)
    assert rows_of(tmp_path / "out") == expected
    assert tft.TFTransformOutput(str(tmp_path / "out")).raw_feature_spec().keys() == SPEC.keys()
    served = tfs.load_transform(folder)(ROWS)
    assert lists(served["ours"]) == [row["ours"] for row in expected] == [[4, 3, 3], []]


def test_its_ids_are_linked_to_our_vocabularies(stock):
    manifest = folders.open_transform(str(stock[0]))
    assert manifest.features["ours"].vocabulary == "ours"
    assert manifest.features["stock"].vocabulary is None
    found = {name: (v.tokens, v.num_oov_buckets) for name, v in manifest.vocabularies.items()}
    assert found == {"ours": (2, 2), "stock": (2, None)}


def test_metadata_that_does_not_fit_the_graph_is_refused(stock, tmp_path):
    folder = shutil.copytree(stock[0], tmp_path / "stock")
    other = tft.DatasetMetadata.from_feature_spec(SPEC | {"row": tf.io.VarLenFeature(tf.int64)})
    metadata_io.write_metadata(other, str(folder / "metadata"))
    with pytest.raises(tfs.Error, match="does not say how to make the input 'row'"):
        folders.open_transform(str(folder))


def test_an_output_of_ours_without_its_manifest_is_not_taken_for_one(tmp_path):
    tfs.run([{"n": 1}], tmp_path, fill={"n": 5})
    (tmp_path / "manifest.json").unlink()
    with pytest.raises(tfs.Error, match="not a finished output"):
        folders.open_transform(str(tmp_path))

"""What the commit and the manifest promise, through whole jobs."""

import json
import os
import shutil

import pytest

import tft_sparse as tfs
from tft_sparse.cli import main


def preprocessing_fn(inputs):
    return {"pet": tfs.compute_and_apply_vocabulary(inputs["pet"], name="pets")}


def write_rows(path, *pets):
    path.write_text("".join(json.dumps({"pet": pet, "age": 1}) + "\n" for pet in pets))
    return path


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    rows = write_rows(folder / "rows.jsonl", "cat", "cat", "dog")
    tfs.run(rows, folder / "out", preprocessing_fn, fill={"age": 35})
    return folder / "out"


@pytest.fixture
def output(first_night, tmp_path):
    return shutil.copytree(first_night, tmp_path / "out")


def test_a_shards_name_is_never_given_to_other_rows(output, tmp_path):
    before = set(output.glob("data/part-*.tfrecord"))
    rows = write_rows(tmp_path / "rows.jsonl", "cat", "dog", "dog")
    tfs.run(rows, output, preprocessing_fn, overwrite=True)
    after = set(output.glob("data/part-*.tfrecord"))
    assert len(before) == len(after) == 1
    assert before != after


def test_a_failed_move_loses_no_transform_that_is_applied_onto_itself(
    output, tmp_path, monkeypatch
):
    rows, replace = write_rows(tmp_path / "rows.jsonl", "dog", "emu"), os.replace

    def failing(source, destination):
        if str(destination) == f"{output}/transform_fn/saved_model.pb":
            raise OSError("the share went away")
        replace(source, destination)

    with monkeypatch.context() as patch, pytest.raises((tfs.Error, OSError), match="went away"):
        patch.setattr(os, "replace", failing)
        tfs.run(rows, output, transform=output, overwrite=True)
    assert tfs.run(rows, output, transform=output, overwrite=True).rows_written == 2
    assert tfs.load_transform(output)([{"pet": "dog"}])["pet"].numpy().tolist() == [[3]]


@pytest.mark.parametrize(("old", "new"), [('"35"', '"53"'), ('buckets": 1', 'buckets": 2')])
def test_verify_refuses_an_altered_manifest(output, capsys, old, new):
    assert main(["verify", str(output)]) == 0
    manifest = output / "manifest.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    assert main(["verify", str(output)]) == 1
    assert "manifest.json is altered" in capsys.readouterr().err

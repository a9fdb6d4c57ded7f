"""What the commit and the manifest promise, through whole jobs."""

import json
import os
import re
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


def test_columns_that_were_left_out_reach_no_file_of_an_output_with_brackets(tmp_path):
    rows, output = tmp_path / "rows.csv", tmp_path / "night[1]"
    rows.write_text("age,ssn\n7,secret-1\nold,secret-2\n8,secret-3,extra\n")
    (schema := tmp_path / "schema.json").write_text(
        json.dumps([{"name": "age", "type": "INT64"}, {"name": "ssn", "type": "STRING"}])
    )

    def scaled(inputs):
        return {"age": tfs.scale_to_z_score(inputs["age"])}

    manifest = tfs.run(rows, output, scaled, schema=schema, columns="age", max_bad_rows=2)
    assert (manifest.rows_written, manifest.rows_rejected) == (1, 2)
    assert "2 rejected rows" in (output / "report.html").read_text()
    leaks = [p for p in output.rglob("*") if p.is_file() and b"secret" in p.read_bytes()]
    assert leaks == []
    assert main(["verify", str(output)]) == 0


def test_a_second_night_through_the_command_and_the_report(output, tmp_path, capsys):
    def with_multi_hot(inputs):
        ids = preprocessing_fn(inputs)["pet"]
        return {"pet": ids, "hot": tfs.multi_hot(ids)}

    rows = write_rows(tmp_path / "rows.jsonl", "dog", "dog", "dog", "emu")
    tfs.run(rows, second := tmp_path / "second", with_multi_hot)
    report = re.sub("(<.*?>)+", "|", (second / "report.html").read_text())
    assert report.count("|Top tokens|dog|75%|emu|25%|") == 2

    assert main(["compare", str(output), str(output), "--max-drift", "0"]) == 0
    assert main(["compare", str(output), str(second), "--html", str(tmp_path / "page.html")]) == 1
    assert "pet: 2 of 2 ids moved: 'cat' was 2, and is unknown" in capsys.readouterr().out
    assert "would misread" in (tmp_path / "page.html").read_text()

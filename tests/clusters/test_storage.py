"""The job and its readers, where the paths are less plain."""

import json

import pytest
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.output import object_store
from tft_sparse.cli import main
from tft_sparse.storage import files

ROWS = b'{"word": ["a", "b", "a"]}\n{"word": []}\n'


def test_an_output_that_holds_its_input_never_reads_or_replaces_its_own_files(tmp_path):
    (tmp_path / "rows.jsonl").write_bytes(ROWS)
    for _ in range(2):
        assert tfs.run(tmp_path, tmp_path, overwrite=True).rows_written == 2
    assert (tmp_path / "rows.jsonl").read_bytes() == ROWS


def test_the_job_works_on_a_file_system_that_tensorflow_cannot_open(monkeypatch, capsys):
    monkeypatch.setattr(object_store, "OBJECTS", {})
    files.write("objects://bucket/in/rows.jsonl", ROWS)
    files.write("objects://bucket/known.txt", b"b\n")

    def preprocessing_fn(inputs):
        return {
            "ours": tfs.compute_and_apply_vocabulary(inputs["word"], name="ours"),
            "known": tfs.apply_vocabulary(inputs["word"], "objects://bucket/known.txt"),
            "stock": tft.compute_and_apply_vocabulary(inputs["word"], vocab_filename="stock"),
        }

    tfs.run("objects://bucket/in", "objects://bucket/first", preprocessing_fn)
    tfs.run(
        "objects://bucket/in", output := "objects://bucket/out", transform="objects://bucket/first"
    )

    expected = {"ours": [2, 3, 2], "known": [1, 2, 1], "stock": [0, 1, 0]}
    assert main(["head", output, "-n", "1"]) == 0
    assert json.loads(capsys.readouterr().out) == expected
    with pytest.raises(tfs.Error, match="TensorFlow cannot read objects://"):
        tfs.load_dataset(output, batch_size=2)
    assert tfs.load_transform(output)([{"word": ["b"]}])["known"].numpy().tolist() == [[2]]

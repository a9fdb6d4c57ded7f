import errno
import os

import pytest

from tft_sparse.errors import Error
from tft_sparse.storage import files


def test_walk_follows_linked_folders_once_and_lists_broken_links(tmp_path):
    files.write(f"{tmp_path}/elsewhere/rows", b"abc")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/broken").symlink_to(tmp_path / "nowhere")
    found = [entry.path for entry in files.walk(f"{tmp_path}/in")]
    assert found == [f"{tmp_path}/in/broken", f"{tmp_path}/in/linked/rows"]


def test_a_fresh_volume_is_an_empty_folder(tmp_path):
    files.write(f"{tmp_path}/lost+found/#12", b"abc")
    assert files.walk(str(tmp_path)) == []


def test_flush_minds_a_failing_disk_but_not_one_that_cannot_flush(tmp_path, monkeypatch):
    errors = [errno.EIO, errno.EINVAL]

    def fail(_):
        raise OSError(errors.pop(), "fsync")

    monkeypatch.setattr(os, "fsync", fail)
    files.flush([str(tmp_path)])
    with pytest.raises(OSError):
        files.flush([str(tmp_path)])


def test_an_unknown_file_system_is_refused():
    with pytest.raises(Error, match="no Beam file system handles nowhere://"):
        files.exists("nowhere://bucket/file")


def test_a_name_with_wildcards_deletes_only_itself_from_cloud_storage(monkeypatch):
    from apache_beam.io.gcp import gcsio

    stored = {"gs://bucket/run[1]/part", "gs://bucket/run1/part"}

    class Storage:
        def __init__(self, **_):
            pass

        def exists(self, path):
            return path in stored

        def _status(self, path):
            return {"size": 1, "updated": 0.0}

        def list_files(self, prefix, with_metadata):
            return [(path, (1, 0.0)) for path in stored if path.startswith(prefix)]

        def delete_batch(self, paths):
            stored.difference_update(paths)
            return []

    monkeypatch.setattr(gcsio, "GcsIO", Storage)
    files.delete(["gs://bucket/run[1]/part"])
    assert stored == {"gs://bucket/run1/part"}

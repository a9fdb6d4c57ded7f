import pytest

from tft_sparse import files
from tft_sparse.errors import Error


def test_walk_follows_linked_folders_once_and_lists_broken_links(tmp_path):
    files.write(f"{tmp_path}/elsewhere/rows", b"abc")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/broken").symlink_to(tmp_path / "nowhere")
    found = [entry.path for entry in files.walk(f"{tmp_path}/in")]
    assert found == [f"{tmp_path}/in/broken", f"{tmp_path}/in/linked/rows"]


def test_an_unknown_file_system_is_refused():
    with pytest.raises(Error, match="no Beam file system handles nowhere://"):
        files.exists("nowhere://bucket/file")

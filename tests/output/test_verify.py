import pytest

from tests.output.outputs import VOCABULARY, publish, shard
from tft_sparse.errors import Error
from tft_sparse.output.verify import check_whole, verify
from tft_sparse.storage import files

both_checks = pytest.mark.parametrize("check", [verify, check_whole])


def rewrite(path, change):
    files.write(path, change(files.read(path)))


@both_checks
def test_a_whole_output_passes_with_notes_beside_it(output, check):
    publish(output, "rows")
    for name in ("notes.txt", "data/_SUCCESS", "data/.part-00000.tfrecord.gz.crc"):
        files.write(f"{output}/{name}", b"mine")
    assert check(f"{output}/").rows_written == 2


@both_checks
def test_a_folder_without_a_manifest_is_unfinished(output, check):
    publish(output, "rows")
    files.delete([f"{output}/manifest.json"])
    with pytest.raises(Error, match="not a finished output"):
        check(output)


@both_checks
@pytest.mark.parametrize("path", [shard(1), VOCABULARY])
def test_a_missing_file_is_named(output, check, path):
    publish(output, "rows")
    files.delete([f"{output}/{path}"])
    with pytest.raises(Error, match=f"{path} is missing"):
        check(output)


@both_checks
def test_a_gzip_shard_cut_anywhere_is_named(tmp_path, check):
    publish(tmp_path, "rows")
    whole = (tmp_path / shard(0)).read_bytes()
    for length in range(len(whole)):
        (tmp_path / shard(0)).write_bytes(whole[:length])
        with pytest.raises(Error, match=f"{shard(0)} is cut"):
            check(tmp_path)


def test_every_fault_is_listed_at_once(output):
    publish(output, "rows", shards=3)
    rewrite(f"{output}/{shard(0)}", lambda content: content[::-1])
    rewrite(f"{output}/{shard(1)}", lambda content: content * 2)
    rewrite(f"{output}/{VOCABULARY}", lambda content: content[::-1])
    files.copy(f"{output}/{shard(2)}", f"{output}/{shard(3)}")
    files.write(f"{output}/{VOCABULARY}2", b"token")
    with pytest.raises(Error) as raised:
        verify(output)
    assert [line.split(":")[0].strip() for line in str(raised.value).splitlines()[1:-1]] == [
        f"{shard(0)} is altered",
        f"{shard(1)} is altered",
        f"{shard(3)} is extra",
        f"{VOCABULARY} is altered",
        f"{VOCABULARY}2 is extra",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format_version": 2', b'"format_version": 3', "Upgrade tft-sparse"),
        (b'"rows_read": 2', b'"rows_read": 3', "altered: its checksum differs"),
        (b'"splits"', b'"', "damaged"),
    ],
)
def test_a_changed_manifest_is_refused(output, old, new, message):
    publish(output, "rows")
    rewrite(f"{output}/manifest.json", lambda content: content.replace(old, new))
    with pytest.raises(Error, match=message):
        verify(output)

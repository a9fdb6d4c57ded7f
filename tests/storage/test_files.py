import errno
import glob
import io
import os
import random
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.output import object_store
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


TREE = [
    "in/a.parquet",
    "in/b.csv",
    "in/x/c.parquet",
    "in/x/y/d.parquet",
    "in/z/e.csv",
    "in/t.parquet/part-0",
    "in/[1]/f.csv",
    "inner/g.parquet",
    "top.csv",
]
GLOBS = [
    "in/*",
    "in/**",
    "in/*.parquet",
    "in/**/*.parquet",
    "in/*/*.parquet",
    "in/**/y",
    "in/**/**/*.csv",
    "in/?/[c-e].*",
    "in*",
    "*/x",
    "in/[!a-b]*",
    "in/[[]1]/*",
    "**/*.csv",
    "*.csv",
    "in/x**/*.parquet",
    "in/*.json",
    "in/a.parquet/*",
]


@pytest.mark.parametrize("pattern", GLOBS)
def test_a_glob_gives_what_pythons_does_on_a_disk_and_in_a_bucket(tmp_path, pattern):
    with object_store.counting() as traffic:
        for name in TREE:
            files.write(f"{tmp_path}/{name}", b"x")
            files.write(f"objects://bucket/{name}", b"x")
        matched = [
            match.rstrip("/") for match in glob.glob(pattern, root_dir=tmp_path, recursive=True)
        ]
        expected = sorted(n for n in TREE if any(f"{n}/".startswith(f"{m}/") for m in matched))
        for root in (tmp_path, "objects://bucket"):
            found = files.match(f"{root}/{pattern}")
            assert [entry.path.removeprefix(f"{root}/") for entry in found] == expected
        assert traffic.requests.total() == 1


def test_a_glob_enters_no_folder_that_it_cannot_match(tmp_path):
    for name in TREE:
        files.write(f"{tmp_path}/{name}", b"x")
    seen = []
    files.match(f"{tmp_path}/i?/*.csv", skip=lambda path: seen.append(path))
    assert seen == [f"{tmp_path}/in", f"{tmp_path}/in/b.csv"]


def stored(content):
    files.write("objects://bucket/file", content)
    return files.stat("objects://bucket/file")


@pytest.mark.parametrize("seed", range(8))
def test_an_object_reads_as_a_file_does(seed):
    draw = random.Random(seed)
    content = draw.randbytes(draw.choice([0, 10, 300_000])).replace(b"\n", b"", 600)
    start, stop = draw.randint(0, len(content)), draw.choice([None, len(content) // 2])
    reference = io.BytesIO(content)
    reference.seek(start)
    with object_store.counting(), files.open_read(stored(content), stop, start=start) as stream:
        for _ in range(200):
            method = draw.choice(["read", "readline", "seek"])
            size = draw.choice([-1, 0, 1, 5000, 70_000])
            argument = draw.randint(0, len(content) + 1) if method == "seek" else size
            assert getattr(stream, method)(argument) == getattr(reference, method)(argument)
            assert stream.tell() == reference.tell()


def test_a_range_of_lines_costs_its_own_bytes_and_two_requests():
    with object_store.counting() as traffic:
        entry = stored(b"a line of text\n" * 300_000)
        traffic.clear()
        with files.open_read(entry, 2_000_000, start=1_000_000) as stream:
            while stream.tell() < 2_000_000:
                stream.readline()
    assert traffic.requests == {entry.path: 2}
    assert traffic.downloaded == {entry.path: 1_000_000 + 65_536}


@pytest.mark.parametrize("rows", [100, 6_000, 300_000])
def test_parquet_is_downloaded_about_once(rows):
    table = pa.table({name: range(rows) for name in "abc"})
    pq.write_table(table, content := io.BytesIO(), row_group_size=100_000)
    with object_store.counting() as traffic:
        entry = stored(content.getvalue())
        assert pq.ParquetFile(files.open_read(entry), pre_buffer=True).read() == table
    assert traffic.downloaded[entry.path] <= entry.size * 1.05


def test_a_writer_that_fails_or_is_dropped_stores_nothing():
    with object_store.counting():
        with pytest.raises(KeyError), files.open_write("objects://bucket/failed") as stream:
            stream.write(b"half")
            raise KeyError
        files.open_write("objects://bucket/dropped").write(b"half")
        assert files.walk("objects://bucket") == []


@pytest.mark.parametrize(("change", "word"), [(b"other", "changed"), (None, "was removed")])
def test_a_change_is_noticed_while_reading_and_afterwards(tmp_path, change, word):
    with object_store.counting():
        for folder in (tmp_path, "objects://bucket"):
            for number in range(20):
                files.write(f"{folder}/{number}", b"rows")
            entries = files.walk(str(folder))
            files.check_unchanged(entries)
            changed = entries[7]
            files.write(changed.path, change) if change else files.delete([changed.path])
            message = f"{changed.path} {word} during the run"
            with pytest.raises(Error, match=message), files.unchanged(changed):
                files.read(changed)
            with pytest.raises(Error, match=message):
                files.check_unchanged(entries)


def test_checking_many_objects_takes_one_listing():
    with object_store.counting() as traffic:
        for number in range(100):
            files.write(f"objects://bucket/in/{number}", b"rows")
        files.check_unchanged(files.walk("objects://bucket"))
    assert traffic.requests == {"objects://bucket/": 1, "objects://bucket/in/": 1}


def test_requests_overlap_and_keep_their_order():
    together = threading.Barrier(8, timeout=30)
    assert files.in_parallel(lambda n: (together.wait(), n)[1], range(8)) == list(range(8))

import contextlib
import dataclasses
import errno
import itertools
import json
import os
import re
import shutil
import signal

import pytest

from tests.output import object_store
from tests.output.outputs import VOCABULARY, contents, publish, shard, stage
from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.folder import OutputFolder, written_by_us
from tft_sparse.output.manifest import File
from tft_sparse.output.verify import check_whole, verify
from tft_sparse.storage import files


def listing(shards, split="data"):
    return {"manifest.json", "report.html", VOCABULARY, *(shard(n, split) for n in range(shards))}


def test_a_commit_leaves_the_output_and_nothing_else(output):
    publish(output, "new")
    assert verify(output).input == "new"
    assert set(contents(output)) == listing(2)
    assert not os.path.exists(f"{output}/{layout.WORK}")


def test_an_earlier_output_needs_overwrite(output):
    publish(output, "old")
    before = contents(output)
    with pytest.raises(Error, match=r"holds an output.*--overwrite"):
        publish(output, "new")
    assert contents(output) == before


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "deep/er/file"])
def test_a_folder_with_other_files_needs_overwrite(output, name):
    files.write(f"{output}/{name}", b"mine")
    with pytest.raises(Error, match=name):
        publish(output, "new")
    assert contents(output) == {name: b"mine"}


def test_a_neighbour_with_a_longer_name_is_not_part_of_the_output(output):
    publish(f"{output}_eval", "neighbour")
    publish(output, "new")
    assert verify(f"{output}_eval").input == "neighbour"


def test_overwrite_replaces_our_files_only(output):
    publish(output, "old", shards=3, split="train")
    theirs = {"notes.txt", "train/notes.txt", "data/README", "raw/part-00000.tfrecord"}
    for path in theirs:
        files.write(f"{output}/{path}", b"mine")
    publish(output, "new", overwrite=True, shards=1)
    assert verify(output).input == "new"
    assert set(contents(output)) == listing(1) | theirs


@pytest.mark.parametrize(
    "path",
    [
        "data",
        "data/part-7.parquet",
        "data/old.tfrecord",
        "manifest.json",
        "manifest.json/inner",
        "report.html",
        "report.html/inner",
        "transform_fn/assets/mine",
        "transformed_metadata/schema.pbtxt",
    ],
)
def test_files_in_the_way_are_refused_before_any_work(output, path):
    files.write(f"{output}/{path}", b"{}")
    with pytest.raises(Error, match=path.split("/")[0]):
        OutputFolder(output, overwrite=True, splits=["data"]).__enter__()
    assert contents(output) == {path: b"{}"}


def test_a_file_that_gets_in_the_way_during_the_run_stops_the_commit(output):
    publish(output, "old", shards=1)
    with OutputFolder(output, overwrite=True) as folder:
        files.write(f"{output}/{shard(1)}", b"mine")
        with pytest.raises(Error, match="did not write"):
            folder.commit(*stage(folder, "new"))
    assert files.read(f"{output}/{shard(1)}") == b"mine"
    assert check_whole(output).input == "old"


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_a_failed_run_leaves_the_earlier_output(output, failure):
    publish(output, "old")
    before = contents(output)
    with pytest.raises(failure), OutputFolder(output, overwrite=True) as folder:
        stage(folder, "new")
        raise failure
    assert contents(output) == before


def test_a_failed_run_removes_the_folders_it_made_and_no_others(tmp_path):
    (tmp_path / "empty").mkdir()
    for output in (tmp_path / "empty", tmp_path / "a" / "b"):
        with pytest.raises(RuntimeError), OutputFolder(output) as folder:
            stage(folder, "new")
            raise RuntimeError
    assert [path.name for path in tmp_path.rglob("*")] == ["empty"]


def test_staged_files_that_never_arrived_stop_the_commit(output):
    publish(output, "old")
    with OutputFolder(output, overwrite=True) as folder:
        manifest, staged = stage(folder, "new")
        files.delete([staged[shard(0)]])
        files.write(staged[shard(1)], b"cut")
        with pytest.raises(Error, match=f"{shard(0)}, {shard(1)}.*same storage"):
            folder.commit(manifest, staged)
    assert verify(output).input == "old"


def test_files_of_abandoned_attempts_are_not_published(output):
    with OutputFolder(output) as folder:
        files.write(f"{folder.staging}/{shard(9)}", b"retried")
        folder.commit(*stage(folder, "new"))
    assert set(contents(output)) == listing(2)


class Killed(BaseException):
    pass


def fail_after(steps, patch, failure):
    """Lets `steps` changes to the storage through, and makes all later ones fail."""
    count = itertools.count()

    def mortal(change):
        def step(path, *arguments):
            if not re.search("/leases/|/lock$", path) and next(count) >= steps:
                raise failure
            return change(path, *arguments)

        return step

    changes = [(os, "replace"), (os, "remove"), (object_store, "store"), (object_store, "remove")]
    for module, name in changes:
        patch.setattr(module, name, mortal(getattr(module, name)))


def commit_until_killed(output, steps, monkeypatch):
    """Lets a commit make `steps` changes, then skips every clean-up. Says if it got to the end."""
    folder = OutputFolder(output, overwrite=True).__enter__()
    arguments = stage(folder, "new", shards=2)
    try:
        with monkeypatch.context() as patch:
            fail_after(steps, patch, Killed())
            folder.commit(*arguments)
    except Killed:
        return False
    finally:
        folder._claim.release()
    return True


def state(output):
    try:
        return verify(output).input
    except Error as error:
        assert "not a finished output" in str(error)
        return None


@pytest.mark.parametrize("earlier", [None, "old"])
def test_a_commit_killed_at_any_step_leaves_the_old_output_or_the_new(output, earlier, monkeypatch):
    seen, recovered = [], []
    for steps in itertools.count():
        place = f"{output}/{steps}"
        if earlier:
            publish(place, earlier, shards=3)
        finished = commit_until_killed(place, steps, monkeypatch)
        seen.append(state(place))
        with OutputFolder(place, overwrite=seen[-1] is not None) as folder:
            recovered.append(state(place))
            folder.commit(*stage(folder, "again", shards=1, split="train"))
        assert state(place) == "again"
        assert set(contents(place)) == listing(1, "train")
        if finished:
            break
    expected = [earlier, None, "new"] if earlier else [None, "new"]
    assert [each for each, _ in itertools.groupby(seen)] == expected
    assert [each for each, _ in itertools.groupby(recovered)] == [earlier, "new"]


def test_a_commit_that_fails_at_any_step_loses_nothing(output, monkeypatch):
    for steps in itertools.count():
        publish(place := f"{output}/{steps}", "old", shards=3)
        try:
            with monkeypatch.context() as patch, OutputFolder(place, overwrite=True) as folder:
                arguments = stage(folder, "new")
                fail_after(steps, patch, OSError("503"))
                folder.commit(*arguments)
            break
        except Error as error:
            assert "503. Nothing is lost" in str(error)
        before = state(place)
        with OutputFolder(place, overwrite=True):
            assert state(place) == (before or "new")
        assert set(contents(place)) == listing(3 if before == "old" else 2)
    assert steps > 6


def test_recovery_may_itself_be_killed_at_any_step(output, monkeypatch):
    publish(output, "old", shards=3)
    assert not commit_until_killed(output, 4, monkeypatch)
    for steps in itertools.count():
        with contextlib.suppress(Killed), monkeypatch.context() as patch:
            fail_after(steps, patch, Killed())
            with OutputFolder(output, overwrite=True):
                break
    assert steps > 1
    assert state(output) == "new"


def test_recovery_without_the_staged_files_publishes_no_mixture(output, monkeypatch):
    publish(output, "old")
    assert not commit_until_killed(output, 4, monkeypatch)
    files.delete_tree(f"{output}/{layout.STAGING}")
    with OutputFolder(output):
        assert layout.sizes(output) == {}


def test_recovery_spares_a_file_put_where_ours_never_arrived(tmp_path, monkeypatch):
    assert not commit_until_killed(str(tmp_path), 3, monkeypatch)
    assert written_by_us(tmp_path)(f"{tmp_path}/{shard(0)}")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(Error, match=r"report\.html"):
        publish(tmp_path, "again", overwrite=True)
    (tmp_path / "report.html").rename(tmp_path / "mine.html")
    with OutputFolder(tmp_path):
        assert state(tmp_path) == "new"


def test_ctrl_c_waits_for_the_swap(output, monkeypatch):
    publish(output, "old")
    move = files.move
    monkeypatch.setattr(files, "move", lambda *a: (signal.raise_signal(signal.SIGINT), move(*a)))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        publish(output, "new", overwrite=True)
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert verify(output).input == "new"


def test_data_is_flushed_before_the_manifest_appears(tmp_path, monkeypatch):
    flushed = set()

    def record(descriptor):
        if not (tmp_path / "manifest.json").exists():
            flushed.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record)
    publish(tmp_path, "new")
    assert {path.stat().st_ino for path in tmp_path.rglob("*")} <= flushed


@pytest.mark.parametrize("path", ["../precious", "data/../../precious", "{root}/precious"])
@pytest.mark.parametrize("record", ["manifest.json", layout.JOURNAL])
def test_paths_that_lead_outside_are_refused(tmp_path, path, record):
    output, path = tmp_path / "out", path.format(root=tmp_path)
    (tmp_path / "precious").write_text("x")
    publish(output, "old")
    manifest = dataclasses.replace(verify(output), files=[File(path, 1, "")]).to_json().decode()
    (output / "manifest.json").unlink()
    content = (
        manifest
        if record == "manifest.json"
        else json.dumps(
            {
                "manifest": manifest,
                "staged": dict.fromkeys([path, shard(0), shard(1)], "x"),
                "old": {},
            }
        )
    )
    files.write(f"{output}/{record}", content.encode())
    with pytest.raises(Error, match="not a plain path inside"):
        publish(output, "new", overwrite=True)
    assert (tmp_path / "precious").exists()


def test_a_new_manifest_may_not_lead_outside(output):
    with OutputFolder(output) as folder, pytest.raises(Error, match="not a plain path inside"):
        manifest, staged = stage(folder, "new")
        outside = dataclasses.replace(manifest.files[0], path="../x")
        folder.commit(dataclasses.replace(manifest, files=[outside]), staged)


def test_nothing_is_replaced_through_a_linked_folder(tmp_path):
    publish(tmp_path / "out", "old")
    (tmp_path / "out/data").rename(tmp_path / "archive")
    (tmp_path / "out/data").symlink_to(tmp_path / "archive")
    with pytest.raises(Error, match="is a link"):
        publish(tmp_path / "out", "new", overwrite=True)
    assert verify(tmp_path / "out").input == "old"


def test_the_output_itself_may_be_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    publish(tmp_path / "link", "new")
    assert written_by_us(tmp_path / "link")(f"{tmp_path}/real/{shard(0)}")
    assert written_by_us(tmp_path / "real")(f"{tmp_path}/link/{shard(0)}")


@pytest.mark.parametrize(
    ("name", "message"), [("file", "is a file"), ("file/out", "Cannot write"), ("link", "Cannot")]
)
def test_an_output_that_cannot_be_a_folder_is_refused(tmp_path, name, message):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    with pytest.raises(Error, match=message):
        publish(tmp_path / name, "new", overwrite=True)
    assert (tmp_path / "file").read_text() == "mine"


def test_written_by_us_tells_our_files_from_the_input(output):
    publish(output, "old")
    with OutputFolder(output, overwrite=True) as folder:
        is_ours = written_by_us(output)
        stage(folder, "new")
        assert all(is_ours(entry.path) for entry in files.walk(output))
    for path in (f"{output}/in.jsonl", f"{output}/{shard(5)}", f"{output}2/manifest.json"):
        assert not is_ours(path)


def test_a_full_disk_is_named_by_its_error_number_or_its_free_space(tmp_path, monkeypatch):
    with pytest.raises(Error, match="is full"), OutputFolder(tmp_path):
        raise RuntimeError from OSError(errno.ENOSPC, "in any language")
    with pytest.raises(RuntimeError), OutputFolder(tmp_path):
        raise RuntimeError("No space left on device, says a row of the input")
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(Error, match="is full"), OutputFolder(tmp_path):
        raise RuntimeError("from a worker")

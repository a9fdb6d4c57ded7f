"""The real clients of Cloud Storage and S3, against gcp-storage-emulator and SeaweedFS."""

import io
import json
import os
import random
import socket
import subprocess
import time

import fastavro
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.clusters import stores
from tests.clusters.jobs import arguments, written
from tests.clusters.servers import started, wait_until
from tests.output.outputs import contents, publish, stage
from tests.tables.reading import opened, read
from tft_sparse.cli import main
from tft_sparse.errors import Error
from tft_sparse.output import layout
from tft_sparse.output.folder import OutputFolder
from tft_sparse.output.verify import verify
from tft_sparse.storage import files
from tft_sparse.upstream import beam_files

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def gs(private_network, tmp_path_factory):
    with stores.cloud_storage(tmp_path_factory.mktemp("emulator")) as bucket:
        yield bucket


@pytest.fixture(params=["gs", "s3"])
def counted(request, monkeypatch):
    """A bucket, and the traffic at its server."""
    bucket = request.getfixturevalue(request.param)
    variable = {"gs": "STORAGE_EMULATOR_HOST", "s3": "AWS_ENDPOINT_URL"}[request.param]
    with stores.counting(int(os.environ[variable].rpartition(":")[2])) as (address, traffic):
        monkeypatch.setenv(variable, address)
        yield bucket, traffic


@pytest.fixture
def bucket(counted):
    return counted[0]


def write_all(contents):
    files.in_parallel(lambda item: files.write(*item), contents.items())


def test_files_are_stored_moved_and_deleted_by_their_exact_names(bucket):
    before = beam_files.current_options(), socket.getdefaulttimeout()
    large = random.Random(0).randbytes(17 << 20)
    write_all({f"{bucket}/names/{name}": b"" for name in ("empty", "run[1]", "run1")})
    files.write(f"{bucket}/names/large é+", large)
    files.move([f"{bucket}/names/empty"], [f"{bucket}/names/moved"])
    files.delete([f"{bucket}/names/run[1]", f"{bucket}/names/never there"])
    assert contents(f"{bucket}/names") == {"moved": b"", "run1": b"", "large é+": large}
    assert not files.exists(bucket)
    assert (beam_files.current_options(), socket.getdefaulttimeout()) == before


def test_a_second_run_is_refused_and_overwrite_spares_other_files(bucket):
    output = f"{bucket}/commit"
    publish(output, "old", shards=3)
    files.write(f"{output}/notes.txt", b"mine")
    with OutputFolder(output, overwrite=True) as first:
        with pytest.raises(Error, match="Another run is writing"):
            publish(output, "second", overwrite=True)
        first.commit(*stage(first, "new", shards=1))
    manifest = verify(output)
    ours = {file.path for file in manifest.all_files}
    assert manifest.input == "new"
    assert set(contents(output)) == {*ours, "manifest.json", "notes.txt"}


@pytest.mark.parametrize("zone", ["CET-1CEST,J1,J365", "UTC"])
def test_only_a_real_change_counts_as_one(bucket, zone, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            files.write(path := f"{bucket}/changing/rows.jsonl", b'{"n": 1}\n')
            table = opened(f"{bucket}/changing")
            assert files.walk(f"{bucket}/changing") == [files.stat(path)]
            table.check_unchanged()
    finally:
        time.tzset()
    time.sleep(1)  # The emulator numbers generations by the second.
    files.write(path, b'{"n": 2}\n')
    with pytest.raises(Error, match="changed during the run"):
        table.check_unchanged()


def test_s3_refuses_to_read_another_version_than_was_listed(s3):
    files.write(path := f"{s3}/pinned", b"first")
    entry = files.stat(path)
    files.write(path, b"other")
    with pytest.raises(Error, match="changed during the run"):
        files.read(entry)


def test_one_glob_gives_one_set_of_rows_everywhere(gs, s3, tmp_path):
    names = ["a.jsonl", "x/b.jsonl", "x/y/c.jsonl", "x/_temporary/d.jsonl", "z/e.json"]
    expected = {
        "in": "0124",
        "in/*": "0124",
        "in/*.jsonl": "0",
        "in/**/*.jsonl": "012",
        "i?/x": "12",
    }
    for root in (f"{tmp_path}/globs", f"{gs}/globs", f"{s3}/globs"):
        write_all({f"{root}/in/{name}": b'{"n": %d}\n' % n for n, name in enumerate(names)})
        found = {glob: "".join(str(n) for (n,) in read(f"{root}/{glob}")["n"]) for glob in expected}
        assert found == expected


def test_a_whole_bucket_is_an_input(bucket):
    files.delete_tree(bucket)
    write_all({f"{bucket}/a.jsonl": b'{"n": 1}\n', f"{bucket}/deep/b.jsonl": b'{"n": 2}\n'})
    assert read(bucket) == read(f"{bucket}/") == read(f"{bucket}/*") == {"n": [[1], [2]]}


def encoded(extension, rows, tmp_path):
    stream = io.BytesIO()
    if extension == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), stream, row_group_size=len(rows) // 16 + 1)
    elif extension == "csv":
        pyarrow.csv.write_csv(pa.Table.from_pylist(rows), stream)
    elif extension == "jsonl":
        stream.write("".join(json.dumps(row) + "\n" for row in rows).encode())
    elif extension == "avro":
        fields = [{"name": "n", "type": "long"}, {"name": "text", "type": "string"}]
        fastavro.writer(stream, {"type": "record", "name": "row", "fields": fields}, rows)
    else:
        with tf.io.TFRecordWriter(str(tmp_path / "records")) as writer:
            for row in rows:
                example = tf.train.Example()
                example.features.feature["n"].int64_list.value.append(row["n"])
                example.features.feature["text"].bytes_list.value.append(row["text"].encode())
                writer.write(example.SerializeToString())
        return (tmp_path / "records").read_bytes()
    return stream.getvalue()


every_format = pytest.mark.parametrize("extension", ["parquet", "csv", "jsonl", "avro", "tfrecord"])


@every_format
def test_each_pass_downloads_a_large_file_about_once_in_several_parts(counted, extension, tmp_path):
    (bucket, traffic), draw, name = counted, random.Random(0), f"large.{extension}"
    rows = [{"n": n, "text": "t" + draw.randbytes(500).hex()} for n in range(24_000)]
    files.write(f"{bucket}/{name}", content := encoded(extension, rows, tmp_path))
    traffic.clear()
    table = opened(f"{bucket}/{name}")
    opening = traffic.downloaded[name] / len(content)
    traffic.clear()
    parts = table.plan(["n", "text"], workers=8)
    counts = [sum(len(some.batch) for some in table.read(part, ["n", "text"])) for part in parts]
    reading = traffic.downloaded[name] / len(content)
    files.delete([f"{bucket}/{name}"])
    print(f"{bucket} {extension}: opening {opening:.2f}, a pass {reading:.2f}")
    assert sum(counts) == len(rows)
    assert max(counts) <= len(rows) / 4
    assert max(opening, reading) <= 1.5


@every_format
def test_a_job_makes_few_requests_for_each_small_file(counted, extension, tmp_path):
    bucket, traffic = counted
    content = encoded(extension, [{"n": 1, "text": "a"}, {"n": 2, "text": "b"}], tmp_path)
    write_all({f"{bucket}/small-{extension}/{n}.{extension}": content for n in range(40)})
    traffic.clear()
    assert tfs.run(f"{bucket}/small-{extension}", tmp_path / "out").rows_written == 80
    print(f"{bucket} {extension}: {traffic.requests.total() / 40:.2f} requests a file")
    assert traffic.requests.total() <= 6 * 40


def test_many_files_are_deleted_by_few_requests(counted):
    bucket, traffic = counted
    write_all({f"{bucket}/many/{n}": b"" for n in range(150)})
    traffic.clear()
    files.delete_tree(f"{bucket}/many")
    assert traffic.requests.total() <= 3
    assert files.walk(f"{bucket}/many") == []


def test_the_job_reads_writes_and_reapplies_on_cloud_storage(gs, folder, expected):
    for entry in files.walk(f"{folder}/in"):
        files.copy(entry, f"{gs}/in/{os.path.basename(entry.path)}")
    job = arguments(folder, output := f"{gs}/job", input=f"{gs}/in/*.parquet")
    assert main(job) == 0
    assert written(output) == expected
    at = job.index("--preprocessing")
    assert main([*job[:at], "--transform", output, *job[at + 2 :], "--overwrite"]) == 0
    assert written(output) == expected
    assert files.walk(f"{output}/{layout.WORK}") == []


def test_a_mistyped_key_is_refused_at_the_start(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(Error, match=r"Cannot write to s3://bucket/out.*403"):
        OutputFolder(f"{s3}/out").__enter__()


def test_the_job_reads_and_writes_s3_straight_after_a_sigkill(s3, folder, expected, wheel_only):
    output = f"{s3}/job"
    for entry in files.walk(f"{folder}/in"):
        files.copy(entry.path, f"{s3}/in/{os.path.basename(entry.path)}")
    job = arguments(folder, output, input=f"{s3}/in")
    environment = {**os.environ, "PATH": wheel_only["PATH"]}

    with started(["tft-sparse", *job], env=environment) as killed:
        staging = f"{output}/{layout.WORK}/staging"
        wait_until(lambda: time.sleep(1) or files.walk(staging) or killed.poll() is not None)
        assert killed.poll() is None
    with pytest.raises(Error, match="not a finished output"):
        verify(output)

    assert main(job) == 0
    assert written(output) == expected
    assert files.walk(f"{output}/{layout.WORK}") == []
    # A new process has no Beam options yet.
    subprocess.run(["tft-sparse", "verify", output], env=environment, check=True)

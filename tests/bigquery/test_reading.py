import datetime
import pathlib
import signal
import subprocess
import sys
import threading

import google.auth
import grpc
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tft_sparse as tfs
from benchmarks.bigquery_server import storage_client
from tests.tables.reading import chunks, lists, opened, read
from tft_sparse.errors import Error
from tft_sparse.tables.bigquery import sessions

ROOT = pathlib.Path(__file__).parents[2]
Status = grpc.StatusCode
TABLE = pa.table({"n": range(95), "tags": [["a"] * (n % 3) for n in range(95)]})
NUMBERS = [[n] for n in range(95)]
RETRYABLE = [
    (Status.UNAVAILABLE, "unavailable"),
    (Status.UNKNOWN, "Stream removed"),
    (Status.INTERNAL, "Received RST_STREAM with error code 2"),
    (Status.DEADLINE_EXCEEDED, "deadline"),
    (Status.RESOURCE_EXHAUSTED, "quota"),
    (Status.ABORTED, "aborted"),
]


@pytest.fixture
def server(bigquery):
    bigquery.put("p.d.t", TABLE)
    return bigquery


def test_streams_spread_over_workers_and_fetch_only_what_is_needed(server, monkeypatch):
    monkeypatch.setattr("tft_sparse.tables.table._SMALLEST_PART", 100)
    table = opened("bq://p.d.t", billing_project="payer")
    assert table.rows == 95
    assert lists(table, ["n"], workers=3) == {"n": NUMBERS}
    request = server.session_requests[-1]
    assert request.parent == "projects/payer"
    assert request.preferred_min_stream_count == request.max_stream_count == 3
    assert list(request.read_session.read_options.selected_fields) == ["n"]
    assert len({each.read_stream for each in server.read_requests}) == 3
    assert server.rest_requests == []


def test_features_come_in_the_order_asked_for(server):
    assert chunks(opened("bq://p:d.t"), ["tags", "n"])[0].batch["n"].to_pylist() == NUMBERS
    assert sum(len(chunk.batch) for chunk in chunks(opened("bq://p.d.t"), [])) == 95


def test_where_may_test_a_column_that_is_not_read(server):
    server.filters["n < 3"] = pc.field("n") < 3
    assert read("bq://p.d.t", where="n < 3", columns="tags") == {"tags": [[], [b"a"], [b"a", b"a"]]}


def test_large_doubles_arrive_whole(server):
    server.put("p.d.t", pa.table({"id": [20_000_003.0], "price": [1.5]}))
    features = opened("bq://p.d.t").features
    assert (features["id"].dtype, features["price"].dtype) == ("float64", "float32")


def test_empty_table(server):
    server.put("p.d.t", TABLE[:0])
    assert read("bq://p.d.t") == {"n": [], "tags": []}


@pytest.mark.parametrize("seconds", [-60, 0, 60])
def test_every_pass_sees_the_table_as_it_was_whatever_the_launchers_clock(bigquery, seconds):
    bigquery.clock_error = datetime.timedelta(seconds=seconds)
    bigquery.put("p.d.t", TABLE[:3])
    bigquery.put("p.d.t", TABLE)
    table = opened("bq://p.d.t")
    bigquery.put("p.d.t", TABLE[:5])
    assert lists(table, ["n"]) == lists(table, ["n"], workers=2) == {"n": NUMBERS}
    assert list(bigquery.session_requests[-1].read_session.read_options.selected_fields) == ["n"]
    assert len(read("bq://p.d.t")["n"]) == 5


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("with_row_policies", {"p.d.t"}),
        ("session_lifetime", None),
        ("session_lifetime", datetime.timedelta(hours=6, minutes=5)),
        ("session_lifetime", datetime.timedelta(hours=2)),
    ],
)
def test_without_a_snapshot_every_pass_reads_one_session(server, name, value):
    setattr(server, name, value)
    table = opened("bq://p.d.t")
    server.put("p.d.t", TABLE[:5])
    assert lists(table, ["n"]) == lists(table, ["n"], workers=3) == {"n": NUMBERS}


def test_a_time_in_whole_seconds_is_rounded_up_and_waited_for(monkeypatch):
    monkeypatch.setattr(sessions.time, "sleep", (waits := []).append)
    now = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    session = sessions.Session(TABLE.schema, [], 0, 0, now + datetime.timedelta(hours=6))
    assert (session.start() - now, waits) == (datetime.timedelta(seconds=1), [1])


def test_only_the_wanted_fields_of_a_record_are_paid_for(server):
    days = pa.struct({"start": pa.date32(), "end": pa.date32()})
    range_field = pa.field("stay", days, metadata={"ARROW:extension:name": "google:sqlType:range"})
    lines = pa.list_(pa.struct({"n": pa.int64(), "photo": pa.binary()}))
    row = {"lines": [{"n": 7, "photo": b"large"}], "stay": {"start": 0, "end": 1}}
    server.put("p.d.t", pa.Table.from_pylist([row], pa.schema([("lines", lines), range_field])))
    assert read("bq://p.d.t", columns="lines.n,stay.start") == {
        "lines.n": [[7]],
        "stay.start": [[0]],
    }
    paid = {each.read_stream.split("/")[-3] for each in server.read_requests}
    fetched = [server.session_requests[int(number)].read_session for number in paid]
    assert [list(each.read_options.selected_fields) for each in fetched] == [["lines.n", "stay"]]


def test_a_throttled_stream_waits_as_it_is_told_and_finishes(server, monkeypatch):
    table = opened("bq://p.d.t")
    server.busy += [7.5] * 20
    monkeypatch.setattr(sessions.time, "sleep", (waits := []).append)
    assert lists(table)["n"] == NUMBERS
    assert waits == [7.5] * 20


@pytest.mark.parametrize("failure", RETRYABLE)
def test_cut_streams_lose_and_double_nothing(server, failure):
    server.failures += [(messages, *failure) for messages in (0, 0, 2, 0, 0, 3, 1, 4)]
    assert read("bq://p.d.t")["n"] == NUMBERS
    assert [each.offset for each in server.read_requests] == [0, 0, 0, 20, 20, 20, 50, 60, 95]


def test_retries_are_bounded(server):
    server.failures += [(0, Status.UNAVAILABLE, "down for now")] * 50
    with pytest.raises(Error, match="down for now"):
        read("bq://p.d.t")
    assert len(server.read_requests) == 4


def test_an_expired_session_is_not_retried(server):
    server.failures.append((1, Status.FAILED_PRECONDITION, "session expired"))
    with pytest.raises(Error, match="session expired"):
        read("bq://p.d.t")
    assert len(server.read_requests) == 1


@pytest.mark.parametrize(
    ("input", "options", "message"),
    [
        ("bq://p.d.other", {}, "was not found"),
        ("bq://p.d.secret", {}, "denied.*Read Session User"),
        ("bq://p.d.t", {"where": "n <"}, "Syntax error"),
        ("bq://p.d.t", {"columns": "nn"}, "nn"),
        ("bq://p.d", {}, "PROJECT.DATASET.TABLE"),
        ("bq://p", {}, "--query"),
        ("bq://p.d.t$20240101", {}, "partition .20240101.*--where"),
        ("bq://p.d.t`; DROP TABLE x", {}, "PROJECT.DATASET.TABLE"),
        ("bq://p.d.t", {"query": "SELECT 1"}, "--query"),
        ("bq://p", {"query": "SELEKT"}, "Syntax error"),
        ("bq://p", {"query": "DELETE FROM d.t"}, "one SELECT"),
        ("bq://locked", {"query": "SELECT 1"}, "denied"),
        ("bq://p.d.t", {"separator": ";"}, "--separator does not apply"),
    ],
)
def test_mistakes_get_one_line(server, input, options, message):
    server.denied |= {"p.d.secret", "locked"}
    server.queries["DELETE FROM d.t"] = TABLE
    with pytest.raises(Error, match=message) as caught:
        opened(input, **options)
    assert "\n" not in str(caught.value)
    assert (list(server.versions), server.datasets) == (["p.d.t"], {})


def test_absent_credentials(monkeypatch):
    def none_found(*arguments, **keywords):
        raise google.auth.exceptions.DefaultCredentialsError

    monkeypatch.delenv("BIGQUERY_STORAGE_EMULATOR_HOST", raising=False)
    monkeypatch.setattr(google.auth, "default", none_found)
    with pytest.raises(Error, match="gcloud auth application-default login"):
        opened("bq://p.d.t")


def test_a_storage_emulator_alone_sends_no_query_to_google(server, monkeypatch):
    monkeypatch.delenv("BIGQUERY_EMULATOR_HOST")
    assert read("bq://p.d.t")["n"] == NUMBERS
    with pytest.raises(Error, match="BIGQUERY_EMULATOR_HOST"):
        opened("bq://p", query="SELECT 1")


def posts(server, ending):
    return [
        body
        for verb, path, body in server.rest_requests
        if verb == "POST" and path.endswith(ending)
    ]


def test_a_query_runs_once_into_a_private_table_that_expires_and_is_removed(server):
    server.queries["SELECT x"] = TABLE
    with opened("bq://p", query="SELECT x") as table:
        assert lists(table)["n"] == lists(table)["n"] == NUMBERS
        (dataset,) = server.datasets.values()
        assert dataset["location"] == "EU"
        assert dataset["access"] == [{"role": "OWNER", "userByEmail": "reader@example.com"}]
    assert [job["configuration"].get("dryRun") for job in posts(server, "/jobs")] == [True, None]
    assert "expirationTime" in posts(server, "/tables")[0]
    assert (list(server.versions), server.datasets) == (["p.d.t"], {})


def test_a_view_goes_to_the_given_dataset_which_is_kept(server):
    server.views.add("p.d.v")
    server.datasets["p.d"] = {}
    server.queries["SELECT `n` FROM `p.d.v` WHERE n < 2"] = TABLE.select(["n"])[:2]
    with opened("bq://p.d.v", columns="n", where="n < 2", temp_dataset="d") as table:
        assert lists(table) == {"n": [[0], [1]]}
        assert len(server.versions) == 2
    assert (list(server.versions), list(server.datasets)) == (["p.d.t"], ["p.d"])


def test_the_result_is_removed_when_opening_fails(server):
    server.queries["SELECT x"] = TABLE
    with pytest.raises(Error, match="no column 'nope'"):
        opened("bq://p", query="SELECT x", fill={"nope": 1})
    assert (list(server.versions), server.datasets) == (["p.d.t"], {})


def test_a_query_whose_result_lacks_rows_fails_the_job(server, tmp_path):
    server.queries["SELECT x"] = TABLE
    assert tfs.run("bq://p", tmp_path / "whole", query="SELECT x").rows_written == 95
    server.rows_lost = 2
    with pytest.raises(Error, match="gave 95 rows, but 93 were read"):
        tfs.run("bq://p", tmp_path / "cut", query="SELECT x")
    assert not (tmp_path / "cut").exists()


def test_a_query_that_the_workers_could_not_read_is_never_run(server):
    server.views.add("p.d.v")
    for input, query in (("bq://p.d.v", None), ("bq://p", "SELECT x")):
        with pytest.raises(Error, match="--temp-dataset"):
            opened(input, query=query, workers_use_own_account=True)
    assert posts(server, "/jobs") == []
    assert read("bq://p.d.t", workers_use_own_account=True)["n"] == NUMBERS


def once(action):
    actions = [action]
    return lambda: actions and actions.pop()()


def test_the_hosts_own_way_to_stop_cancels_the_query(server, tmp_path):
    server.queries["SELECT x"] = TABLE
    main_thread = threading.get_ident()
    server.while_running = once(lambda: signal.pthread_kill(main_thread, signal.SIGTERM))
    handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
    try:
        with pytest.raises(SystemExit):
            tfs.run("bq://p", tmp_path, query="SELECT x")
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert server.cancelled == [posts(server, "/jobs")[-1]["jobReference"]["jobId"]]
    assert (list(server.versions), server.datasets) == (["p.d.t"], {})


def test_sigterm_cancels_the_query_and_still_ends_the_process(server):
    server.queries["SELECT x"] = TABLE
    server.while_running = once(lambda: process.terminate())
    script = "from tests.tables.reading import opened; opened('bq://p', query='SELECT x')"
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) as process:
        assert process.wait(300) == -signal.SIGTERM
    assert len(server.cancelled) == 1
    assert server.datasets == {}


@pytest.mark.parametrize("data_format", ["AVRO", "ARROW"])
def test_the_stand_in_serves_googles_own_row_reader(server, data_format):
    client = storage_client(server.address)
    asked = {"table": "projects/p/datasets/d/tables/t", "data_format": data_format}
    session = client.create_read_session(parent="projects/p", read_session=asked)
    rows = [row for stream in session.streams for row in client.read_rows(stream.name).rows()]
    if data_format == "ARROW":
        rows = [{name: value.as_py() for name, value in row.items()} for row in rows]
    assert rows == TABLE.to_pylist()


def test_googles_own_reader_takes_the_stand_ins_throttling_for_such(server):
    client = storage_client(server.address)
    asked = {"table": "projects/p/datasets/d/tables/t", "data_format": "ARROW"}
    session = client.create_read_session(
        parent="projects/p", read_session=asked, max_stream_count=1
    )
    server.busy += [0.01, 0.02]
    stream = client.read_rows(session.streams[0].name, retry_delay_callback=(waits := []).append)
    assert (len(stream.to_arrow()), waits) == (95, [0.01, 0.02])

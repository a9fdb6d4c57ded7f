import google.auth
import grpc
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from benchmarks.bigquery_server import storage_client
from tests.tables.reading import chunks, lists, opened, read
from tft_sparse.errors import Error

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


def test_streams_spread_over_workers_and_fetch_only_what_is_needed(server, small_parts):
    table = opened("bq://p.d.t", billing_project="payer")
    assert (table.rows, table.files) == (95, [])
    assert lists(table, ["n"], workers=3) == {"n": NUMBERS}
    request = server.session_requests[-1]
    assert request.parent == "projects/payer"
    assert list(request.read_session.read_options.selected_fields) == ["n"]
    assert len({each.read_stream for each in server.read_requests}) == 3
    assert server.rest_requests == []


def test_features_come_in_the_order_asked_for(server):
    assert chunks(opened("bq://p:d.t"), ["tags", "n"])[0].batch["n"].to_pylist() == NUMBERS
    assert sum(len(chunk.batch) for chunk in chunks(opened("bq://p.d.t"), [])) == 95


def test_where_may_test_a_column_that_is_not_read(server):
    server.filters["n < 3"] = pc.field("n") < 3
    assert read("bq://p.d.t", where="n < 3", columns="tags") == {"tags": [[], [b"a"], [b"a", b"a"]]}


def test_empty_table(server):
    server.put("p.d.t", TABLE[:0])
    assert read("bq://p.d.t") == {"n": [], "tags": []}


def test_both_passes_see_one_snapshot(server):
    table = opened("bq://p.d.t")
    first = lists(table)
    server.put("p.d.t", TABLE[:5])
    assert lists(table) == first
    assert len(read("bq://p.d.t")["n"]) == 5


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


@pytest.mark.parametrize("data_format", ["AVRO", "ARROW"])
def test_the_stand_in_serves_googles_own_row_reader(server, data_format):
    client = storage_client(server.address)
    asked = {"table": "projects/p/datasets/d/tables/t", "data_format": data_format}
    session = client.create_read_session(parent="projects/p", read_session=asked)
    rows = [row for stream in session.streams for row in client.read_rows(stream.name).rows()]
    if data_format == "ARROW":
        rows = [{name: value.as_py() for name, value in row.items()} for row in rows]
    assert rows == TABLE.to_pylist()

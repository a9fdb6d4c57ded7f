"""Loopback stand-ins for BigQuery: the Storage Read API over gRPC, and queries over REST.

They speak the official protocols, so Google's own clients read from them. They run no SQL: a test
says beforehand what each query or filter gives.

    with BigQueryServer({"project.dataset.clicks": table}) as server:
        subprocess.run(command, env={**os.environ, **server.environment})
"""

import concurrent.futures
import datetime
import http.server
import io
import itertools
import json
import re
import threading

import fastavro
import grpc
import pyarrow as pa
from google.cloud import bigquery_storage_v1
from google.cloud.bigquery_storage_v1 import types
from google.cloud.bigquery_storage_v1.services.big_query_read import transports
from google.protobuf import any_pb2
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

_SERVICE = "google.cloud.bigquery.storage.v1.BigQueryRead"
_AVRO_TYPES = {"int64": "long", "bool": "boolean", "binary": "bytes", "large_string": "string"}


def storage_client(address):
    """Google's ordinary client, as Beam's `ReadFromBigQuery` uses it, for a stand-in's address."""
    channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
    transport = transports.BigQueryReadGrpcTransport(channel=channel)
    return bigquery_storage_v1.BigQueryReadClient(transport=transport)


class BigQueryServer:
    """Serves pyarrow tables, each named PROJECT.DATASET.TABLE.

    Attributes:
        views: names that the Storage Read API refuses, as it does a view's.
        queries: the table that each SQL text gives.
        filters: the pyarrow expression that each row restriction stands for.
        denied: names, of tables or billing projects, to which access is refused.
        with_row_policies: names that refuse a snapshot time.
        failures: for the next ReadRows calls in turn, (messages to send first, status, details).
        busy: for the next ReadRows calls in turn, the seconds after which to come back.
        clock_error: how far the server's clock is ahead of this machine's.
        session_lifetime: how long after its start a session says it expires; None for not at all.
        while_running: if set, a query never ends, and this is called when it is asked after.
        rows_lost: how many of a query's rows its result table lacks.
        cancelled: the ids of the jobs that were cancelled.
        session_requests, read_requests, rest_requests: what the clients have asked for.
    """

    def __init__(self, tables, rows_per_message=4096):
        self.versions, self.datasets = {}, {}
        self.views, self.denied, self.failures = set(), set(), []
        self.queries, self.filters = {}, {}
        self.with_row_policies, self.busy, self.cancelled = set(), [], []
        self.clock_error, self.session_lifetime = datetime.timedelta(), datetime.timedelta(hours=6)
        self.while_running, self.rows_lost = None, 0
        self.session_requests, self.read_requests, self.rest_requests = [], [], []
        self._rows_per_message = rows_per_message
        self._streams, self._messages, self._jobs = {}, {}, {}
        self._serial = itertools.count()
        for name, table in tables.items():
            self.put(name, table)

    def put(self, name, table):
        """Gives a table new contents from now on; earlier snapshots keep the old."""
        self.versions.setdefault(name, []).append((self._now(), table))

    def _now(self):
        return datetime.datetime.now(datetime.UTC) + self.clock_error

    def __enter__(self):
        handlers = {
            "CreateReadSession": grpc.unary_unary_rpc_method_handler(
                self._create_session,
                types.CreateReadSessionRequest.deserialize,
                types.ReadSession.serialize,
            ),
            "ReadRows": grpc.unary_stream_rpc_method_handler(
                self._read_rows, types.ReadRowsRequest.deserialize
            ),
        }
        self._grpc = grpc.server(
            concurrent.futures.ThreadPoolExecutor(16),
            [grpc.method_handlers_generic_handler(_SERVICE, handlers)],
        )
        self.address = f"127.0.0.1:{self._grpc.add_insecure_port('127.0.0.1:0')}"
        self._grpc.start()
        self._http = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _RestHandler)
        self._http.answer = self._answer
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        self.environment = {
            "BIGQUERY_STORAGE_EMULATOR_HOST": self.address,
            "BIGQUERY_EMULATOR_HOST": f"http://127.0.0.1:{self._http.server_port}",
        }
        return self

    def __exit__(self, *exception):
        self._grpc.stop(0).wait()
        self._http.shutdown()
        self._http.server_close()

    def _create_session(self, request, context):
        self.session_requests.append(request)
        asked, codes = request.read_session, grpc.StatusCode
        name = ".".join(asked.table.split("/")[1::2])
        if self.denied & {name, request.parent.removeprefix("projects/")}:
            context.abort(codes.PERMISSION_DENIED, f"Access Denied: Table {name}")
        if name in self.views:
            context.abort(codes.INVALID_ARGUMENT, "non-table entities cannot be read")
        if asked.table_modifiers.snapshot_time and name in self.with_row_policies:
            context.abort(codes.PERMISSION_DENIED, "Access Denied: time travel, with row policies")
        moment = asked.table_modifiers.snapshot_time or self._now()
        if moment > self._now():
            context.abort(codes.INVALID_ARGUMENT, "Invalid snapshot time: it is in the future")
        versions = [table for since, table in self.versions.get(name, ()) if since <= moment]
        if not versions:
            context.abort(codes.NOT_FOUND, f"Not found: Table {name}")
        table, where = versions[-1], asked.read_options.row_restriction
        fields = frozenset(asked.read_options.selected_fields or table.column_names)
        if unknown := fields - {name for field in table.schema for name in _names(field)}:
            context.abort(codes.INVALID_ARGUMENT, f"selected fields do not exist: {unknown}")
        if where and where not in self.filters:
            context.abort(codes.INVALID_ARGUMENT, f"Query error: Syntax error in {where}")
        schema = pa.schema(_selected(table.schema, fields))
        rows = (table.filter(self.filters[where]) if where else table).select(schema.names)
        rows = rows if rows.schema == schema else pa.Table.from_pylist(rows.to_pylist(), schema)
        session = types.ReadSession(
            name=f"{request.parent}/locations/us/sessions/{next(self._serial)}",
            table=asked.table,
            data_format=asked.data_format,
            estimated_total_bytes_scanned=rows.nbytes,
            estimated_row_count=len(table),
            expire_time=self.session_lifetime and self._now() + self.session_lifetime,
        )
        if asked.data_format == types.DataFormat.AVRO:
            session.avro_schema = {"schema": json.dumps(_avro_record(rows.schema, "root"))}
        else:
            session.arrow_schema = {"serialized_schema": rows.schema.serialize().to_pybytes()}
        count = min(request.max_stream_count or 4, len(rows))
        for index in range(count):
            start, stop = (len(rows) * each // count for each in (index, index + 1))
            stream = f"{session.name}/streams/{index}"
            key = (name, len(versions), where, fields, asked.data_format, start, stop)
            self._streams[stream] = (key, rows[start:stop], session)
            session.streams.append(types.ReadStream(name=stream))
        return session

    def _read_rows(self, request, context):
        self.read_requests.append(request)
        if request.read_stream not in self._streams:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "session expired")
        if self.busy:
            context.abort_with_status(_too_many_streams(self.busy.pop(0)))
        key, rows, session = self._streams[request.read_stream]
        # Messages are encoded once, so that a benchmark times the reader and not the server.
        if (key := (*key, request.offset)) not in self._messages:
            self._messages[key] = list(self._encode(rows[request.offset :], session))
        sent, status, details = self.failures.pop(0) if self.failures else (None, None, None)
        yield from self._messages[key][:sent]
        if status:
            context.abort(status, details)

    def _encode(self, rows, session):
        for index, batch in enumerate(rows.to_batches(self._rows_per_message)):
            response = types.ReadRowsResponse(row_count=len(batch))
            if session.data_format == types.DataFormat.AVRO:
                schema, out = (
                    fastavro.parse_schema(json.loads(session.avro_schema.schema)),
                    io.BytesIO(),
                )
                for row in batch.to_pylist():
                    fastavro.schemaless_writer(out, schema, row)
                response.avro_rows = {"serialized_binary_rows": out.getvalue()}
                response.avro_schema = None if index else session.avro_schema
            else:
                content = batch.serialize().to_pybytes()
                response.arrow_record_batch = {"serialized_record_batch": content}
                response.arrow_schema = None if index else session.arrow_schema
            yield types.ReadRowsResponse.serialize(response)

    def _answer(self, method, path, body):
        """The status and the JSON for a REST call."""
        self.rest_requests.append((method, path, body))
        project, kind, *rest = path.removeprefix("/bigquery/v2/projects/").split("/")
        name = ".".join([project, *rest[::2]])
        if project in self.denied:
            return _refusal(403, "accessDenied", f"Access Denied: Project {project}")
        if kind == "jobs" and not rest:
            return self._run_job(body)
        if kind in ("jobs", "queries"):
            return self._about_job(*rest)
        if method == "POST" and not rest:
            self.datasets[f"{project}.{body['datasetReference']['datasetId']}"] = body
        elif method == "POST":
            if name not in self.datasets:
                return _refusal(404, "notFound", f"Not found: Dataset {name}")
            self.put(f"{name}.{body['tableReference']['tableId']}", pa.table({}))
        elif method == "DELETE":
            self.datasets.pop(name, None)
            for table in [each for each in self.versions if f"{each}.".startswith(f"{name}.")]:
                del self.versions[table]
        elif name in self.views or name in self.versions:
            reference = dict(
                zip(("projectId", "datasetId", "tableId"), name.split("."), strict=True)
            )
            body = {"tableReference": reference, "type": "VIEW" if name in self.views else "TABLE"}
        else:
            return _refusal(404, "notFound", f"Not found: Table {name}")
        return 200, body or {}

    def _run_job(self, job):
        query = job["configuration"]["query"]
        if query["query"] not in self.queries:
            return _refusal(400, "invalidQuery", "Syntax error: Unexpected identifier at [1:1]")
        job = {
            **job,
            "jobReference": {**job["jobReference"], "location": "EU"},
            "user_email": "reader@example.com",
            "status": {"state": "DONE"},
            "statistics": {"query": {"statementType": re.match(r"\w+", query["query"])[0]}},
        }
        if not job["configuration"].get("dryRun"):
            name = "{projectId}.{datasetId}.{tableId}".format(**query["destinationTable"])
            self.put(name, self.queries[query["query"]][self.rows_lost :])
            job["totalRows"] = str(len(self.queries[query["query"]]))
            job["status"] = {"state": "RUNNING" if self.while_running else "DONE"}
        self._jobs[job["jobReference"]["jobId"]] = job
        return 200, job

    def _about_job(self, name, action=None):
        if name not in self._jobs:
            return _refusal(404, "notFound", f"Not found: Job {name}")
        if action == "cancel":
            self.cancelled.append(name)
            return 200, {"job": self._jobs[name]}
        if self.while_running:
            self.while_running()
        return 200, {**self._jobs[name], "jobComplete": not self.while_running}


def _too_many_streams(seconds):
    advice = any_pb2.Any()
    advice.Pack(error_details_pb2.RetryInfo(retry_delay=datetime.timedelta(seconds=seconds)))
    code = grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]
    return rpc_status.to_status(status_pb2.Status(code=code, message="busy", details=[advice]))


def _record(field):
    """The fields of a RECORD, repeated or not. A RANGE is a struct too, but has metadata."""
    kind = field.type.value_type if pa.types.is_list(field.type) else field.type
    return list(kind) if pa.types.is_struct(kind) and not field.metadata else []


def _names(field):
    inner = (name for each in _record(field) for name in _names(each))
    return [field.name, *(f"{field.name}.{name}" for name in inner)]


def _selected(fields, names):
    """The fields with these dotted names, in the table's order."""
    for field in fields:
        inner = {name.partition(".")[2] for name in names if name.startswith(f"{field.name}.")}
        if field.name in names:
            yield field
        elif inner:
            kind = pa.struct(_selected(_record(field), inner))
            yield field.with_type(pa.list_(kind) if pa.types.is_list(field.type) else kind)


def _refusal(code, reason, message):
    errors = [{"reason": reason, "message": message}]
    return code, {"error": {"code": code, "message": message, "errors": errors}}


def _avro_record(fields, name):
    """The Avro schema for plain types, which is what Beam's reader asks for by default."""

    def avro_type(field, nullable):
        if pa.types.is_list(field.type) or pa.types.is_large_list(field.type):
            return {"type": "array", "items": avro_type(field.type.value_field, False)}
        if pa.types.is_struct(field.type):
            kind = _avro_record(field.type, f"{name}_{field.name}")
        else:
            kind = _AVRO_TYPES.get(str(field.type), str(field.type))
        return ["null", kind] if nullable else kind

    described = [{"name": f.name, "type": avro_type(f, f.nullable)} for f in fields]
    return {"type": "record", "name": name, "fields": described}


class _RestHandler(http.server.BaseHTTPRequestHandler):
    def _handle(self):
        content = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        path = self.path.partition("?")[0]
        status, answer = self.server.answer(self.command, path, json.loads(content or "null"))
        reply = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_DELETE = _handle

    def log_message(self, *arguments):
        pass

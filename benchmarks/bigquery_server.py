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
        failures: for the next ReadRows calls in turn, (messages to send first, status, details).
        session_requests, read_requests, rest_requests: what the clients have asked for.
    """

    def __init__(self, tables, rows_per_message=4096):
        self.versions, self.datasets = {}, {}
        self.views, self.denied, self.failures = set(), set(), []
        self.queries, self.filters = {}, {}
        self.session_requests, self.read_requests, self.rest_requests = [], [], []
        self._rows_per_message = rows_per_message
        self._streams, self._messages, self._jobs = {}, {}, {}
        self._serial = itertools.count()
        for name, table in tables.items():
            self.put(name, table)

    def put(self, name, table):
        """Gives a table new contents from now on; earlier snapshots keep the old."""
        self.versions.setdefault(name, []).append((datetime.datetime.now(datetime.UTC), table))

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
        moment = asked.table_modifiers.snapshot_time or datetime.datetime.now(datetime.UTC)
        versions = [table for since, table in self.versions.get(name, ()) if since <= moment]
        if not versions:
            context.abort(codes.NOT_FOUND, f"Not found: Table {name}")
        table, where = versions[-1], asked.read_options.row_restriction
        selected = set(asked.read_options.selected_fields or table.column_names)
        if unknown := selected - set(table.column_names):
            context.abort(codes.INVALID_ARGUMENT, f"selected fields do not exist: {unknown}")
        if where and where not in self.filters:
            context.abort(codes.INVALID_ARGUMENT, f"Query error: Syntax error in {where}")
        fields = tuple(field for field in table.column_names if field in selected)  # Table order.
        rows = (table.filter(self.filters[where]) if where else table).select(fields)
        session = types.ReadSession(
            name=f"{request.parent}/locations/us/sessions/{next(self._serial)}",
            table=asked.table,
            data_format=asked.data_format,
            estimated_total_bytes_scanned=rows.nbytes,
            estimated_row_count=len(table),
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
        if kind == "jobs" and method == "POST":
            return self._run_job(body)
        if kind in ("jobs", "queries"):
            return 200, {**self._jobs[rest[0]], "jobComplete": True, "totalRows": "0"}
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
            self.put(name, self.queries[query["query"]])
        self._jobs[job["jobReference"]["jobId"]] = job
        return 200, job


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

"""Object stores on the loopback address, each behind a proxy that counts what it is asked."""

import contextlib
import http.client
import http.server
import json
import re
import sys
import threading
import urllib.parse

import pytest

from tests.clusters.servers import serving
from tests.output.object_store import Traffic


@contextlib.contextmanager
def cloud_storage(folder, port=9023):
    """gcp-storage-emulator, with a made-up token so that no client looks for real credentials."""
    token = dict.fromkeys(("client_id", "client_secret", "refresh_token", "token"), "synthetic")
    token.update(type="authorized_user", expiry="2999-01-01T00:00:00Z")
    (folder / "token.json").write_text(json.dumps(token))
    command = (
        f"-m gcp_storage_emulator start -q -M -H 127.0.0.1 --port {port} --default-bucket bucket"
    )
    with (
        serving([sys.executable, *command.split()], port, folder),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        patch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder / "token.json"))
        patch.setenv("GOOGLE_CLOUD_PROJECT", "synthetic")
        patch.setenv("no_proxy", "127.0.0.1")
        yield "gs://bucket"


@contextlib.contextmanager
def counting(port):
    """The address of a proxy for the store at `port`, and its traffic by object name."""
    traffic, one_at_a_time = Traffic(), threading.Lock()

    class Proxy(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
            path = urllib.parse.unquote(self.path.partition("?")[0])
            name = re.sub(r"^(/download)?(/storage/v1/b)?/bucket(/o\b)?/?", "", path)
            # The emulator has one thread and a short queue.
            with (
                one_at_a_time,
                contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as store,
            ):
                store.request(self.command, self.path, body, dict(self.headers))
                answer = store.getresponse()
                content = answer.read()
                traffic.requests[name] += 1
                traffic.downloaded[name] += len(content)
            self.send_response_only(answer.status)
            headers = {key.title(): value for key, value in answer.getheaders()}
            if self.command != "HEAD":
                headers["Content-Length"] = len(content)
            for key in headers.keys() - {"Transfer-Encoding", "Connection"}:
                self.send_header(key, headers[key])
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = forward

        def log_message(self, *arguments):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}", traffic
        proxy.shutdown()

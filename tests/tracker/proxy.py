"""A server on loopback between signoff and a tracker. It counts requests, and can disturb them."""

import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict | None = None


def as_json(status, value, headers=None):
    return Reply(status, json.dumps(value).encode(), {"content-type": "application/json", **(headers or {})})


def forward(port, request):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request(request.method, request.target, request.body, request.headers)
    with connection.getresponse() as response:
        return Reply(response.status, response.read(), {k.lower(): v for k, v in response.getheaders()})


class Proxy:
    def __init__(self, answer):
        self.requests, self.problems = [], []
        self.disturb = lambda request, answer: answer(request)
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(
                    self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0)))
                )
                try:
                    reply = proxy.disturb(request, answer)
                except Exception as error:
                    proxy.problems.append(f"{request.method} {request.target}: {error!r}"[:2000])
                    reply = Reply(418)
                proxy.requests.append((request, reply.status))
                self.send_response(reply.status)
                for name, value in (reply.headers or {}).items():
                    if name not in ("date", "content-length", "transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.send_header("content-length", str(len(reply.body)))
                self.end_headers()
                self.wfile.write(reply.body)

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A killed client closes its connection.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def api_requests(self):
        """Those since the last call, each as its method, its target and the reply's status."""
        seen, self.requests = self.requests, []
        return [
            (request.method, request.target, status)
            for request, status in seen
            if ".git/" not in request.target
        ]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

"""A scripted model on loopback, which speaks the APIs of Anthropic, OpenAI and Gemini.

A script maps words of a prompt to a list of calls, one for each start of an agent with such a prompt.
A call is a list of steps, one for each request. The last call and the last step repeat. A step holds:

    say      the reply: text, or an object
    run      a command for the agent's shell tool
    write    new files, for the agent's editing tool
    tool     the name of any other tool, such as an MCP server's, with its `input`
    calls    any tool calls, each a name and its arguments; `think` is what the model says before its calls
    status   an HTTP error; with `resets_in`, a subscription's usage limit that ends in so many seconds
    headers  further headers of that error; `code` and `say` go into its body
    breaks   the code of an error that comes after the stream has begun (Responses only)
    hang     "headers" or "stream": where to fall silent
"""

import base64
import contextlib
import json
import struct
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.mock.apis import ROUTES, gemini

PORT = 8765
URL = f"http://127.0.0.1:{PORT}"
_BEDROCK_STREAM = "/invoke-with-response-stream"

_ERRORS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


def jwt(**claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


def tokens(number):
    """The tokens after so many renewals. Only the first access token has expired."""
    access = jwt(exp=4_000_000_000 if number else 1, number=number)
    return {"access_token": access, "refresh_token": f"dummy-refresh-token-{number:04}"}


def _aws_event(event):
    """One frame of https://docs.aws.amazon.com/transcribe/latest/dg/streaming-setting-up.html."""
    named = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    start = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = start + struct.pack(">I", zlib.crc32(start)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def _error(step, api):
    """The body and the headers of an error, in a shape that every program reads."""
    error = {"type": _ERRORS.get(step["status"], "api_error"), "message": step.get("say", "a scripted error")}
    error |= {"code": step["status"]} if api is gemini else {"code": step["code"]} if "code" in step else {}
    if "resets_in" not in step:
        headers = ({"retry-after-ms": 10} if step.get("brief") else {}) | step.get("headers", {})
        return {"type": "error", "error": error | step.get("error", {})}, headers
    at = int(time.time()) + step["resets_in"]
    limit = {"status": "rejected", "reset": at, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    return {"type": "error", "error": error | {"type": "usage_limit_reached", "resets_at": at}}, headers


class Model(ThreadingHTTPServer):
    """Appends each request to `log` as a line of JSON. A call may also be a function of the request.

    `session` tells one start of an agent from the next, for a client that sends no id of its own.
    """

    def __init__(self, script, log, port=PORT, session=lambda port: None):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url, self.session = f"http://127.0.0.1:{self.server_port}", session
        self._script, self._log = script, log
        self._calls, self._lock, self._renewals = {}, threading.Lock(), 0
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def renew(self, refresh_token):
        """Each refresh token works once. The answer is slow, so another call could send it too."""
        with self._lock, self._log.open("a") as log:
            is_valid = refresh_token == tokens(self._renewals)["refresh_token"]
            self._renewals += is_valid
            print(json.dumps({"words": "renewed" if is_valid else "reused"}), file=log)
            renewed = tokens(self._renewals)
        time.sleep(1)
        return (200, renewed) if is_valid else (401, {"error": {"code": "refresh_token_reused"}})

    def answer(self, session, key, text, **facts):
        words = next(words for words in self._script if words in text)
        with self._lock, self._log.open("a") as log:
            print(json.dumps({"words": words, "key": key, "body": json.loads(text), **facts}), file=log)
            if (session, words) not in self._calls:
                call = _next(self._script[words])
                self._calls[session, words] = call if callable(call) else list(call)
            call = self._calls[session, words]
            return call(json.loads(text)) if callable(call) else _next(call)


def _next(queue):
    return queue.pop(0) if len(queue) > 1 else queue[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        """426 sends Codex from WebSocket to HTTP."""
        self._send(426 if self.headers["upgrade"] else 404, {})

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode(errors="replace")
        route = self.path.partition("?")[0]
        if route == "/oauth/token":
            self._send(*self.server.renew(json.loads(text)["refresh_token"]))
        elif api := next((api for ending, api in ROUTES.items() if route.endswith(ending)), None):
            self._play(api, text)
        else:
            self._send(404, {})

    def _play(self, api, text):
        headers, request = self.headers, json.loads(text)
        session = headers["x-claude-code-session-id"] or headers["session-id"]
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        step = self.server.answer(
            session or self.server.session(self.client_address[1]),
            headers["x-api-key"] or headers["x-goog-api-key"] or bearer,
            text,
            path=self.path,
            headers={name.lower(): value for name, value in headers.items()},
        )
        if "status" in step:
            self._send(step["status"], *_error(step, api))
            return
        events, whole = api(step, {"model": "in the path"} | request)
        if self.path.endswith(_BEDROCK_STREAM):
            self._begin(200, {"content-type": "application/vnd.amazon.eventstream"})
            self.wfile.write(b"".join(map(_aws_event, events[:1] if "hang" in step else events)))
            self.rfile.read(1 if "hang" in step else 0)
            return
        streams = request.get("stream") or "stream" in self.path
        if streams and step.get("hang") != "headers":
            self._begin(200, {"content-type": "text/event-stream"})
            # Gemini's first event is also its last.
            for event in events[: api is not gemini] if "hang" in step else events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(
                    f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()
                )
        if "hang" in step:
            self.rfile.read(1)
        elif not streams:
            self._send(200, whole)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"connection": "close"}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, status, body, headers=None):
        data = json.dumps(body).encode()
        self._begin(
            status, {"content-type": "application/json", "content-length": len(data), **(headers or {})}
        )
        self.wfile.write(data)

    def log_message(self, *_):
        pass

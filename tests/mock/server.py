"""A scripted model on loopback, which speaks the APIs of Anthropic, OpenAI and Gemini.

A script maps words of a prompt to a list of calls, one for each start of an agent with such a prompt.
A call is a list of steps, one for each request. The last call and the last step repeat. A step holds:

    say      the reply: text, or an object
    run      a command for the agent's shell tool
    write    new files, for the agent's editing tool
    tool     the name of any other tool, such as an MCP server's, with its `input`
    calls    any tool calls, each a name and its arguments; `think` is what the model says before its calls
    status   an HTTP error; with `resets_in`, a subscription's usage limit that ends in so many seconds
    breaks   the code of an error that comes after the stream has begun (Responses only)
    hang     "headers" or "stream": where to fall silent
"""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.mock.apis import ROUTES, gemini

PORT = 8765
URL = f"http://127.0.0.1:{PORT}"
REFRESHED = {"access_token": "refreshed-access-token-0000", "refresh_token": "refreshed-refresh-token-0000"}

_ERRORS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


def _error(step, api):
    """The body and the headers of an error, in a shape that every program reads."""
    error = {"type": _ERRORS.get(step["status"], "api_error"), "message": step.get("say", "a scripted error")}
    error |= {"code": step["status"]} if api is gemini else {"code": step["code"]} if "code" in step else {}
    if "resets_in" not in step:
        return {"type": "error", "error": error}, {"retry-after-ms": 10} if step.get("brief") else {}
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
        self._calls, self._lock = {}, threading.Lock()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def answer(self, session, key, text):
        words = next(words for words in self._script if words in text)
        with self._lock, self._log.open("a") as log:
            print(json.dumps({"words": words, "key": key, "body": json.loads(text)}), file=log)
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
            self._send(200, REFRESHED)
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
        )
        if "status" in step:
            self._send(step["status"], *_error(step, api))
            return
        events, whole = api(step, request)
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

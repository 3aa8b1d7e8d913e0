"""A scripted model on loopback, which speaks Anthropic's Messages API and OpenAI's Responses API.

A script maps words of a prompt to a list of calls, one for each start of an agent with such a prompt.
A call is a list of steps, one for each request. The last call and the last step repeat. A step holds:

    say      the reply: text, or an object
    run      a command for the agent's shell tool
    write    new files, for the agent's editing tool
    status   an HTTP error; with `resets_in`, a subscription's usage limit that ends in so many seconds
    breaks   the code of an error that comes after the stream has begun (Responses only)
    hang     "headers" or "stream": where to fall silent
"""

import contextlib
import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8765
URL = f"http://127.0.0.1:{PORT}"
TOKENS_IN, TOKENS_CACHED, TOKENS_OUT = 1000, 400, 20
"""Of each request. The cached tokens are among those that go in."""
REFRESHED = {"access_token": "refreshed-access-token-0000", "refresh_token": "refreshed-refresh-token-0000"}

_ERRORS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
_ids = itertools.count(1)


def _id(prefix):
    return f"{prefix}_{next(_ids):06d}"


def _text(said):
    return said if isinstance(said, str) else json.dumps(said)


def _claude_blocks(step, request):
    def use(name, arguments):
        return {"type": "tool_use", "id": _id("toolu"), "name": name, "input": arguments}

    if "run" in step:
        return [use("Bash", {"command": step["run"]})]
    if "write" in step:
        return [use("Write", {"file_path": path, "content": text}) for path, text in step["write"].items()]
    said = step.get("say", "")
    if isinstance(said, dict) and any(tool["name"] == "StructuredOutput" for tool in request["tools"]):
        return [use("StructuredOutput", said)]
    return [{"type": "text", "text": _text(said)}]


def messages(step, request):
    blocks = _claude_blocks(step, request)
    usage = {
        "input_tokens": TOKENS_IN - TOKENS_CACHED,
        "cache_read_input_tokens": TOKENS_CACHED,
        "output_tokens": TOKENS_OUT,
    }
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": _text(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if blocks[0]["type"] == "text" else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _codex_item(step):
    """Codex's default model acts through one tool, which runs JavaScript."""
    if "run" in step:
        code = f"exec_command({json.dumps({'cmd': step['run']})})"
    elif "write" in step:
        files = "".join(
            f"*** Add File: {path}\n" + "".join(f"+{row}\n" for row in text.splitlines())
            for path, text in step["write"].items()
        )
        patch = f"*** Begin Patch\n{files}*** End Patch"
        code = f"apply_patch({json.dumps(patch)})"
    else:
        content = [{"type": "output_text", "text": _text(step.get("say", "")), "annotations": []}]
        return {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
    call = {"type": "custom_tool_call", "id": _id("fc"), "call_id": _id("call"), "status": "completed"}
    return call | {"name": "exec", "namespace": "functions", "input": f"text(await tools.{code})"}


def responses(step, request):
    response = {"id": _id("resp"), "object": "response", "model": request["model"]}
    usage = {
        "input_tokens": TOKENS_IN,
        "input_tokens_details": {"cached_tokens": TOKENS_CACHED},
        "output_tokens": TOKENS_OUT,
        "total_tokens": TOKENS_IN + TOKENS_OUT,
    }
    yield {"type": "response.created", "response": response}
    if "breaks" in step:
        error = {"code": step["breaks"], "message": "a scripted error"}
        yield {"type": "response.failed", "response": response | {"status": "failed", "error": error}}
        return
    yield {"type": "response.output_item.done", "output_index": 0, "item": _codex_item(step)}
    yield {"type": "response.completed", "response": response | {"status": "completed", "usage": usage}}


def _error(step):
    """The body and the headers of an error, in a shape that both programs read."""
    error = {"type": _ERRORS.get(step["status"], "api_error"), "message": "a scripted error"}
    if "resets_in" not in step:
        return {"type": "error", "error": error}, {}
    at = int(time.time()) + step["resets_in"]
    limit = {"status": "rejected", "reset": at, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    return {"type": "error", "error": error | {"type": "usage_limit_reached", "resets_at": at}}, headers


class Model(ThreadingHTTPServer):
    """Appends each request to `log` as a line of JSON."""

    def __init__(self, script, log):
        super().__init__(("127.0.0.1", PORT), _Handler)
        self._script, self._log = script, log
        self._calls, self._lock = {}, threading.Lock()

    def answer(self, session, key, text):
        words = next(words for words in self._script if words in text)
        with self._lock, self._log.open("a") as log:
            print(json.dumps({"words": words, "key": key, "body": json.loads(text)}), file=log)
            if session not in self._calls:
                self._calls[session] = list(_next(self._script[words]))
            return _next(self._calls[session])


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
        elif api := {"/v1/messages": messages, "/v1/responses": responses}.get(route):
            self._play(api, text)
        else:
            self._send(404, {})

    def _play(self, api, text):
        session = self.headers["x-claude-code-session-id"] or self.headers["session-id"]
        assert session, self.headers.keys()
        key = self.headers["x-api-key"] or self.headers.get("authorization", "").removeprefix("Bearer ")
        step = self.server.answer(session, key, text)
        if "status" in step:
            self._send(step["status"], *_error(step))
            return
        if step.get("hang") != "headers":
            self._begin(200, {"content-type": "text/event-stream"})
            for event in itertools.islice(api(step, json.loads(text)), 1 if "hang" in step else None):
                self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        if "hang" in step:
            self.rfile.read(1)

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

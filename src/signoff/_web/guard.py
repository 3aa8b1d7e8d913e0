"""Access control: every request needs the token and a loopback Host, and must not have a foreign Origin.

The token is in each link and not in a cookie, since a browser sends cookies to every port of a host, and so
to any server that an agent starts.
"""

import hmac
import re

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 2_000_000
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.I)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if refusal := self._refusal(HTTPConnection(scope)):
            status, text = refusal
            is_api = scope["path"].startswith("/api/")
            app = JSONResponse({"detail": text}, status) if is_api else PlainTextResponse(text, status)
            if status == 401:
                app.headers["Signoff-Proof"] = self._proof(HTTPConnection(scope))
        await app(scope, receive, with_headers)

    def _proof(self, request: HTTPConnection) -> str:
        """Returns an HMAC of the port and the page's challenge.

        A page that lost its connection uses it to check that the server is the same, before it sends the
        token.
        """
        challenge = f"{request.scope['server'][1]} {request.headers.get('signoff-challenge', '')}"
        return hmac.new(self._token, challenge.encode(), "sha256").hexdigest()

    def _refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        headers, host = request.headers, request.headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return 403, "The dashboard answers only at 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "The dashboard does not answer other sites."
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            given = request.query_params.get("token", "") if request.scope["method"] == "GET" else ""
        if not hmac.compare_digest(given.encode(errors="replace"), self._token):
            return 401, "The token is missing or wrong. Open the address that `signoff serve` prints."
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > LARGEST_BODY:
            return 413, f"A request must state its length, of at most {LARGEST_BODY:,} bytes."
        return None

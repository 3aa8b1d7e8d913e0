"""A client for a JSON API, with paging, conditional requests, retries and rate limits.

It follows https://docs.github.com/rest/using-the-rest-api/best-practices-for-using-the-rest-api.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, NamedTuple

import httpx2

from signoff._core.faults import Fault
from signoff._core.retry import RetryPolicy
from signoff._core.text import one_line
from signoff._tracker.apis.interface import TokenRefused, TrackerError

_TIMEOUT_SECONDS, _LIMIT_SECONDS = 60, 60
_RETRIES = 3
_MAX_CACHED = 500
_QUICK_WRITES = 20
"""After this many writes within a minute, GitHub wants a second between two."""


class Waiting(NamedTuple):
    first_pause: float
    """The seconds before the first retry."""
    sleep: Callable[[float, str], None]
    """Waits until a moment. It is given the reason, or "" for a short pause."""


class Client:
    def __init__(
        self, url: str, headers: Mapping[str, str], waiting: Waiting, *, paced: bool = False
    ) -> None:
        self._url, self._sleep, self._is_paced = url, waiting.sleep, paced
        self._http = httpx2.Client(headers={"User-Agent": "signoff", **headers}, timeout=_TIMEOUT_SECONDS)
        self._after_failure = RetryPolicy(waiting.first_pause, _RETRIES)
        self._cached: dict[str, httpx2.Response] = {}
        self._writes: deque[float] = deque(maxlen=_QUICK_WRITES)
        self.now = time.time()

    def get(self, path: str, **query: str | int) -> Any:
        return _json(self._get(path, query))

    def get_if_found(self, path: str) -> Any:
        try:
            return self.get(path)
        except TrackerError as error:
            if error.status in (301, 404, 410):
                return None
            raise

    def pages(
        self, path: str, key: str = "", *, until_empty: bool = False, **query: str | int
    ) -> Iterator[Any]:
        """Every item of a list, which may lie under `key`. No link is followed: it may name another host."""
        seen = 0
        for page in count(1):
            response = self._get(path, {**query, "page": page})
            items = (_json(response)[key] if key else _json(response)) or []
            yield from items
            seen += len(items)
            has_more = "next" in response.links or seen < int(response.headers.get("x-total-count", 0))
            if not (items and (has_more or until_empty)):
                return

    def end_of_text(self, path: str, limit: int) -> str:
        """The end of a long text, or "". The client drops the token on a redirect to another host."""
        end = ""
        try:
            with self._http.stream("GET", self._url + path, follow_redirects=True) as response:
                for piece in response.iter_text() if response.is_success else ():
                    end = (end + piece)[-limit:]
        except httpx2.HTTPError:
            return ""
        return end

    def write(self, method: str, path: str, **body: Any) -> Any:
        if self._is_paced and len(self._writes) == _QUICK_WRITES and time.time() - self._writes[0] < 60:
            self._sleep(self._writes[-1] + 1, "")
        self._writes.append(time.time())
        # A POST that fails may have taken effect, so it is not repeated.
        return _json(self.send(method, self._url + path, json=body, repeatable=method != "POST"))

    def _get(self, path: str, query: Mapping[str, str | int]) -> httpx2.Response:
        url = str(httpx2.URL(self._url + path, params=query))
        known = self._cached.pop(url, None)
        response = self.send("GET", url, headers={"If-None-Match": known.headers["etag"]} if known else {})
        response = known if known and response.status_code == 304 else response
        if "etag" in response.headers:
            self._cached[url] = response
        if len(self._cached) > _MAX_CACHED:
            del self._cached[next(iter(self._cached))]
        return response

    def send(self, method: str, url: str, *, repeatable: bool = True, **options: Any) -> httpx2.Response:
        """A rate limit is waited out. Raises TrackerError for any reply but a success or "not modified"."""
        limits, failures = count(1), count(1)
        while True:
            try:
                response = self._send_once(method, url, options)
                if not (limit := _rate_limit(response, self.now)):
                    return _successful(response)
                self._sleep(RetryPolicy(_LIMIT_SECONDS).retry_at(limit, next(limits)) or 0, limit.message)
            except TrackerError as error:
                fault = Fault(kind="transient", message=str(error))
                moment = self._after_failure.retry_at(fault, next(failures))
                if not (moment and repeatable and error.is_transient):
                    raise
                self._sleep(moment, fault.message)

    def _send_once(self, method: str, url: str, options: Mapping[str, Any]) -> httpx2.Response:
        try:
            response = self._http.request(method, url, **options)
        except httpx2.HTTPError as error:
            raise TrackerError(f"cannot reach {self._url}: {one_line(str(error))}") from error
        if "date" in response.headers:
            self.now = parsedate_to_datetime(response.headers["date"]).timestamp()
        return response


def _rate_limit(response: httpx2.Response, servers_time: float) -> Fault | None:
    headers, status, seconds = response.headers, response.status_code, None
    is_graphql_limit = status == 200 and '"type":"RATE_LIMITED"' in response.text[:200].replace(" ", "")
    if status not in (403, 429) and not is_graphql_limit:
        return None
    if headers.get("retry-after", "").isdigit():
        seconds = max(int(headers["retry-after"]), 1.0)
    elif headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        seconds = max(int(headers["x-ratelimit-reset"]) - servers_time, 0) + 1
    elif status == 403 and "rate limit" not in response.text.lower():
        return None
    return Fault(
        kind="limit",
        message="the tracker's rate limit is reached",
        retry_at=seconds and time.time() + seconds,
    )


def _successful(response: httpx2.Response) -> httpx2.Response:
    status, request = response.status_code, response.request
    if status == 401:
        raise TokenRefused("the tracker refuses the token, which may have expired", status)
    if not (response.is_success or status == 304):
        said = (
            "it has moved; correct `url` and `repo`" if response.is_redirect else one_line(response.text, 300)
        )
        hint = "; the token may lack a right" if status == 403 else ""
        raise TrackerError(f"{request.method} {request.url.path} failed with {status}{hint}: {said}", status)
    return response


def _json(response: httpx2.Response) -> Any:
    try:
        return response.json()
    except ValueError as error:
        raise TrackerError(f"the reply from {response.request.url} is not JSON; is `url` right?") from error

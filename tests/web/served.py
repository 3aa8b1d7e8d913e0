"""`signoff serve` on a lab, and a client that sends exactly what it is told to."""

import http.client
import json
from urllib.parse import urlsplit


class Served:
    def __init__(self, lab, *options):
        self.lab, self.port = lab, 0
        self.start(*options)

    def start(self, *options):
        self._process = self.lab.start("serve", "--port", str(self.port), *options)
        self.url = self._process.stdout.readline().strip()
        assert self.url, self._process.communicate()
        self.port, self.token = urlsplit(self.url).port, self.url.partition("?token=")[2]

    def end(self, *, kill=False):
        self._process.kill() if kill else self._process.terminate()
        assert "Traceback" not in (errors := self._process.communicate(timeout=60)[1]), errors

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()

    def at(self, path):
        """The address of a page, for a browser."""
        return f"http://127.0.0.1:{self.port}{path}{'&' if '?' in path else '?'}token={self.token}"

    def open(self, path, body=None, method=None, **headers):
        sent = {"authorization": f"Bearer {self.token}", "content-type": "application/json"} | headers
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(
            method or ("GET" if body is None else "POST"),
            path,
            None if body is None else json.dumps(body),
            {name.replace("_", "-"): value for name, value in sent.items() if value is not None},
        )
        return connection.getresponse()

    def __call__(self, path, body=None, method=None, *, code=200, **headers):
        with self.open(path, body, method, **headers) as response:
            assert response.status == code, (path, response.status, response.read1(2000))
            text = response.read().decode()
        return json.loads(text) if "json" in response.headers["content-type"] else text

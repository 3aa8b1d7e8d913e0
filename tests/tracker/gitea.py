"""A real Gitea on loopback, and what people do on it."""

import contextlib
import getpass
import os
import socket
import subprocess
from functools import partial
from itertools import count

import httpx2

from tests.kit import until
from tests.tracker.proxy import Proxy, forward

_PASSWORD = "Dummy-password-1"
_SETTINGS = """RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""


class Server:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "app.ini").write_text(
            _SETTINGS.format(user=getpass.getuser(), folder=folder, port=self.port)
        )
        program = [os.environ["SIGNOFF_TEST_GITEA"], "--config", str(folder / "app.ini")]
        env = {"HOME": str(folder), "USER": getpass.getuser(), "PATH": os.defpath}
        run = partial(subprocess.run, env=env, check=True, capture_output=True, text=True)
        run([*program, "migrate"])
        self.tokens, self.names = {}, (f"project-{number}" for number in count(1))
        for name in ("maintainer", "bot", "stranger"):
            login = ["--username", name, "--password", _PASSWORD, "--email", f"{name}@example.invalid"]
            run([*program, "admin", "user", "create", *login, "--must-change-password=false"])
            scopes = "write:issue,write:repository,read:user" if name == "bot" else "all"
            made = run(
                [*program, "admin", "user", "generate-access-token", "-u", name, "--raw", "--scopes", scopes]
            )
            self.tokens[name] = made.stdout.split()[-1]
        with (folder / "web.log").open("w") as log:
            self._process = subprocess.Popen([*program, "web"], env=env, stdout=log, stderr=log)
        self.client = httpx2.Client(
            base_url=f"http://127.0.0.1:{self.port}/api/v1", trust_env=False, timeout=120
        )
        until(self._is_ready)

    def _is_ready(self):
        assert self._process.poll() is None
        with contextlib.suppress(httpx2.TransportError):
            return self.client.get("/version").is_success

    def close(self):
        self._process.kill()
        self._process.wait()


class Gitea:
    """One repository. The bot may write to it."""

    kind = "gitea"

    def __init__(self, server, owner="maintainer"):
        self._server, self.token, name = server, server.tokens["bot"], next(server.names)
        self.repo, self.proxy = f"{owner}/{name}", Proxy(partial(forward, server.port))
        if owner != "maintainer":
            self.call("POST", "/orgs", username=owner)
        self.call(
            "POST",
            "/user/repos" if owner == "maintainer" else f"/orgs/{owner}/repos",
            name=name,
            default_branch="main",
        )
        self.call("PUT", "collaborators/bot", permission="write")
        self._label = self.call("POST", "labels", name="signoff", color="#000000")["id"]
        self.git_url = (
            f"http://maintainer:{server.tokens['maintainer']}@127.0.0.1:{server.port}/{self.repo}.git"
        )

    def call(self, method, path, by="maintainer", **body):
        path = path if path.startswith("/") else f"/repos/{self.repo}/{path}".rstrip("/")
        headers = {"Authorization": f"token {self._server.tokens[by]}"}
        response = self._server.client.request(method, path, headers=headers, json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def open_issue(self, title, body="", by="maintainer"):
        return self.call("POST", "issues", by, title=title, body=body)["number"]

    def edit_issue(self, number, by="maintainer", **fields):
        self.call("PATCH", f"issues/{number}", by, **fields)

    def label(self, number, by="maintainer"):
        """A stranger has write access only for as long as this takes."""
        if by == "stranger":
            self.call("PUT", "collaborators/stranger", permission="write")
        self.call("POST", f"issues/{number}/labels", by, labels=[self._label])
        if by == "stranger":
            self.call("DELETE", "collaborators/stranger")

    def move_label_to_the_organisation(self):
        self.call("DELETE", f"labels/{self._label}")
        path = f"/orgs/{self.repo.partition('/')[0]}/labels"
        self._label = self.call("POST", path, name="signoff", color="#000000")["id"]

    def unlabel(self, number):
        self.call("DELETE", f"issues/{number}/labels/{self._label}")

    def comment(self, number, body, by="maintainer"):
        self.call("POST", f"issues/{number}/comments", by, body=body)

    def comments(self, number):
        return [one for one in self.call("GET", f"issues/{number}/comments") if one["user"]["login"] == "bot"]

    def delete_comment(self, id):
        self.call("DELETE", f"issues/comments/{id}")

    def pulls(self):
        return sorted(self.call("GET", "pulls?state=all&limit=50"), key=lambda pull: pull["number"])

    def review(self, number, body, path=None, line=None, by="maintainer"):
        """Returns what the task for it is named after."""
        fields = {"event": "COMMENT", "comments": [{"path": path, "new_position": line, "body": body}]}
        made = self.call(
            "POST",
            f"pulls/{number}/reviews",
            by,
            **(fields if path else {"event": "REQUEST_CHANGES", "body": body}),
        )
        return (
            self.call("GET", f"pulls/{number}/reviews/{made['id']}/comments")[0]["id"]
            if path
            else f"r{made['id']}"
        )

    def replies(self, number):
        reviews = (
            one for one in self.call("GET", f"pulls/{number}/reviews") if one["user"]["login"] == "bot"
        )
        comments = (
            one
            for review in reviews
            for one in self.call("GET", f"pulls/{number}/reviews/{review['id']}/comments")
        )
        return [(one["path"], one["position"], one["body"]) for one in comments]

    def fail_ci(self, commit, name, output):
        self.call("POST", f"statuses/{commit}", state="failure", context=name, description=output)

    def status(self, commit):
        statuses = self.call("GET", f"commits/{commit}/status")["statuses"] or []
        return next((one["status"] for one in statuses if one["context"] == "signoff"), None)

    def merge(self, number):
        def try_merge():  # Gitea first has to find out whether it can.
            with contextlib.suppress(AssertionError):
                return self.call("POST", f"pulls/{number}/merge", Do="squash") is None

        until(try_merge, step=0.5)

    def close_pull(self, number):
        self.call("PATCH", f"pulls/{number}", state="closed")

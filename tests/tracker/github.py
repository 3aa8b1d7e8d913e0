"""A mock of GitHub Enterprise. Each request and reply is checked against GitHub's API description.

It has the same methods as `gitea.Gitea`. git's side is the real `git http-backend`.
"""

import base64
import hashlib
import json
import os
import subprocess
import threading
from datetime import UTC, datetime
from itertools import count
from urllib.parse import parse_qsl, urlsplit

import graphql

from tests.tracker.github_description import Operation, graphql_schema
from tests.tracker.proxy import Proxy, Reply, as_json

_PERMISSIONS = {"maintainer": "admin", "bot": "write", "stranger": "read"}
_NOT_FOUND = (404, {"message": "Not Found"})


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _public(item, *more):
    return {name: value for name, value in item.items() if not name.startswith("_") and name not in more}


class GitHub:
    kind, repo, token = "github", "maintainer/project", "dummy-token-of-the-bot"

    def __init__(self, folder):
        self._folder, self.git_url = folder, str(folder / f"{self.repo}.git")
        self._env = {"PATH": os.defpath, "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", self.git_url], env=self._env, check=True)
        self._items, self._comments, self._statuses, self._runs = {}, {}, {}, {}
        self._ids, self._lock = count(100), threading.RLock()
        self.proxy = Proxy(self._answer)

    def _git(self, *args):
        identity = ("-c", "user.name=GitHub", "-c", "user.email=github@example.invalid")
        done = subprocess.run(
            ["git", *identity, "-C", self.git_url, *args], env=self._env, capture_output=True, text=True
        )
        return done.stdout.strip() if done.returncode == 0 else None

    def _answer(self, request):
        url, login = urlsplit(request.target), request.headers.get("authorization", "")
        if url.path.startswith("/logs/"):
            return Reply(200, self._runs[int(url.path.rpartition("/")[2])]["_log"].encode())
        if ".git/" in url.path:
            is_known = base64.b64decode(login.removeprefix("Basic ")).decode().endswith(f":{self.token}")
            return self._serve_git(request, url) if is_known else Reply(401)
        if login != f"Bearer {self.token}":
            return as_json(401, {"message": "Bad credentials"})
        body = json.loads(request.body) if request.body else None
        with self._lock:
            return self._graphql(body) if url.path == "/api/graphql" else self._rest(request, url, body)

    def _serve_git(self, request, url):
        env = self._env | {
            "GIT_PROJECT_ROOT": str(self._folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        output = subprocess.run(
            ["git", "http-backend"], input=request.body, env=env, capture_output=True
        ).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = {
            name.lower(): value for name, value in (row.split(": ") for row in head.decode().splitlines())
        }
        return Reply(int(headers.pop("status", "200").split()[0]), body, headers)

    def _graphql(self, body):
        def set_draft(value):
            return lambda _, input: self._update(int(input["pullRequestId"][3:]), draft=value) or {}

        def issue(_, number):
            return {"lastEditedAt": self._items[number]["_edited"]}

        root = {
            "viewer": {"login": "bot"},
            "repository": lambda _, **names: {"issue": issue},
            "convertPullRequestToDraft": set_draft(True),
            "markPullRequestReadyForReview": set_draft(False),
        }
        result = graphql.graphql_sync(
            graphql_schema(), body["query"], root, variable_values=body["variables"]
        )
        assert not result.errors, result.errors
        return as_json(200, {"data": result.data})

    def _rest(self, request, url, body):
        operation, query = (
            Operation(request.method, url.path.removeprefix("/api/v3")),
            dict(parse_qsl(url.query)),
        )
        operation.check_request(query, body)
        size, page, headers = int(query.pop("per_page", 30)), int(query.pop("page", 1)), {}
        arguments = [int(word) if word.isdigit() else word for word in operation.arguments[2:]]
        handler = getattr(self, "_" + operation.id.replace("/", "_").replace("-", "_"))
        status, value = handler(*arguments, **query, **body or {})
        if "/".join(operation.arguments[:2]) != self.repo:
            status, value = _NOT_FOUND
        if status == 404:  # GitHub gives it for anything that is missing, also where it does not describe it.
            return as_json(status, value)
        if status == 302:
            return Reply(302, headers={"location": value})
        if isinstance(value, list):
            assert size <= 100
            headers = (
                {"link": f'<https://example.invalid/?page={page + 1}>; rel="next"'}
                if value[page * size :]
                else {}
            )
            value = value[(page - 1) * size : page * size]
        value = operation.checked_reply(status, value)
        headers["etag"] = f'"{hashlib.sha256(json.dumps(value).encode()).hexdigest()}"'
        is_same = request.headers.get("if-none-match") == headers["etag"]
        return Reply(304) if is_same else as_json(status, value, headers)

    # GitHub's operations, each named after its id in the description.

    def _repos_get(self):
        return 200, {"default_branch": "main"}

    def _repos_get_collaborator_permission_level(self, login):
        return 200, {"permission": _PERMISSIONS[login]}

    def _issues_list_for_repo(self, labels, state):
        items = (item for item in reversed(self._items.values()) if item["state"] == state)
        return 200, [self._as_issue(item) for item in items if {"name": labels} in item["labels"]]

    def _as_issue(self, item):
        return _public(item, "head", "merged_at", "draft") | ({"pull_request": {}} if "head" in item else {})

    def _issues_get(self, number):
        return 200, self._as_issue(self._items[number])

    def _issues_list_events(self, number):
        return 200, self._items[number]["_events"]

    def _issues_list_comments(self, number):
        return 200, [_public(comment) for comment in self._comments.values() if comment["_on"] == number]

    def _issues_create_comment(self, number, body):
        assert len(body) <= 65_536
        return 201, _public(self.comment(number, body, "bot"))

    def _issues_update_comment(self, id, body):
        if id not in self._comments:
            return _NOT_FOUND
        self._comments[id]["body"] = body
        return 200, _public(self._comments[id])

    def _pulls_list(self, state, head=None, sort=None, direction=None):
        pulls = [pull for pull in self.pulls() if head in (None, f"maintainer:{pull['head']['ref']}")]
        return 200, sorted(
            pulls, key=lambda pull: pull["updated_at" if sort == "updated" else "number"], reverse=True
        )

    def _pulls_create(self, head, base, title, body, draft):
        is_second = any(pull["head"]["ref"] == head and pull["state"] == "open" for pull in self.pulls())
        if is_second or base != "main" or not self._git("rev-list", f"main..{head}"):
            return 422, {"message": "Validation Failed"}
        number = self.open_issue(title, body, "bot")
        self._update(number, head={"ref": head}, draft=draft, merged_at=None, node_id=f"PR_{number}")
        return 201, self._as_pull(self._items[number])

    def _as_pull(self, item):
        return _public(item) | {
            "head": item["head"] | {"sha": self._git("rev-parse", item["head"]["ref"]) or ""}
        }

    def _pulls_update(self, number, body):
        self._update(number, body=body)
        return 200, self._as_pull(self._items[number])

    def _pulls_list_reviews(self, number):
        return 200, self._items[number]["_reviews"]

    def _pulls_list_review_comments(self, number):
        return 200, self._items[number]["_lines"]

    def _pulls_create_reply_for_review_comment(self, number, id, body):
        (first,) = (
            one for one in self._items[number]["_lines"] if one["id"] == id and "in_reply_to_id" not in one
        )
        reply = first | {"id": next(self._ids), "in_reply_to_id": id, "body": body, "user": {"login": "bot"}}
        self._update(number, _lines=[*self._items[number]["_lines"], reply])
        return 201, reply

    def _repos_create_commit_status(self, commit, **fields):
        assert self._git("cat-file", "-t", commit) == "commit" and len(fields["description"]) <= 140
        self._statuses[commit] = fields
        return 201, fields

    def _repos_get_combined_status_for_ref(self, commit):
        return 200, {"statuses": [self._statuses[commit]] if commit in self._statuses else []}

    def _checks_list_for_ref(self, commit):
        return 200, {"check_runs": [_public(run) for run in self._runs.values() if run["head_sha"] == commit]}

    def _actions_download_job_logs_for_workflow_run(self, id):
        return 302, f"/logs/{id}"

    # What people do.

    def _update(self, number, **fields):
        self._items[number] |= {**fields, "updated_at": _now()}

    def _event(self, number, event, by, **fields):
        made = {"id": next(self._ids), "event": event, "actor": {"login": by}, "created_at": _now(), **fields}
        self._update(number, _events=[*self._items[number]["_events"], made])

    def open_issue(self, title, body="", by="maintainer"):
        number = len(self._items) + 1
        self._items[number] = {"number": number, "title": title, "body": body or None, "user": {"login": by}}
        self._update(
            number, state="open", labels=[], closed_at=None, html_url=f"https://example.invalid/{number}"
        )
        self._update(number, _events=[], _reviews=[], _lines=[], _edited=None)
        return number

    def edit_issue(self, number, by="maintainer", **fields):
        if "title" in fields:
            self._event(
                number, "renamed", by, rename={"from": self._items[number]["title"], "to": fields["title"]}
            )
        if "state" in fields:
            self._event(number, "reopened" if fields["state"] == "open" else "closed", by)
        self._update(number, **fields, **({"_edited": _now()} if "body" in fields else {}))

    def label(self, number, by="maintainer"):
        self._event(number, "labeled", by, label={"name": "signoff"})
        self._update(number, labels=[{"name": "signoff"}])

    def unlabel(self, number):
        self._event(number, "unlabeled", "maintainer", label={"name": "signoff"})
        self._update(number, labels=[])

    def comment(self, number, body, by="maintainer"):
        with self._lock:
            made = {"id": next(self._ids), "body": body, "user": {"login": by}, "_on": number}
            self._comments[made["id"]] = made
            self._update(number)
        return made

    def comments(self, number):
        return [
            one
            for one in list(self._comments.values())
            if (one["_on"], one["user"]["login"]) == (number, "bot")
        ]

    def delete_comment(self, id):
        del self._comments[id]

    def pulls(self):
        return [self._as_pull(item) for item in list(self._items.values()) if "head" in item]

    def review(self, number, body, path=None, line=None, by="maintainer"):
        pull, id, user = self._items[number], next(self._ids), {"login": by}
        state = {"state": "COMMENTED", "body": ""} if path else {"state": "CHANGES_REQUESTED", "body": body}
        self._update(number, _reviews=[*pull["_reviews"], {"id": id, "user": user, **state}])
        if not path:
            return f"r{id}"
        commit = self._as_pull(pull)["head"]["sha"]
        hunk = "\n".join(f"+{row}" for row in self._git("show", f"{commit}:{path}").splitlines()[:line])
        place = {
            "path": path,
            "original_line": line,
            "side": "RIGHT",
            "original_commit_id": commit,
            "diff_hunk": hunk,
        }
        pull["_lines"].append({"id": id, "pull_request_review_id": id, "user": user, "body": body, **place})
        return id

    def replies(self, number):
        lines = self._items[number]["_lines"]
        return [(one["path"], one["original_line"], one["body"]) for one in lines if "in_reply_to_id" in one]

    def fail_ci(self, commit, name, output):
        id, log = (
            next(self._ids),
            f"{_now()} {output}\n{_now()} ##[error]Process failed.\n{_now()} Cleaning up\n",
        )
        run = {
            "id": id,
            "name": name,
            "head_sha": commit,
            "conclusion": "failure",
            "app": {"slug": "github-actions"},
        }
        self._runs[id] = run | {"_log": log}

    def refuse_pushes_to(self, branch):
        self._git("config", "receive.hideRefs", f"refs/heads/{branch}")

    def status(self, commit):
        return self._statuses.get(commit, {}).get("state")

    def merge(self, number):
        tree = self._git("merge-tree", "--write-tree", "main", self._items[number]["head"]["ref"])
        self._git(
            "update-ref", "refs/heads/main", self._git("commit-tree", "-p", "main", "-m", "Squashed", tree)
        )
        self._update(number, state="closed", merged_at=_now(), closed_at=_now())
        self.edit_issue(int(self._items[number]["body"].split()[1].lstrip("#")), state="closed")

    def close_pull(self, number):
        self._update(number, state="closed", closed_at=_now())

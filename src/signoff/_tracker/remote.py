"""Fetches from the tracker's repository and pushes to it, with the token and none of the user's remotes."""

import base64
import os
from collections.abc import Mapping
from dataclasses import replace

from signoff._host import notes
from signoff._host.repo import Repo
from signoff._tracker.apis.interface import Repository

BRANCH_PREFIX = "signoff/issue-"
_NAME, _FETCHED = "signoff-tracker", "refs/signoff/tracker/"
_SECONDS = 900


class Remote:
    def __init__(self, repo: Repo, repository: Repository, token: str) -> None:
        self.default_branch, url = repository.default_branch, repository.git_url
        login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        settings = [
            (f"remote.{_NAME}.url", url),
            (f"http.{url}.extraHeader", ""),  # An empty value drops the headers that are set already.
            (f"http.{url}.extraHeader", f"Authorization: Basic {login}"),
            (f"http.{url}.followRedirects", "false"),
            ("credential.helper", ""),
        ]
        # Unlike arguments, variables are not shown to other users.
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
        for number, (key, value) in enumerate(settings, first):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self._repo = replace(repo, git_variables=variables)
        self.tips: dict[str, str] = {}
        """The commit of the default branch and of each issue's branch, as last fetched or pushed."""

    def _git(self, *args: str) -> None:
        self._repo.git.raw(*args, timeout=_SECONDS)

    def fetch(self) -> None:
        wanted = (
            f"+refs/heads/{name}:{_FETCHED}{name}" for name in (self.default_branch, f"{BRANCH_PREFIX}*")
        )
        flags = (
            "--quiet",
            "--prune",
            "--no-prune-tags",
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
        )
        self._git("fetch", *flags, _NAME, *wanted)
        rows = self._repo.git("for-each-ref", "--format=%(refname) %(objectname)", _FETCHED).splitlines()
        self.tips = {ref.removeprefix(_FETCHED): commit for ref, commit in map(str.split, rows)}

    def _uses_lfs(self, commit: str) -> bool:
        search = ("grep", "--quiet", "filter=lfs", commit, "--", ":(glob)**/.gitattributes")
        return self._repo.git.output_or_none(*search) is not None

    def fetch_large_files(self, commit: str) -> None:
        if self._uses_lfs(commit):
            self._git("lfs", "fetch", _NAME, commit)

    def push(self, branch: str, commit: str, receipts: Mapping[str, str]) -> None:
        """Push the commit and the notes with its receipts. It fails if someone else has just pushed."""
        assert branch.startswith(BRANCH_PREFIX)
        flags = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
        if self._uses_lfs(commit):
            self._git("lfs", "push", _NAME, commit)
        if receipts:
            self._git("push", *flags, _NAME, notes.prepare_push(self._repo, _NAME, receipts))
        lease = f"--force-with-lease=refs/heads/{branch}:{self.tips.get(branch, '')}"
        self._git("push", *flags, lease, _NAME, f"{commit}:refs/heads/{branch}")
        self.tips[branch] = commit

"""Pushes the work with its receipts, and opens or updates its pull request through GitHub's `gh`."""

import json
import re
import shutil
import subprocess

from signoff._core.errors import SignoffError, UsageError
from signoff._core.receipt import as_trailers
from signoff._host import notes
from signoff._host.repo import Repo
from signoff._journal import Journal
from signoff._step.user_history import UPSTREAM

_MAX_BODY_CHARS = 65_000
_PLACE = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+)?[:/]([\w.-]+)/([\w.-]+?)(?:\.git)?/?")
"""A remote's address: its host, owner and name."""


def _remotes(repo: Repo, base: str) -> tuple[str, str]:
    """The remote to push to, chosen as git-config(1) says, and the one that the pull request is for."""

    def setting(name: str) -> str | None:
        return value if (value := repo.git.output_or_none("config", name)) in names else None

    names = repo.git("remote").split()
    usual = setting(f"branch.{base}.remote") or next((n for n in ("origin", *names[:1]) if n in names), None)
    push = setting(f"branch.{base}.pushRemote") or setting("remote.pushDefault") or usual
    if not (push and usual):
        raise UsageError("the repository has no remote `origin` to push to")
    # `gh repo fork` names the fork `origin`, and the repository that it was made from `upstream`.
    return push, "upstream" if usual == push and "upstream" in names else usual


def _place(repo: Repo, remote: str) -> tuple[str, ...] | None:
    found = _PLACE.fullmatch(repo.git.output_or_none("config", f"remote.{remote}.url") or "")
    return found.groups() if found else None


def _run(repo: Repo, *argv: str, text: str = "") -> subprocess.CompletedProcess[str]:
    """It runs with the user's hooks and logins, as if the user had typed it."""
    return subprocess.run(
        argv, cwd=repo.root, input=text, capture_output=True, encoding="utf-8", errors="replace"
    )


def _succeeded(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode:
        raise SignoffError(f"`{' '.join(done.args[:2])}` failed: {done.stderr.strip()}")
    return done.stdout.strip()


def _push(repo: Repo, journal: Journal, remote: str, head: str | None) -> None:
    # A run may have moved the work onto rewritten history. Commits that others pushed are never overwritten.
    safely = (f"--force-with-lease={repo.ref}", "--force-if-includes")
    _succeeded(_run(repo, "git", "push", "--quiet", *safely, "--", remote, f"{repo.ref}:{repo.ref}"))
    commits = repo.git("rev-list", repo.ref, *([f"^{head}"] if head else [])).split()
    receipts = {commit: as_trailers(r) for commit in commits if (r := journal.attempts.receipt_of(commit))}
    for last_try in (False, False, True) if receipts else ():  # Someone may push notes at the same time.
        done = _run(
            repo,
            "git",
            "push",
            "--quiet",
            "--no-verify",
            "--",
            remote,
            notes.prepare_push(repo, remote, receipts),
        )
        if not done.returncode or last_try:
            _succeeded(done)
            return


def _existing(repo: Repo, where: list[str], owner: str | None) -> str | None:
    fields = "--json=url,headRepositoryOwner"
    listed = _run(repo, "gh", "pr", "list", *where, f"--head={repo.branch}", "--state=open", fields)
    try:
        for found in json.loads(listed.stdout):  # Other people's forks have branches of the same name.
            its_owner = (found.get("headRepositoryOwner") or {}).get("login") or owner or ""
            if its_owner.lower() == (owner or its_owner).lower():
                return str(found["url"])
    except (ValueError, TypeError, KeyError, AttributeError):
        pass  # `gh pr create` names it too.
    return None


def open_or_update(repo: Repo, journal: Journal, head: str | None, *, title: str, body: str) -> str:
    """`head` is the user's commit that the work is to be merged into. Returns the pull request's address."""
    base = (journal.get_meta(UPSTREAM) or "").removeprefix("refs/heads/")
    if not shutil.which("gh"):
        raise UsageError("`merge --pr` needs GitHub's `gh` on PATH; `signoff report` prints the same text")
    push, target = _remotes(repo, base)
    if len(body) > _MAX_BODY_CHARS:
        body = body[:_MAX_BODY_CHARS].rpartition("\n")[0] + "\n\nCut here; `signoff report` prints all of it."
    _push(repo, journal, push, head)
    ours, theirs = _place(repo, push), _place(repo, target)
    if ours and ours != theirs:
        address = f"https://{'/'.join(ours)}"
        body += f"\n\nFor `signoff verify`, get the receipts with `{notes.fetch_command(address)}`.\n"
    where = [f"--repo={'/'.join(theirs)}"] if theirs and len(repo.git("remote").split()) > 1 else []
    words = (f"--title={title}", "--body-file=-")
    if not (url := _existing(repo, where, ours[1] if ours else None)):
        source = f"{ours[1]}:{repo.branch}" if ours and ours != theirs else repo.branch
        onto = (repo.git.output_or_none("config", f"branch.{base}.merge") or base).removeprefix("refs/heads/")
        done = _run(
            repo,
            "gh",
            "pr",
            "create",
            *where,
            f"--head={source}",
            *words,
            *[f"--base={onto}"] * bool(onto),
            text=body,
        )
        if not (known := re.search(r"already exists:\s*(http\S+)", done.stderr)):
            return _succeeded(done)
        url = known[1]
    _succeeded(_run(repo, "gh", "pr", "edit", url, *words, text=body))
    return url

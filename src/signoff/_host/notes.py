"""Receipts in git notes. git does not push or fetch notes by itself, so signoff does."""

import contextlib
import os
from collections.abc import Iterator, Mapping

from signoff._host import locks
from signoff._host.git import GitError
from signoff._host.repo import Repo

REF = "refs/notes/signoff"
_FETCHED = "refs/notes/signoff-remotes"
"""Below this, each remote's notes are kept apart, so that a fetch never overwrites the user's own."""
_FETCH_SECONDS = 60


@contextlib.contextmanager
def _alone(repo: Repo) -> Iterator[None]:
    """Of two `git notes` at once, one would lose its note."""
    lock = locks.acquire(repo.state_root / "notes.lock", patience=60)
    try:
        yield
    finally:
        if lock is not None:
            os.close(lock)


def add(repo: Repo, notes: Mapping[str, str], ref: str = REF) -> None:
    """`notes` has the text for each commit."""
    with _alone(repo):
        for commit, text in notes.items():
            repo.git(
                "notes",
                f"--ref={ref}",
                "add",
                "-f",
                "-F",
                "-",
                commit,
                stdin=text.encode(),
                env=repo.identity,
            )


def read_all(repo: Repo) -> Iterator[tuple[str, str]]:
    """Each note with its commit, which git may no longer have. The notes of remotes are included."""
    for ref in repo.git("for-each-ref", "--format=%(refname)", REF, _FETCHED).split():
        rows = [row.split() for row in repo.git("notes", f"--ref={ref}", "list").splitlines()]
        blobs = "".join(f"{blob}\n" for blob, _ in rows).encode()
        data, position = repo.git.raw("cat-file", "--batch", stdin=blobs), 0
        for _, commit in rows:
            start = data.index(b"\n", position) + 1
            size = data[position:start].split()[-1]  # Or "missing", in a partial clone.
            position = start + (int(size) + 1 if size.isdigit() else 0)
            yield commit, data[start:position].decode(errors="replace")


def fetch(repo: Repo, remote: str) -> str | None:
    """Returns the ref that now holds the remote's notes, or None if it has none or cannot be reached."""
    ref = f"{_FETCHED}/{remote}"
    flags = ("--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
    with contextlib.suppress(GitError):
        repo.git.raw("fetch", *flags, "--", remote, f"+{REF}:{ref}", timeout=_FETCH_SECONDS)
        return ref
    return None


def prepare_push(repo: Repo, remote: str, notes: Mapping[str, str]) -> str:
    """Returns a refspec that adds these notes to the remote's. The notes of other work stay private."""
    ref = f"{_FETCHED}/{remote}"
    if not fetch(repo, remote):
        repo.git("update-ref", "-d", ref)
    before = repo.git.resolve(ref)
    add(repo, notes, ref)
    if before and not repo.git("diff-tree", before, ref):  # git makes a commit even for an unchanged note.
        repo.git("update-ref", ref, before)
    return f"{ref}:{REF}"


def fetch_command(address: str) -> str:
    return f"git fetch {address} +{REF}:{_FETCHED}/fork"

"""Compares the work branch with a branch of the user's, who may have amended, rebased or squashed anything.

Whatever the user's branch has once held is theirs. If it is gone from there, they removed it on purpose.
"""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from signoff._core.receipt import proof_id
from signoff._host import patches
from signoff._host.repo import Repo
from signoff._host.store import Store
from signoff._journal import Journal
from signoff._journal.attempts import DecidedCommit

START = "branch start"
"""Meta key: the commit at which the work branch started."""
UPSTREAM = "branch upstream"
"""Meta key: the user's branch that the work branch started from."""
MERGED = "branch merged"
"""Meta key: the newest commit of the work branch that this branch is known to have had."""
_MAX_SEARCHED = 200
"""How many of the user's commits are searched for a squash or a copy of the work."""
_MAX_REFLOG = 1000
_DIGEST = re.compile(r"Signoff-(?:Digest|Proof): (\w+)")


class Commit(NamedTuple):
    id: str
    parents: list[str]
    message: str
    paths: frozenset[str]
    time: int


class Comparison(NamedTuple):
    unmerged: list[Commit]
    """The work that the user's branch has never had, oldest first, without merge commits."""
    unwanted: list[str]
    """The other commits that a merge would bring in, newest first: removed ones, or another branch's."""


def task_named_in(commit: Commit) -> str:
    named = re.search(r'(?m)^Signoff-Task: "?([\w.-]+)', commit.message)
    return named[1] if named else ""


def _log(repo: Repo, revisions: Iterable[str], *options: str) -> list[Commit]:
    flags = (
        "--no-show-signature",
        "--no-renames",
        "--name-only",
        "--root",
        "-z",
        "--ignore-missing",
        "--stdin",
    )
    listed = "".join(f"{revision}\n" for revision in revisions).encode()
    output = repo.git.raw(
        "log", "--format=%x00%x00%ct %H %P%n%B", "--topo-order", *flags, *options, stdin=listed
    )
    commits = []
    for entry in re.split(r"\0{2,}(?=\d+ [0-9a-f]{40})", os.fsdecode(output))[1:]:
        text, *paths = entry.split("\0")
        header, _, message = text.partition("\n")
        time, id, *parents = header.split()
        commits.append(
            Commit(id, parents, message, frozenset(p.removeprefix("\n") for p in paths if p), int(time))
        )
    return commits


def commits_only_in(repo: Repo, tip: str, without: Iterable[str], *, merges: bool = False) -> list[Commit]:
    """Oldest first."""
    return _log(repo, [tip, *(f"^{commit}" for commit in without)], *["--no-merges"] * (not merges))[::-1]


def _rev_list(repo: Repo, tip: str, without: Iterable[str]) -> list[str]:
    listed = "".join([f"{tip}\n", *(f"^{commit}\n" for commit in without)]).encode()
    return repo.git("rev-list", "--topo-order", "--ignore-missing", "--stdin", stdin=listed).split()


def earlier_heads(repo: Repo, branch: str | None) -> list[str]:
    walk = ("rev-list", "--walk-reflogs", "--ignore-missing", f"--max-count={_MAX_REFLOG}")
    return (repo.git.output_or_none(*walk, branch, "--") or "").split() if branch else []


def compare(store: Store, journal: Journal, tip: str, head: str, branch: str | None) -> Comparison:
    """`head` is where the user's `branch` is now. None stands for a detached HEAD."""
    repo = store.repo
    if not (lacking := _rev_list(repo, tip, [head])):
        return Comparison([], [])
    earlier = earlier_heads(repo, branch)
    brought_in = (receipt.merged for commit in lacking if (receipt := journal.attempts.receipt_of(commit)))
    merged = journal.get_meta(MERGED) if branch == followed_branch(repo, journal)[0] else None
    theirs = [head, *earlier, *filter(None, (journal.get_meta(START), merged, *brought_in))]
    work = _log(repo, [tip, *(f"^{commit}" for commit in theirs)])
    recent = _recent(repo, head, earlier, tip, since=min(commit.time for commit in work)) if work else []
    if squashed := _last_squashed(store, work, recent):
        work = _log(repo, [tip, *(f"^{commit}" for commit in (*theirs, squashed))])
    # A rebase or a cherry-pick keeps the receipt in the message.
    copied = {digest for commit in recent for digest in _DIGEST.findall(commit.message)}
    work = [commit for commit in work if copied.isdisjoint(_DIGEST.findall(commit.message))]
    ids = {commit.id for commit in work}
    unmerged = [commit for commit in reversed(work) if len(commit.parents) < 2]
    return Comparison(unmerged, [commit for commit in lacking if commit not in ids])


def _recent(repo: Repo, head: str, earlier: Sequence[str], tip: str, *, since: int) -> list[Commit]:
    """The user's commits that could be a copy of work which was shipped from the time `since` on.

    One that they removed before that is none, even if they then asked for the very same change.
    """
    limit = f"--max-count={_MAX_SEARCHED}"
    removed = _log(repo, [*earlier, f"^{head}", f"^{tip}"], limit) if set(earlier) - {head} else []
    return [*_log(repo, [head, f"^{tip}"], limit), *(commit for commit in removed if commit.time >= since)]


def _last_squashed(store: Store, work: Sequence[Commit], recent: Sequence[Commit]) -> str | None:
    """The newest commit of the work such that one of the user's commits has its changes and all before."""
    touched = {path for commit in recent for path in commit.paths}
    ids = {commit.id for commit in work}
    built_on = sorted({parent for commit in work for parent in commit.parents} - ids)
    pairs = (
        (own, other) for own in work if own.paths <= touched for other in recent if own.paths & other.paths
    )
    for own, other in islice(pairs, _MAX_SEARCHED):
        # With those parents, the merge brings in only the work, whatever the user removed under it.
        if store.merge(store.commit(other.id, built_on), own.id) == (store.tree(other.id), []):
            return own.id
    return None


def compare_with_checkout(store: Store, journal: Journal) -> Comparison:
    """Compare the work branch with HEAD. With no commit at HEAD, all of it is unmerged."""
    repo = store.repo
    if (tip := repo.tip()) is None:
        return Comparison([], [])
    if (head := repo.git.resolve(repo.head_ref)) is None:
        return Comparison(_log(repo, [tip])[::-1], [])
    return compare(store, journal, tip, head, repo.current_branch())


def followed_branch(repo: Repo, journal: Journal) -> tuple[str | None, str | None]:
    """The user's branch that the work started from, or else the current one, and its commit."""
    if (upstream := journal.get_meta(UPSTREAM)) and (head := repo.git.resolve(upstream)):
        return upstream, head
    return repo.current_branch(), repo.git.resolve(repo.head_ref)


def has_had(store: Store, decided: DecidedCommit, branch: str) -> bool:
    """Whether the branch holds or has held a shipped change in any form. Git may have pruned its commit."""
    repo, receipt = store.repo, decided.receipt
    if (head := repo.git.resolve(branch)) is None:
        return False
    # The work branch's reflog still has what the user has reset it away from.
    heads = [head, *([] if branch == repo.ref else earlier_heads(repo, branch))]
    if repo.git.resolve(decided.commit) and not _rev_list(repo, decided.commit, heads):
        return True
    recent = _log(
        repo, [*heads, *([f"^{receipt.start}"] if receipt.start else [])], f"--max-count={_MAX_SEARCHED}"
    )
    if any(
        f"Signoff-Tree: {receipt.tree}" in commit.message
        or proof_id(receipt) in commit.message
        or store.tree(commit.id) == receipt.tree
        for commit in recent
    ):
        return True
    edits = (decided.attempt and patches.of_attempt(store, decided.attempt)) or []
    for commit in (commit.id for commit in recent if any(edit.path in commit.paths for edit in edits)):
        base, candidate = patches.on_top_of(store, commit, edits)
        if (applied := store.rebase(candidate, base=base, onto=commit)[0]) and not store.edits(
            commit, applied
        ):
            return True
    return False


def note_as_merged(repo: Repo, journal: Journal) -> None:
    """Remember that the current branch has had all of the work. The reflog that shows this may expire."""
    if (tip := repo.tip()) and followed_branch(repo, journal)[0] == repo.current_branch():
        journal.set_meta(MERGED, tip)

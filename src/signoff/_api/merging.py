"""Merging the work into the user's branch, or opening a pull request for it."""

import shlex
import shutil
import subprocess
from typing import Literal

from signoff._core.errors import SignoffError, UsageError
from signoff._core.text import one_line, summarize_list
from signoff._host import checkout
from signoff._host.store import Store
from signoff._step.project_state import ProjectState
from signoff._step.user_history import (
    UPSTREAM,
    Comparison,
    compare,
    compare_with_checkout,
    followed_branch,
    note_as_merged,
)

Merged = Literal["nothing to merge", "fast-forward", "merge commit"]

_MAX_BODY_CHARS = 65_000


def _tip(project: ProjectState) -> str:
    repo = project.repo
    tip = repo.tip() if repo.state.exists() else None
    if tip is None and (last := project.journal_if_any().attempts.last_shipped()):
        remedy = f"`{repo.git_command} branch {repo.branch} {last[:10]}` brings it back"
        raise UsageError(
            f"there is no branch {repo.branch} any more" + f"; {remedy}" * bool(repo.git.resolve(last))
        )
    if tip is None:
        others = [f"`signoff --branch {shlex.quote(b.branch)} merge`" for b in repo.boards() if b.tip()]
        hint = f"for other work: {summarize_list(others)}" if others else "a run makes it"
        raise UsageError(f"there is no branch {repo.branch} yet; {hint}")
    return tip


def merge(project: ProjectState) -> Merged:
    """Merge the work into the user's branch. If that fails, the branch and its files are unchanged."""
    repo, tip, journal = project.repo, _tip(project), project.journal()
    head, store = repo.head(), Store(repo)
    checkout.require_no_operation(repo)
    comparison = compare_with_checkout(store, journal)
    if not comparison.unmerged:
        note_as_merged(repo, journal)
        return "nothing to merge"
    _require_nothing_else(project, comparison, repo.current_branch())
    is_forward = head is None or repo.git.contains(tip, head)
    commit = tip if head is None or is_forward else _merge_commit(store, head, tip)
    checkout.advance(store, head, commit, f"merge {repo.branch}")
    note_as_merged(repo, journal)
    return "fast-forward" if is_forward else "merge commit"


def _require_nothing_else(project: ProjectState, comparison: Comparison, branch: str | None) -> None:
    """Refuse to bring into `branch` any commit but signoff's new ones."""
    repo, journal = project.repo, project.journal()
    (followed, its_head), others, tip = followed_branch(repo, journal), comparison.unwanted, _tip(project)
    if followed != branch and its_head:
        # What the user has removed from the branch that the work follows must not get into this one either.
        removed = compare(Store(repo), journal, tip, its_head, followed).unwanted
        here = {commit.id for commit in comparison.unmerged}
        others = others or [commit for commit in removed if commit in here]
        branch = branch if comparison.unwanted else followed
    if not others:
        return
    newest = one_line(repo.git("log", "-1", "--no-show-signature", "--format=%h %s", others[0]), 80)
    more = f" and {len(others) - 1} more" if len(others) > 1 else ""
    if followed == branch:
        raise SignoffError(
            f"the work is built on a commit that you have since rewritten or removed ({newest}{more}), "
            "and a merge would bring that back. Nothing was changed. `signoff run` moves the work onto your "
            "new history, with no agent call if it still passes; merge after that"
        )
    name = (followed or "").removeprefix("refs/heads/")
    raise SignoffError(
        f"the work was begun on {name}, and a merge here would also bring in its own commits "
        f"({newest}{more}). Nothing was changed. Switch to {name} first, "
        f"or take it all with `{repo.git_command} merge {repo.branch}`"
    )


def _merge_commit(store: Store, head: str, tip: str) -> str:
    repo, (tree, conflicts) = store.repo, store.merge(head, tip)
    if conflicts:
        raise SignoffError(
            f"the work conflicts with your changes in {summarize_list(conflicts)}. Nothing was changed. "
            f"Run `{repo.git_command} merge {repo.branch}` and resolve the marked lines"
        )
    store.send(tree, known=[store.tree(head), store.tree(tip)], to=repo.git)
    return repo.commit(
        tree, [head, tip], f"Merge {repo.branch}\n", sign=repo.signs_commits and not repo.private
    )


def open_pull_request(project: ProjectState, *, title: str, body: str) -> str:
    """Push the branch and open a pull request. Return what `gh` prints, which is its address."""
    repo = project.repo
    tip, (branch, head) = _tip(project), followed_branch(repo, project.journal_if_any())
    if head:
        _require_nothing_else(project, compare(Store(repo), project.journal(), tip, head, branch), branch)
    base = (project.journal_if_any().get_meta(UPSTREAM) or "").removeprefix("refs/heads/")
    remotes = repo.git("remote").split()
    remote = repo.git.output_or_none("config", f"branch.{base}.remote") or (
        "origin" if "origin" in remotes else None
    )
    if not shutil.which("gh"):
        raise UsageError("`merge --pr` needs GitHub's `gh` on PATH; `signoff report` prints the same text")
    if remote is None:
        raise UsageError("the repository has no remote `origin` to push to")
    body = (
        body
        if len(body) <= _MAX_BODY_CHARS
        else body[:_MAX_BODY_CHARS] + "\n\nCut here; `signoff report` prints all of it."
    )
    # Both commands run with the user's hooks and logins, as if the user had typed them.
    push = ["git", "push", "--quiet", "--", remote, f"{repo.ref}:{repo.ref}"]
    create = [
        "gh",
        "pr",
        "create",
        f"--head={repo.branch}",
        f"--title={title}",
        "--body-file=-",
        *([f"--base={base}"] if base else []),
    ]
    for argv in (push, create):
        done = subprocess.run(
            argv, cwd=repo.root, input=body, capture_output=True, encoding="utf-8", errors="replace"
        )
        if done.returncode:
            raise SignoffError(f"`{' '.join(argv[:2])}` failed: {done.stderr.strip()}")
    return done.stdout.strip()

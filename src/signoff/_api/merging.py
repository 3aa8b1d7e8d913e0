"""Merging the work into the user's branch, or opening a pull request for it."""

import shlex
import shutil
import subprocess
from typing import Literal

from signoff._core.errors import SignoffError, UsageError
from signoff._core.text import summarize_list
from signoff._host.repo import Repo
from signoff._host.store import Store
from signoff._step.branch import MERGED, UPSTREAM
from signoff._step.project_state import ProjectState

Merged = Literal["nothing to merge", "fast-forward", "merge commit"]

_MAX_BODY_CHARS = 65_000


def _tip(repo: Repo) -> str:
    tip = repo.tip() if repo.state.exists() else None
    if tip is None:
        others = [f"`signoff --branch {shlex.quote(b.branch)} merge`" for b in repo.boards() if b.tip()]
        hint = f"for other work: {summarize_list(others)}" if others else "a run makes it"
        raise UsageError(f"there is no branch {repo.branch} yet; {hint}")
    return tip


def merge(project: ProjectState) -> Merged:
    """Merge the work into the user's branch. If that fails, the branch and its files are unchanged."""
    repo, tip = project.repo, _tip(project.repo)
    head = repo.head()
    if head and repo.git.contains(head, tip):
        return "nothing to merge"
    forward = head is None or repo.git.contains(tip, head)
    if head and not forward and (conflicts := Store(repo).merge(head, tip)[1]):
        git = shlex.join(["git", *([f"--git-dir={repo.git_dir}", "--work-tree=."] if repo.private else [])])
        raise SignoffError(
            f"the work conflicts with your changes in {summarize_list(conflicts)}. Nothing was changed. "
            f"Run `{git} merge {repo.branch}` and resolve the marked lines"
        )
    _add_identical_files(repo, tip)
    how = (
        ["--ff-only"]
        if forward
        else ["--no-ff", "--no-edit", "--allow-unrelated-histories", "-m", f"Merge {repo.branch}"]
    )
    repo.git("merge", "--quiet", *how, *(["--no-gpg-sign"] if repo.private else []), tip, env=repo.identity)
    project.journal().set_meta(MERGED, tip)
    return "fast-forward" if forward else "merge commit"


def _add_identical_files(repo: Repo, tip: str) -> None:
    """Run `git add` on untracked files that are identical at `tip`.

    git refuses to overwrite an untracked file, even with the same content. A test file given to `task add` is
    such a file.
    """
    shipped = Store(repo).entries(tip)
    for path in repo.git.fields("ls-files", "-z", "--others", "--exclude-standard"):
        if path in shipped and repo.git("hash-object", "--", path) == shipped[path].blob:
            repo.git("--literal-pathspecs", "add", "--", path)


def open_pull_request(project: ProjectState, *, title: str, body: str) -> str:
    """Push the branch and open a pull request. Return what `gh` prints, which is its address."""
    repo = project.repo
    _tip(repo)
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

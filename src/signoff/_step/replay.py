"""Moves work that is not merged yet onto the user's rewritten history. No agent is called for it."""

import os
import re
from collections.abc import Sequence

from signoff._core.errors import Halt
from signoff._core.records import FINISHED, Attempt, Task
from signoff._core.text import one_line, summarize_list
from signoff._host import patches
from signoff._host.git import GitError
from signoff._step.attempt_start import with_candidate
from signoff._step.context import RunContext
from signoff._step.step import verified_step
from signoff._step.user_history import Commit

_REASON = "your history was rewritten under its commit, so it is proved again"


def _task_of(run: RunContext, commit: Commit) -> Task | None:
    """The task that the commit shipped. The user may have rebased the commit since."""
    named = re.search(r'(?m)^Signoff-Task: "?([\w.-]+)', commit.message)
    receipt = run.journal.attempts.receipt_of(commit.id)
    return run.journal.board.find((receipt and receipt.task) or (named[1] if named else ""))


def _rebased(run: RunContext, commit: Commit, onto: str) -> tuple[str | None, list[str]]:
    base = next(iter(commit.parents), run.store.empty_commit)
    return run.store.rebase(run.store.commit(commit.id, [base]), base=base, onto=onto)


def with_users_own_commits(run: RunContext, commits: Sequence[Commit], head: str) -> str:
    """Copy onto `head` the commits that the user made on the work branch. Returns the new tip."""
    repo = run.repo
    for commit in (commit for commit in commits if _task_of(run, commit) is None):
        rebased, conflicts = _rebased(run, commit, head)
        if rebased is None:
            raise Halt(
                "error",
                f"your history was rewritten, and your commit {commit.id[:10]} on {repo.branch} conflicts "
                f"with it in {summarize_list(conflicts)}. Rebase {repo.branch} yourself, and run again",
            )
        if run.store.edits(head, rebased):
            tree = run.store.tree(rebased)
            run.store.send(tree, known=[run.store.tree(head)], to=repo.git)
            author = repo.git("log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI", commit.id).split(
                "\n"
            )
            names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
            env = repo.identity | dict(zip(names, author, strict=True))
            head = repo.git(
                "commit-tree", "--no-gpg-sign", "-p", head, tree, stdin=os.fsencode(commit.message), env=env
            )
    return head


def reopen_tasks(run: RunContext, commits: Sequence[Commit], head: str) -> list[str]:
    """Give each commit's task an attempt that has passed, with the commit's patch. Returns the tasks' ids."""
    journal, reopened = run.journal, list[str]()
    for commit in commits:
        task, rebased = _task_of(run, commit), _rebased(run, commit, head)[0]
        if task is None or (rebased and not run.store.edits(head, rebased) and not reopened):
            continue  # The user's branch has that very change.
        reopened.append(task.id)
        if task.status != "done":
            continue  # A killed run has reopened it.
        shipped, base = journal.attempts.of(task.id)[-1], next(iter(commit.parents), run.store.empty_commit)
        with journal.transaction():
            journal.board.withdraw(task.id, _REASON, status="todo")
            attempt = journal.attempts.begin(task, base=base, start=base)
            candidate = run.store.commit(commit.id, [base])
            attempt = with_candidate(
                run, attempt, candidate, stage="passed", claim=shipped.claim, agent=shipped.agent
            )
            journal.attempts.update(attempt, patch=shipped.patch)  # An approval is for that patch.
            findings = [finding._with(id=0) for finding in journal.attempts.latest_of_attempt(shipped.id)]
            journal.attempts.report(findings, task=task.id, attempt=attempt.id, logged=False)
    return reopened


def ship_again(run: RunContext, ids: Sequence[str]) -> None:
    """Prove and ship the reopened tasks in their old order. One that fails stays open."""
    board = run.journal.board
    for task in map(board.get, ids):
        if task.status == "todo" and all(
            status in FINISHED for status in board.statuses(set(task.after)).values()
        ):
            run.monitor.task(task.id)
            verified_step(run, task)
    run.monitor.task(None)


def rebase_open_attempts(run: RunContext) -> None:
    """Put the last patch of each open task on the tip, if its base has left the branch."""
    store, tip = run.store, run.store.tip()
    is_on_branch = {tip: True, store.empty_commit: True}
    for attempt in run.journal.attempts.last_of_open_tasks():
        if attempt.base not in is_on_branch:
            is_on_branch[attempt.base] = store.git.contains(tip, attempt.base)
        if not is_on_branch[attempt.base]:
            _rebase_attempt(run, attempt, tip)


def _rebase_attempt(run: RunContext, attempt: Attempt, tip: str) -> None:
    journal, store = run.journal, run.store
    if attempt.candidate is None:  # An agent may still be at work on it.
        if attempt.stage == "working" and not store.git.resolve(attempt.base):
            journal.attempts.update(attempt, stage="abandoned")
        return
    try:
        edits = patches.of_attempt(store, attempt.id) or store.edits(attempt.base, attempt.candidate)
        base, candidate = patches.on_top_of(store, tip, edits)
        if rebased := store.rebase(candidate, base=base, onto=tip)[0]:
            base, candidate = tip, rebased
    except GitError as error:  # Releases before patches were kept.
        with journal.transaction():
            journal.attempts.update(attempt, stage="abandoned", candidate=None)
            journal.board.restart(attempt.task)
            journal.log(
                "note", f"its last patch cannot be read any more: {one_line(str(error))}", attempt.task
            )
        return
    store.set_refs({f"candidates/{attempt.id}": candidate})
    journal.attempts.update(attempt, base=base, start=base, candidate=candidate)

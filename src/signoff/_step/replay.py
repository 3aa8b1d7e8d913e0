"""Moves work that is not merged yet onto the user's rewritten history. No agent is called for it."""

import json
import os
from collections.abc import Sequence

from signoff._core.errors import Halt
from signoff._core.records import FINISHED, Attempt, Task
from signoff._core.text import one_line
from signoff._host import patches
from signoff._host.git import GitError
from signoff._step.attempt_start import with_candidate
from signoff._step.baseline import require_baseline
from signoff._step.context import RunContext
from signoff._step.step import verified_step
from signoff._step.user_history import Commit, task_named_in

_STEPS = "replay steps"
"""Meta key: what is still to be replayed, oldest first. Each step is a task or a commit of the user's."""
_REASON = "your history was rewritten under its commit, so it is proved again"


def _task_of(run: RunContext, commit: Commit) -> Task | None:
    """The task that the commit shipped. The user may have rebased the commit since."""
    receipt = run.journal.attempts.receipt_of(commit.id)
    return run.journal.board.find((receipt and receipt.task) or task_named_in(commit))


def _base_of(run: RunContext, commit: str) -> str:
    return run.repo.git.resolve(f"{commit}^") or run.store.empty_commit


def _rebased(run: RunContext, commit: str, onto: str) -> str | None:
    base = _base_of(run, commit)
    return run.store.rebase(run.store.commit(commit, [base]), base=base, onto=onto)[0]


def plan(run: RunContext, commits: Sequence[Commit], head: str) -> None:
    """Record the steps that put these commits on `head`, and reopen their tasks. The branch does not move."""
    steps: list[tuple[str, str]] = []
    with run.journal.transaction():
        for commit in commits:
            if (
                not steps
                and (rebased := _rebased(run, commit.id, head))
                and not run.store.edits(head, rebased)
            ):
                continue  # The user's branch has that very change.
            task = _task_of(run, commit)
            steps.append(("task", task.id) if task else ("commit", commit.id))
            if task and task.status == "done":
                _reopen(run, task, commit.id)
        if steps:
            run.journal.set_meta(_STEPS, json.dumps(steps))


def _reopen(run: RunContext, task: Task, commit: str) -> None:
    """Give the task an attempt that has passed, with the commit's patch."""
    journal, base = run.journal, _base_of(run, commit)
    shipped = journal.attempts.of(task.id)[-1]
    journal.board.withdraw(task.id, _REASON, status="todo")
    attempt = journal.attempts.begin(task, base=base, start=base)
    candidate = run.store.commit(commit, [base])
    attempt = with_candidate(
        run, attempt, candidate, stage="passed", claim=shipped.claim, agent=shipped.agent
    )
    journal.attempts.update(attempt, patch=shipped.patch)  # An approval is for that patch.
    findings = [finding._with(id=0) for finding in journal.attempts.latest_of_attempt(shipped.id)]
    journal.attempts.report(findings, task=task.id, attempt=attempt.id, logged=False)


def is_under_way(run: RunContext) -> bool:
    return bool(json.loads(run.journal.get_meta(_STEPS) or "[]"))


def resume(run: RunContext) -> None:
    """Take the steps that are left, in their old order. A task that fails stays open."""
    journal, steps = run.journal, json.loads(run.journal.get_meta(_STEPS) or "[]")
    if steps:
        require_baseline(run)
    while steps:
        kind, id = steps.pop(0)
        if kind == "commit":
            _copy_users_commit(run, id)
        elif _has_passed(run, task := journal.board.get(id)):
            run.monitor.task(task.id)
            verified_step(run, task)
            run.monitor.task(None)
        journal.set_meta(_STEPS, json.dumps(steps))


def _has_passed(run: RunContext, task: Task) -> bool:
    """Whether the task needs only to be proved and shipped."""
    is_ready = all(status in FINISHED for status in run.journal.board.statuses(set(task.after)).values())
    is_open = task.status in ("todo", "in_progress")
    return is_ready and is_open and run.journal.attempts.of(task.id)[-1].stage == "passed"


def _copy_users_commit(run: RunContext, commit: str) -> None:
    """Put on the tip a commit that the user made on the work branch."""
    repo, tip = run.repo, run.store.tip()
    if not (rebased := repo.git.resolve(commit) and _rebased(run, commit, tip)):
        text = f"your commit {commit[:10]} on {repo.branch} conflicts with your new history, and is left out"
        run.journal.log("note", f"{text}; `git cherry-pick {commit[:10]}` brings it back")
    elif run.store.edits(tip, rebased):
        tree, show = (
            run.store.tree(rebased),
            ("log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI%n%B"),
        )
        run.store.send(tree, known=[run.store.tree(tip)], to=repo.git)
        *author, message = repo.git(*show, commit).split("\n", 3)
        names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
        env = repo.identity | dict(zip(names, author, strict=True))
        copy = repo.git("commit-tree", "--no-gpg-sign", "-p", tip, tree, stdin=os.fsencode(message), env=env)
        if not repo.move_branch(copy, expected=tip):
            raise Halt("error", f"{repo.branch} moved while it was being brought up to date; run again")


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

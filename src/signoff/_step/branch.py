"""Brings the work branch up to date with the user's new commits at the start of a run."""

from collections.abc import Sequence
from dataclasses import replace

from signoff._checks import checks_named, prove
from signoff._core.contract import Contract
from signoff._core.errors import Halt
from signoff._core.files import is_runner, is_test
from signoff._core.globs import literal
from signoff._core.receipt import Receipt
from signoff._core.text import summarize_list
from signoff._host.store import Store
from signoff._journal.attempts import DecidedCommit
from signoff._step.context import RunContext
from signoff._step.failures import cause
from signoff._step.ship import START, make_commit, reconcile, record_shipped

UPSTREAM = "branch upstream"
"""Meta key: the user's branch that the work branch started from."""
MERGED = "branch merged"
"""Meta key: the commit of the work branch that `signoff merge` last merged."""
_SQUASH_SEARCH = 100
"""How many of the user's commits are searched for a squash or a rebase of the work."""


def bring_up_to_date(run: RunContext) -> None:
    repo, journal = run.repo, run.journal
    if folder := repo.branch_checked_out_at():
        raise Halt(
            "waiting",
            f"{run.repo.branch} is checked out in {folder}, so nothing can ship; switch away from it",
        )
    if changed := [path for path in repo.uncommitted() if not path.startswith(("signoff.toml", ".signoff"))]:
        journal.log(
            "note",
            f"the work starts from your last commit, without your uncommitted changes: "
            f"{summarize_list(changed, 3)}",
        )
    head, tip = repo.head(), repo.tip()
    upstream = journal.get_meta(UPSTREAM)
    if tip is None or (head and head != tip and _is_merged_into(run, tip, head)):
        return _start_at(run, head, tip)
    if upstream is None:
        journal.set_meta(START, repo.git.output_or_none("merge-base", tip, head or tip) or tip)
    if upstream and upstream != repo.current_branch():
        # The user has another branch checked out. The work follows the branch that it started from.
        head = repo.git.resolve(upstream) or head
        if head and head != tip and _is_merged_into(run, tip, head):
            return _start_at(run, head, tip, upstream)
    if head and not repo.git.contains(tip, head):
        _merge_user_commits(run, head, tip)
    return None


def reconcile_done_tasks(run: RunContext) -> None:
    """Block the done tasks whose commits are gone, and restore those whose commits are back on the branch."""
    git, journal, tip = run.repo.git, run.journal, run.repo.tip()
    for decided in journal.attempts.withdrawn():
        if tip and git.contains(tip, decided.commit):
            record_shipped(journal, decided)
    refs = (journal.get_meta(MERGED), journal.get_meta(UPSTREAM), "HEAD")
    for commit, _, receipt in reversed(journal.attempts.shipped_since(journal.get_meta(START) or "")):
        ref_commits = filter(None, (tip, *(git.resolve(ref) for ref in refs if ref)))
        if git.resolve(commit) and any(
            _is_merged_into(run, commit, ref_commit) for ref_commit in ref_commits
        ):
            return
        journal.board.withdraw(
            receipt.task or "", f"its commit {commit[:10]} is no longer on {run.repo.branch}"
        )


def retire_merged_checks(run: RunContext, *, unless: Sequence[str] = ()) -> list[str]:
    """Remove the regression checks of tasks that the user has merged. The user's suite guards that code.

    Returns the user's commits that it looked at. Does nothing if they equal `unless`.
    """
    journal = run.journal
    if not journal.attempts.last_regression_check():
        return []
    refs = (journal.get_meta(START), journal.get_meta(MERGED))
    heads = list(filter(None, (*refs, run.repo.git.resolve(journal.get_meta(UPSTREAM) or "HEAD"))))
    if heads != unless:
        with journal.transaction():  # No task may finish between listing the commits and removing checks.
            excluded = (f"^{head}" for head in heads)
            unmerged = run.repo.git("rev-list", "--ignore-missing", run.store.tip(), *excluded)
            journal.attempts.retire_regression_checks(unmerged.split())
            for task in (r.task for r in journal.inbox.open() if r.kind == "amendment" and r.task):
                failed = [f for f in journal.attempts.latest_of_task(task) if f.outcome != "pass"]
                if failed and all(map(journal.attempts.is_retired, failed)):
                    journal.board.move(task, "todo")  # It does not need the permission that it waits for.
    return heads


def has_unmerged_work(run: RunContext) -> bool:
    tip, head = run.repo.tip(), run.repo.head()
    return bool(tip and head and not _is_merged_into(run, tip, head) and not run.repo.branch_checked_out_at())


def _start_at(run: RunContext, head: str | None, tip: str | None, upstream: str | None = None) -> None:
    if not run.runner.environment.sandbox.is_on:
        run.roles.caller.await_open_calls()  # Running agents would be blamed for moving the branch.
    with run.journal.transaction():
        run.journal.set_meta(START, head or "")
        run.journal.set_meta(UPSTREAM, upstream or run.repo.current_branch() or "")
    if head:
        run.store.set_ref("start", head)
        _move_branch(run, head, tip)
        run.journal.log("branch", f"{run.repo.branch} starts at {head[:10]}")


def _move_branch(run: RunContext, commit: str, tip: str | None) -> None:
    if not run.repo.move_branch(commit, expected=tip):
        raise Halt("error", f"{run.repo.branch} moved while it was being brought up to date; run again")


def _is_merged_into(run: RunContext, tip: str, head: str) -> bool:
    """Whether `head` holds all the work up to `tip` (merged, rebased or squashed), or there is no work."""
    git, store = run.repo.git, run.store
    if tip in map(run.journal.get_meta, (START, MERGED)) or git.contains(head, tip):
        return True
    recent = git("rev-list", "--first-parent", f"--max-count={_SQUASH_SEARCH}", head, f"^{tip}").split()
    return any(store.merge(commit, tip) == (store.tree(commit), []) for commit in recent)


def _merge_user_commits(run: RunContext, head: str, tip: str) -> None:
    """Merge the user's new commits into the work branch. A rebase would invalidate the branch's receipts."""
    run.monitor.stage("bringing in your new commits")
    retire_merged_checks(run)
    store, advice = (
        run.store,
        "Take the work with `signoff merge`, fix that in your checkout, and run again",
    )
    tree, conflicts = store.merge(tip, head)
    if conflicts:
        raise Halt(
            "error",
            f"your new commits conflict with {run.repo.branch} in {summarize_list(conflicts)}. {advice}",
        )
    merged = store.commit(tree, [tip, head])
    context = run.check_context(users_contract(store, tip, merged), tip, merged)
    context = replace(context, merged=head, stated=context.contract)
    if not prove(context, checks_named("suite", "earlier")):
        raise Halt(
            "error",
            f"your new commits and {run.repo.branch} fail together: {cause(context.findings)}. {advice}",
        )
    receipt = Receipt(
        parent=tip,
        merged=head,
        tree=tree,
        start=run.journal.get_meta(START) or None,
        setup=context.settings.setup,
        suite=context.settings.suite or None,
        sandbox=run.runner.environment.sandbox.name,
    )
    commit = make_commit(run, f"Bring in {head[:10]}", "", receipt)
    run.journal.attempts.record_pending(DecidedCommit(commit, None, receipt))
    _move_branch(run, commit, tip)
    reconcile(run.journal, run.repo)


def users_contract(store: Store, tip: str, merged: str) -> Contract:
    """The contract for the user's commits, which may change any test."""
    edited = [edit.path for edit in store.edits(tip, merged) if is_test(edit.path) or is_runner(edit.path)]
    return Contract(title="The user's commits", may_change=tuple(map(literal, edited)))

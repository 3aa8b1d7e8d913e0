"""At the start of a run, the work branch meets whatever the user has committed since."""

from collections.abc import Sequence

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
from signoff._step.ship import START, confirm, make_commit, reconcile

UPSTREAM = "branch upstream"
MERGED = "branch merged"
_SQUASH_SEARCH = 100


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
            f"the work starts from your last commit, without your uncommitted changes: {summarize_list(changed, 3)}",
        )
    head, tip = repo.head(), repo.tip()
    upstream = journal.get_meta(UPSTREAM)
    if tip is None or (head and head != tip and _is_taken_in(run, tip, head)):
        return _start_at(run, head, tip)
    if upstream is None:
        journal.set_meta(START, repo.git.ask("merge-base", tip, head or tip) or tip)
    if upstream and upstream != repo.current_branch():
        # The user is elsewhere for now. The work follows the branch that it started from.
        head = repo.git.resolve(upstream) or head
        if head and head != tip and _is_taken_in(run, tip, head):
            return _start_at(run, head, tip, upstream)
    if head and not repo.git.contains(tip, head):
        _bring_in(run, head, tip)
    return None


def reconcile_done_tasks(run: RunContext) -> None:
    """Block the done tasks whose work is nowhere to be found, and restore those whose work is back."""
    git, journal, tip = run.repo.git, run.journal, run.repo.tip()
    for decided in journal.attempts.withdrawn():
        if tip and git.contains(tip, decided.commit):
            confirm(journal, decided)
    places = (journal.get_meta(MERGED), journal.get_meta(UPSTREAM), "HEAD")
    for commit, _, receipt in reversed(journal.attempts.shipped_since(journal.get_meta(START) or "")):
        holders = filter(None, (tip, *(git.resolve(place) for place in places if place)))
        if git.resolve(commit) and any(_is_taken_in(run, commit, holder) for holder in holders):
            return
        journal.board.withdraw(
            receipt.task or "", f"its commit {commit[:10]} is no longer on {run.repo.branch}"
        )


def retire_merged_checks(run: RunContext, *, unless: Sequence[str] = ()) -> list[str]:
    """What the user has merged is theirs, and guarded by their suite like the rest of their code.

    Returns the user's commits that it looked at. Nothing is done if they are those in `unless`.
    """
    journal = run.journal
    if not journal.attempts.last_regression_check():
        return []
    places = (journal.get_meta(START), journal.get_meta(MERGED))
    heads = list(filter(None, (*places, run.repo.git.resolve(journal.get_meta(UPSTREAM) or "HEAD"))))
    if heads != unless:
        with journal.transaction():  # No task may become done between the two.
            excluded = (f"^{head}" for head in heads)
            unmerged = run.repo.git("rev-list", "--ignore-missing", run.store.tip(), *excluded)
            journal.attempts.retire_regression_checks(unmerged.split())
            for task in (r.task for r in journal.inbox.open() if r.kind == "amendment" and r.task):
                failed = [f for f in journal.attempts.latest_of_task(task) if f.outcome != "pass"]
                if failed and all(map(journal.attempts.is_retired, failed)):
                    journal.board.move(task, "todo")  # The permission that it waits for is needless now.
    return heads


def has_unmerged_work(run: RunContext) -> bool:
    tip, head = run.repo.tip(), run.repo.head()
    return bool(tip and head and not _is_taken_in(run, tip, head) and not run.repo.branch_checked_out_at())


def _start_at(run: RunContext, head: str | None, tip: str | None, upstream: str | None = None) -> None:
    if not run.runner.environment.sandbox.confines:
        run.roles.caller.await_open_calls()  # They would be blamed for the move.
    with run.journal.transaction():
        run.journal.set_meta(START, head or "")
        run.journal.set_meta(UPSTREAM, upstream or run.repo.current_branch() or "")
    if head:
        run.store.set_ref("start", head)
        _move(run, head, tip)
        run.journal.log("branch", f"{run.repo.branch} starts at {head[:10]}")


def _move(run: RunContext, commit: str, tip: str | None) -> None:
    if not run.repo.move_branch(commit, expected=tip):
        raise Halt("error", f"{run.repo.branch} moved while it was being brought up to date; run again")


def _is_taken_in(run: RunContext, tip: str, head: str) -> bool:
    """Whether the user's history holds all of the work: merged, rebased or squashed, or there was none."""
    git, store = run.repo.git, run.store
    if tip in map(run.journal.get_meta, (START, MERGED)) or git.contains(head, tip):
        return True
    recent = git("rev-list", "--first-parent", f"--max-count={_SQUASH_SEARCH}", head, f"^{tip}").split()
    return any(store.merge(commit, tip) == (store.tree(commit), []) for commit in recent)


def _bring_in(run: RunContext, head: str, tip: str) -> None:
    """Merge, and not rebase, so that every receipt on the branch stays true."""
    run.monitor.stage("bringing in your new commits")
    retire_merged_checks(run)
    store, way_out = (
        run.store,
        "Take the work with `signoff merge`, mend that in your checkout, and run again",
    )
    tree, conflicts = store.merge(tip, head)
    if conflicts:
        raise Halt(
            "error",
            f"your new commits conflict with {run.repo.branch} in {summarize_list(conflicts)}. {way_out}",
        )
    merged = store.commit(tree, [tip, head])
    context = run.check_context(users_contract(store, tip, merged), tip, merged)
    context.merged, context.stated = head, context.contract
    if not prove(context, checks_named("suite", "earlier")):
        raise Halt(
            "error",
            f"your new commits and {run.repo.branch} fail together: {cause(context.findings)}. {way_out}",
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
    run.journal.attempts.intend(DecidedCommit(commit, None, receipt))
    _move(run, commit, tip)
    reconcile(run.journal, run.repo)


def users_contract(store: Store, tip: str, merged: str) -> Contract:
    """The terms for the user's own commits, which may change any test."""
    edited = [edit.path for edit in store.edits(tip, merged) if is_test(edit.path) or is_runner(edit.path)]
    return Contract(title="The user's commits", may_change=tuple(map(literal, edited)))

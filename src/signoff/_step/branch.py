"""At the start of a run, the work branch meets whatever the user has committed since."""

from collections.abc import Sequence

from signoff._checks import chosen, prove
from signoff._core.contract import Contract
from signoff._core.errors import Halt
from signoff._core.files import is_runner, is_test
from signoff._core.globs import literal
from signoff._core.receipt import Receipt
from signoff._core.text import some
from signoff._host.store import Store
from signoff._journal.attempts import Shipment
from signoff._step.context import Workshop
from signoff._step.failures import cause
from signoff._step.ship import START, confirm, make_commit, settle

UPSTREAM = "branch upstream"
MERGED = "branch merged"
_SQUASH_SEARCH = 100


def bring_up_to_date(shop: Workshop) -> None:
    repo, journal = shop.repo, shop.journal
    if folder := repo.branch_checked_out_at():
        raise Halt(
            "waiting",
            f"{shop.repo.branch} is checked out in {folder}, so nothing can ship; switch away from it",
        )
    if changed := [path for path in repo.uncommitted() if not path.startswith(("signoff.toml", ".signoff"))]:
        journal.log(
            "note",
            f"the work starts from your last commit, without your uncommitted changes: {some(changed, 3)}",
        )
    head, tip = repo.head(), repo.tip()
    upstream = journal.recall(UPSTREAM)
    if tip is None or (head and head != tip and _is_taken_in(shop, tip, head)):
        return _start_at(shop, head, tip)
    if upstream is None:
        journal.remember(START, repo.git.ask("merge-base", tip, head or tip) or tip)
    if upstream and upstream != repo.current_branch():
        # The user is elsewhere for now. The work follows the branch that it started from.
        head = repo.git.resolve(upstream) or head
        if head and head != tip and _is_taken_in(shop, tip, head):
            return _start_at(shop, head, tip, upstream)
    if head and not repo.git.contains(tip, head):
        _bring_in(shop, head, tip)
    return None


def reconcile_done_tasks(shop: Workshop) -> None:
    """Block the done tasks whose work is nowhere to be found, and restore those whose work is back."""
    git, journal, tip = shop.repo.git, shop.journal, shop.repo.tip()
    for shipment in journal.attempts.withdrawn():
        if tip and git.contains(tip, shipment.commit):
            confirm(journal, shipment)
    places = (journal.recall(MERGED), journal.recall(UPSTREAM), "HEAD")
    for commit, _, receipt in reversed(journal.attempts.shipped_since(journal.recall(START) or "")):
        holders = filter(None, (tip, *(git.resolve(place) for place in places if place)))
        if git.resolve(commit) and any(_is_taken_in(shop, commit, holder) for holder in holders):
            return
        journal.board.withdraw(
            receipt.task or "", f"its commit {commit[:10]} is no longer on {shop.repo.branch}"
        )


def retire_merged_checks(shop: Workshop, *, unless: Sequence[str] = ()) -> list[str]:
    """What the user has merged is theirs, and guarded by their suite like the rest of their code.

    Returns the user's commits that it looked at. Nothing is done if they are those in `unless`.
    """
    journal = shop.journal
    if not journal.attempts.last_promise():
        return []
    places = (journal.recall(START), journal.recall(MERGED))
    heads = list(filter(None, (*places, shop.repo.git.resolve(journal.recall(UPSTREAM) or "HEAD"))))
    if heads != unless:
        with journal.transaction():  # No task may become done between the two.
            excluded = (f"^{head}" for head in heads)
            unmerged = shop.repo.git("rev-list", "--ignore-missing", shop.store.tip(), *excluded)
            journal.attempts.retire_promises(unmerged.split())
            for task in (r.task for r in journal.inbox.open() if r.kind == "amendment" and r.task):
                failed = [f for f in journal.attempts.latest_of_task(task) if f.outcome != "pass"]
                if failed and all(map(journal.attempts.is_retired, failed)):
                    journal.board.move(task, "todo")  # The permission that it waits for is needless now.
    return heads


def has_unmerged_work(shop: Workshop) -> bool:
    tip, head = shop.repo.tip(), shop.repo.head()
    return bool(tip and head and not _is_taken_in(shop, tip, head) and not shop.repo.branch_checked_out_at())


def _start_at(shop: Workshop, head: str | None, tip: str | None, upstream: str | None = None) -> None:
    if not shop.bench.site.sandbox.confines:
        shop.team.caller.await_open_calls()  # They would be blamed for the move.
    with shop.journal.transaction():
        shop.journal.remember(START, head or "")
        shop.journal.remember(UPSTREAM, upstream or shop.repo.current_branch() or "")
    if head:
        shop.store.pin("start", head)
        _move(shop, head, tip)
        shop.journal.log("branch", f"{shop.repo.branch} starts at {head[:10]}")


def _move(shop: Workshop, commit: str, tip: str | None) -> None:
    if not shop.repo.move_branch(commit, expected=tip):
        raise Halt("error", f"{shop.repo.branch} moved while it was being brought up to date; run again")


def _is_taken_in(shop: Workshop, tip: str, head: str) -> bool:
    """Whether the user's history holds all of the work: merged, rebased or squashed, or there was none."""
    git, store = shop.repo.git, shop.store
    if tip in map(shop.journal.recall, (START, MERGED)) or git.contains(head, tip):
        return True
    recent = git("rev-list", "--first-parent", f"--max-count={_SQUASH_SEARCH}", head, f"^{tip}").split()
    return any(store.merge(commit, tip) == (store.tree(commit), []) for commit in recent)


def _bring_in(shop: Workshop, head: str, tip: str) -> None:
    """Merge, and not rebase, so that every receipt on the branch stays true."""
    shop.pulse.stage("bringing in your new commits")
    retire_merged_checks(shop)
    store, way_out = (
        shop.store,
        "Take the work with `signoff merge`, mend that in your checkout, and run again",
    )
    tree, conflicts = store.merge(tip, head)
    if conflicts:
        raise Halt(
            "error", f"your new commits conflict with {shop.repo.branch} in {some(conflicts)}. {way_out}"
        )
    merged = store.commit(tree, [tip, head])
    case = shop.case(users_contract(store, tip, merged), tip, merged)
    case.merged, case.stated = head, case.contract
    if not prove(case, chosen("suite", "earlier")):
        raise Halt(
            "error",
            f"your new commits and {shop.repo.branch} fail together: {cause(case.findings)}. {way_out}",
        )
    receipt = Receipt(
        parent=tip,
        merged=head,
        tree=tree,
        start=shop.journal.recall(START) or None,
        setup=case.settings.setup,
        suite=case.settings.suite or None,
        sandbox=shop.bench.site.sandbox.name,
    )
    commit = make_commit(shop, f"Bring in {head[:10]}", "", receipt)
    shop.journal.attempts.intend(Shipment(commit, None, receipt))
    _move(shop, commit, tip)
    settle(shop.journal, shop.repo)


def users_contract(store: Store, tip: str, merged: str) -> Contract:
    """The terms for the user's own commits, which may change any test."""
    edited = [edit.path for edit in store.edits(tip, merged) if is_test(edit.path) or is_runner(edit.path)]
    return Contract(title="The user's commits", may_change=tuple(map(literal, edited)))

"""Reading receipts back from git, and running their checks again. The journal is not needed."""

from collections.abc import Callable, Iterator, Sequence

from signoff._checks import chosen, prove
from signoff._checks.bench import Bench
from signoff._checks.case import Case
from signoff._core.contract import Contract, Criterion, hash_of
from signoff._core.errors import SignoffError, UsageError
from signoff._core.files import is_test
from signoff._core.model import Frozen
from signoff._core.receipt import Receipt, read_receipt
from signoff._core.text import line
from signoff._host.repo import Repo
from signoff._host.store import Store
from signoff._journal import Journal
from signoff._loops.branch import users_contract
from signoff._loops.research.recheck import measure_again
from signoff._step.crew import MAX_JOBS
from signoff._step.merge import joint_contract
from signoff._step.setback import cause
from signoff._step.ship import START


class CommitVerdict(Frozen):
    """What `verify` found for one commit."""

    commit: str
    subject: str
    ok: bool
    detail: str


def verify(
    repo: Repo,
    journal: Journal,
    bench_for: Callable[[Receipt], Bench],
    revision: str | None,
    since: str | None,
) -> Iterator[CommitVerdict]:
    """A verdict for each commit on the branch, oldest first."""
    names = [revision] if revision else [repo.ref, f"refs/remotes/origin/{repo.branch}", "HEAD"]
    tip = next(filter(None, map(repo.git.resolve, names)), None)
    if tip is None or (since and not repo.git.resolve(since)):
        raise UsageError(f"there is no commit {(since if tip else revision or repo.branch)!r}")
    start = repo.git.resolve(since) if since else _start(repo, journal, tip)
    log = repo.git.fields(
        "log",
        "-z",
        "--first-parent",
        "--reverse",
        "--no-show-signature",
        "--format=%H %T %P%n%B",
        tip,
        *([f"^{start}"] if start else []),
        "--",
    )
    for place, entry in enumerate(log):
        header, _, message = entry.partition("\n")
        commit, tree, *parents = header.split()
        try:
            receipt = read_receipt(message)
            _require_match(receipt, tree, parents, journal.attempts.receipt_of(commit))
            batch = _batch_around(log, place, receipt)
            ok, detail = True, _run_again(bench_for(receipt), journal, receipt, commit, batch)
        except ValueError as problem:
            ok, detail = False, str(problem)
        yield CommitVerdict(commit=commit, subject=line(message.partition("\n")[0]), ok=ok, detail=detail)


def _batch_around(log: Sequence[str], place: int, receipt: Receipt) -> dict[str, Receipt]:
    """The commits that shipped together with this one, oldest first. Empty unless all of them are here."""
    found: dict[str, Receipt] = {}
    for entry in log[max(0, place - 2 * MAX_JOBS) : place + 2 * MAX_JOBS] if receipt.batch else ():
        header, _, message = entry.partition("\n")
        commit, tree, *parents = header.split()
        if receipt.batch and receipt.batch.tree in message and (found or parents == [receipt.batch.base]):
            found[commit] = read_receipt(message)
            if tree == receipt.batch.tree:
                return found if log[place].split()[0] in found else {}
        elif found:
            break
    return {}


def _start(repo: Repo, journal: Journal, tip: str) -> str | None:
    """Where the branch began: by the journal, or else by the newest sound receipt."""
    if tip == repo.tip() and (recorded := journal.recall(START)) is not None:
        return recorded or None
    search = ("--first-parent", "--no-show-signature", "--grep=^Signoff-", "--format=%B")
    messages = repo.git.fields("log", "-z", *search, tip, "--")
    for message in messages:
        try:
            start = read_receipt(message).start
        except ValueError:
            continue
        if start is None or (
            start != tip and repo.git.resolve(start) == start and repo.git.contains(tip, start)
        ):
            return start
    if not messages:
        raise SignoffError(
            f"there is no receipt in the history of {tip[:10]}; has signoff shipped anything here?"
        )
    return repo.git.resolve(f"{tip}^")


def _require_match(receipt: Receipt, tree: str, parents: list[str], journalled: Receipt | None) -> None:
    if receipt.tree != tree:
        raise ValueError("its receipt names another tree: the commit was amended")
    if parents != list(filter(None, (receipt.parent, receipt.merged))):
        raise ValueError("its receipt names another parent: history was rewritten")
    if journalled and journalled != receipt:
        raise ValueError("its receipt differs from the journal's")


def _run_again(
    bench: Bench, journal: Journal, receipt: Receipt, commit: str, batch: dict[str, Receipt]
) -> str:
    store = bench.store
    base = receipt.parent or store.void
    settings = bench.site.config.checks._with(suite=receipt.suite, quick=None)
    if receipt.measured:
        return measure_again(Case(bench, _contract(store, journal, receipt), base, commit, settings), receipt)
    if receipt.merged:
        if store.merge(base, receipt.merged) != (receipt.tree, []):
            raise ValueError("it holds more than the merge of its parents")
        case = Case(bench, users_contract(store, base, commit), base, commit, settings, merged=receipt.merged)
    elif not receipt.criteria:
        raise ValueError("its receipt lists no criterion")
    else:
        case = Case(bench, _contract(store, journal, receipt), base, commit, settings)
    if not prove(case, chosen("criteria", "absence", "old tests", "hidden")):
        raise ValueError(cause(case.findings))
    checked = {criterion.id for criterion in case.contract.criteria}
    proved = {c.id for c in receipt.criteria if c.proof == "proved"} & checked
    needs_knockout = [] if case.change.product_edits else ["knock-out"]
    if proved and not prove(case, chosen("red", "flaky", "control", *needs_knockout)):
        raise ValueError(cause(case.findings))
    if not_red := proved - {t.criterion.id for t in case.transitions if t.criterion}:
        raise ValueError(f"{', '.join(sorted(not_red))} is marked proved, but is not red at the parent")
    states = [f"{c.id} {c.proof if c.id in checked else 'hidden, not run'}" for c in receipt.criteria]
    return ", ".join([*states, _suite_again(case, receipt, batch)])


def _suite_again(case: Case, receipt: Receipt, batch: dict[str, Receipt]) -> str:
    if prove(case, chosen("suite")):
        guarded = any(finding.check == "suite" and not finding.caveat for finding in case.findings)
        return "suite no worse" if guarded else "no suite guards it"
    if receipt.batch and batch:
        contract, last = joint_contract([other.may_change for other in batch.values()]), list(batch)[-1]
        if prove(Case(case.bench, contract, receipt.batch.base, last, case.settings), chosen("suite")):
            return f"suite worse here, but no worse at {last[:10]}, which it shipped with"
    raise ValueError(cause(case.findings))


def _contract(store: Store, journal: Journal, receipt: Receipt) -> Contract:
    """The receipt's contract, with its hidden checks if the journal is at hand."""
    versions = journal.board.versions(receipt.task or "")
    known = next((v.contract for v in versions if hash_of(v.contract) == receipt.contract), None)
    hidden = [criterion for criterion in (known.criteria if known else ()) if criterion.hidden]
    entries = store.entries(receipt.tree)
    visible = [
        Criterion(
            id=proof.id,
            text=proof.text or proof.id,
            command=proof.command,
            files={
                path: store.text(entries[path]) for path in proof.locked if path in entries and is_test(path)
            },
        )
        for proof in receipt.criteria
        if not proof.hidden
    ]
    return Contract(title="Receipt", criteria=(*visible, *hidden), may_change=receipt.may_change)

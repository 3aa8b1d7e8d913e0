"""Reading receipts back from git, and running their checks again. The journal is not needed."""

from collections.abc import Callable, Iterator

from signoff._checks import checks_named, checks_where, prove
from signoff._checks.check_runner import CheckRunner
from signoff._checks.context import CheckContext
from signoff._checks.filters import missing_filters
from signoff._core.config import Part
from signoff._core.contract import Contract, Criterion, hash_of
from signoff._core.errors import SignoffError, UsageError
from signoff._core.files import is_test
from signoff._core.model import Frozen
from signoff._core.parts import with_parts
from signoff._core.receipt import Batch, Receipt, read_receipt
from signoff._core.text import one_line, summarize_list
from signoff._host.repo import Repo
from signoff._host.store import Store
from signoff._journal import Journal
from signoff._research.verify import measure_again
from signoff._step.branch import users_contract
from signoff._step.failures import cause
from signoff._step.merge import BATCH
from signoff._step.user_history import START


class CommitVerdict(Frozen):
    """What `verify` found for one commit."""

    commit: str
    subject: str
    ok: bool
    detail: str


def verify(
    repo: Repo,
    journal: Journal,
    runner_for: Callable[[Receipt], CheckRunner],
    revision: str | None,
    since: str | None,
) -> Iterator[CommitVerdict]:
    """A verdict for each commit on the branch, oldest first."""
    names = [revision] if revision else [repo.ref, f"refs/remotes/origin/{repo.branch}", "HEAD"]
    tip = next(filter(None, map(repo.git.resolve, names)), None)
    if tip is None or (since and not repo.git.resolve(since)):
        raise UsageError(f"there is no commit {(since if tip else revision or repo.branch)!r}")
    start = repo.git.resolve(since) if since else _start(repo, journal, tip)
    for commit, tree, parents, message in _log(repo, start, tip):
        try:
            receipt = read_receipt(message)
            _require_match(receipt, tree, parents, journal.attempts.receipt_of(commit))
            ok, detail = True, _run_again(runner_for(receipt), journal, receipt, commit, tip)
        except ValueError as problem:
            ok, detail = False, str(problem) + _hint_at_filters(repo, commit)
        yield CommitVerdict(commit=commit, subject=one_line(message.partition("\n")[0]), ok=ok, detail=detail)


def _hint_at_filters(repo: Repo, commit: str) -> str:
    missing = sorted(missing_filters(Store(repo), commit))
    return (
        f"; the cause may be that git's filter {summarize_list(missing)} is not set up here"
        if missing
        else ""
    )


def _log(repo: Repo, start: str | None, tip: str) -> Iterator[tuple[str, str, list[str], str]]:
    """Each commit with its tree, parents and message, oldest first."""
    flags = ("-z", "--first-parent", "--reverse", "--no-show-signature", "--format=%H %T %P%n%B")
    for entry in repo.git.fields("log", *flags, tip, *([f"^{start}"] if start else []), "--"):
        header, _, message = entry.partition("\n")
        commit, tree, *parents = header.split()
        yield commit, tree, parents, message


def _last_commit_of(batch: Batch, repo: Repo, member: str, tip: str) -> str | None:
    """Return the batch's last commit.

    Returns None unless an unbroken chain of the batch's commits leads from its base to that commit, and
    includes `member`.
    """
    chain = [batch.base]
    for commit, tree, parents, message in _log(repo, batch.base, tip) if repo.git.resolve(batch.base) else ():
        if parents != chain[-1:] or read_receipt(message).batch != batch:
            break
        chain.append(commit)
        if tree == batch.tree:
            return commit if member in chain[1:] else None
    return None


def _start(repo: Repo, journal: Journal, tip: str) -> str | None:
    """The commit where the branch began, according to the journal or else to the newest valid receipt."""
    if tip == repo.tip() and (recorded := journal.get_meta(START)) is not None:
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


def _run_again(runner: CheckRunner, journal: Journal, receipt: Receipt, commit: str, tip: str) -> str:
    """Run the receipt's checks again, and return a summary. Raises ValueError if one fails."""
    store = runner.store
    base = receipt.parent or store.empty_commit
    settings = with_parts(runner.environment.config.checks, receipt.parts or [Part(suite=receipt.suite)])
    if receipt.measured:
        return measure_again(
            CheckContext(runner, _contract(store, journal, receipt), base, commit, settings), receipt
        )
    if receipt.merged:
        if store.merge(base, receipt.merged) != (receipt.tree, []):
            raise ValueError("it holds more than the merge of its parents")
        context = CheckContext(
            runner, users_contract(store, base, commit), base, commit, settings, merged=receipt.merged
        )
    elif not receipt.criteria:
        raise ValueError("its receipt lists no criterion")
    else:
        context = CheckContext(runner, _contract(store, journal, receipt), base, commit, settings)
    if not prove(context, checks_where(lambda guard: guard.in_verify == "always")):
        raise ValueError(cause(context.findings))
    checked = {criterion.id for criterion in context.contract.criteria}
    proved = {c.id for c in receipt.criteria if c.proof == "proved"} & checked
    guards = checks_where(lambda guard: guard.in_verify == "if proved")
    if proved and not (
        prove(context, guards) and (context.red_green_runs or prove(context, checks_named("knock-out")))
    ):
        raise ValueError(cause(context.findings))
    if not_red := proved - {t.criterion.id for t in context.red_green_runs if t.criterion}:
        raise ValueError(f"{', '.join(sorted(not_red))} is marked proved, but is not red at the parent")
    states = [f"{c.id} {c.proof if c.id in checked else 'hidden, not run'}" for c in receipt.criteria]
    return ", ".join([*states, _suite_again(context, receipt.batch, tip)])


def _suite_again(context: CheckContext, batch: Batch | None, tip: str) -> str:
    if prove(context, checks_named("suite")):
        guarded = any(finding.check == "suite" and not finding.caveat for finding in context.findings)
        return "suite no worse" if guarded else "no suite guards it"
    last = batch and _last_commit_of(batch, context.runner.store.repo, context.candidate, tip)
    if (
        batch
        and last
        and prove(
            CheckContext(context.runner, BATCH, batch.base, last, context.settings), checks_named("suite")
        )
    ):
        return f"suite worse here, but no worse at {last[:10]}, which it shipped with"
    raise ValueError(cause(context.findings))


def _contract(store: Store, journal: Journal, receipt: Receipt) -> Contract:
    """The receipt's contract, with its hidden checks if the journal has them."""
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
                path: store.text_as_checked_out(path, entries[path])
                for path in proof.locked
                if path in entries and is_test(path)
            },
        )
        for proof in receipt.criteria
        if not proof.hidden
    ]
    return Contract(title="Receipt", criteria=(*visible, *hidden), may_change=receipt.may_change)

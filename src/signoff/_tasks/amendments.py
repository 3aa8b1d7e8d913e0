"""An agent's amendment to a contract: the contract that results, and who must approve it."""

from typing import NamedTuple

from signoff._agents.prompts import MAX_DIFF
from signoff._agents.replies import Audit
from signoff._agents.role_client import NoUsableReply
from signoff._core.contract import (
    MAX_CONTRACT,
    Contract,
    Criterion,
    hash_of,
    loosens_desktop,
    size_of,
    weakenings,
    wider_permissions,
    with_numbered_criteria,
)
from signoff._core.errors import TaskOverBudget, UsageError
from signoff._core.permissions import allows, granted, in_words
from signoff._core.records import Adviser, Finding, Task, needs_of
from signoff._core.text import clip, one_line
from signoff._journal import Journal
from signoff._step.context import RunContext
from signoff._tasks.actions import Amend


class Proposal(NamedTuple):
    task: Task
    contract: Contract
    reason: str


def amended(contract: Contract, amendment: Amend) -> Contract:
    """The proposed contract. Locked tests stay with their commands; the user's hidden checks always stay."""
    proposed = amendment.applied_to(contract)._with(title=amendment.title or contract.title)
    if "criteria" in amendment.model_fields_set:
        known = {c.command: c for c in contract.criteria if c.command and not c.hidden}
        criteria = [
            known[c.command]._with(text=c.text) if c.command in known else c for c in proposed.criteria
        ]
        same_tests = all(c.command in {new.command for new in criteria} for c in known.values() if c.examined)
        hidden = [c for c in contract.criteria if c.hidden and (same_tests or not c.examined)]
        proposed = proposed._with(criteria=(*criteria, *hidden))
    elif proposed.title != contract.title and contract.criteria[0].text == contract.title:
        # The title served as the criterion, and the examiner's tests were written for the old title.
        others = (c for c in contract.criteria[1:] if not c.examined)
        first = contract.criteria[0]
        first = Criterion(text=proposed.title) if first.examined else first._with(text=proposed.title)
        proposed = proposed._with(criteria=(first, *others))
    if size_of(proposed) > MAX_CONTRACT:
        raise UsageError("the amended contract is too long")
    return with_numbered_criteria(proposed)


def objection_to(run: RunContext, author: Adviser, proposal: Proposal) -> str | None:
    """Why the user must decide on the amendment, or None if it can be applied without asking."""
    task, proposed = proposal.task, proposal.contract
    contract = run.journal.board.contract(task)
    findings = run.journal.attempts.latest_of_task(task.id)
    if reserved := _reserved_for_the_user(run.journal, task, proposed, findings):
        return reserved
    widenings, stated = weakenings(contract, proposed), run.journal.board.users_terms(task.id)
    if {c.command for c in contract.criteria if c.examined} - {c.command for c in proposed.criteria}:
        widenings.append("drops tests of the examiner's")
    if author == "manager" and not (widenings or stated):
        return None
    attempt = next(reversed(run.journal.attempts.of(task.id)), None)
    candidate = attempt and attempt.patch and attempt.candidate
    variables = run.roles.task_variables(task, contract) | {
        "author": author,
        "proposed": proposed,
        "reason": proposal.reason,
        "widenings": widenings,
        "stated": stated,
        "findings": [finding for finding in findings if finding.outcome != "pass"],
        "diff": clip(run.store.diff(attempt.base, candidate), MAX_DIFF) if attempt and candidate else "",
    }
    try:
        audit = run.roles.ask(
            "auditor",
            "amendment_audit",
            f"amendment:{task.id}:{task.version}:{hash_of(proposed)}",
            variables=variables,
            answer=Audit,
            accept=lambda reply, _: reply,
            commit=run.store.tip(),
            task=task.id,
        )
    except (NoUsableReply, TaskOverBudget) as error:
        return str(error)
    verdicts = {audit.verdict, *(j.verdict for j in audit.criteria), *(r.verdict for r in audit.requirements)}
    verdict = next((word for word in ("fail", "unsure") if word in verdicts), None)
    return verdict and f"the auditor says {verdict}: {one_line(audit.notes, 600)}"


def _reserved_for_the_user(
    journal: Journal, task: Task, proposed: Contract, findings: list[Finding]
) -> str | None:
    """Why only the user may make this amendment, or None if the auditor may judge it."""
    contract, stated = journal.board.contract(task), journal.board.stated_by_user(task.id)
    if stated:
        # Only a check that the user typed restricts may_change. A title or an imported entry does not.
        if not journal.has_typed_check(task.id):
            stated = stated._with(may_change=proposed.may_change)
        if "user" not in journal.board.authors_of_commands(task.id).values():
            stated = stated._with(keep_green=proposed.keep_green)
        if lost := [
            *weakenings(stated, proposed),
            *["changes its title"] * (proposed.title != contract.title),
        ]:
            return f"the contract is yours, and this {', '.join(lost)}"
    needs = needs_of(findings)
    if needs and needs.from_user and (wider_permissions(contract, proposed) or allows(proposed, needs)):
        return "it loosens a check, a scope or a protected file of yours"
    if loosens_desktop(contract, proposed):
        return "only you can let more than its applications change files"
    return None


def apply_or_ask(journal: Journal, author: Adviser, proposal: Proposal, objection: str | None) -> None:
    """Store the new version of the contract, or ask the user."""
    task, board = journal.board.get(proposal.task.id), journal.board
    if objection is None:
        board.amend(task.id, proposal.contract, author=author, reason=proposal.reason)
        has_a_question = any(r.state == "open" and r.kind == "question" for r in journal.inbox.of(task.id))
        if task.status == "blocked":
            board.restart(task.id, consults=board.retry_state(task.id).consults)
        elif task.status != "unverified" and not has_a_question:
            board.move(task.id, "todo")
        return
    contract, needs = proposal.contract, needs_of(journal.attempts.latest_of_task(task.id))
    if needs and needs.from_user and wider_permissions(board.contract(task), contract):
        # Include every missing permission, so that the user is asked only once.
        contract = contract if allows(contract, needs) else granted(contract, needs)
    wanted = f" The patch needs {one_line(in_words(needs), 600)}." if needs else ""
    text = f"the {author} would amend {task.id}: {one_line(proposal.reason, 600)}; but {objection}.{wanted}"
    board.move(task.id, "waiting", "an amendment needs approval")
    journal.inbox.ask("amendment", text, task=task, subject=contract.model_dump_json())

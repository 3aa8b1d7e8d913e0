"""The supervisor's turn, at the top of the ladder. It may amend a contract, but never on its own word."""

from signoff._core.contract import (
    MAX_CONTRACT,
    Contract,
    Criterion,
    hash_of,
    loosens_desktop,
    settled,
    size_of,
    weakenings,
)
from signoff._core.errors import UsageError
from signoff._core.records import Task
from signoff._core.text import line
from signoff._loops.decisions import Desk, board_text
from signoff._roles.replies import Amend, Audit, Rulings, Teach
from signoff._roles.team import BadReply, NoUsableReply
from signoff._step.setback import history
from signoff._step.workshop import Workshop


def supervise(shop: Workshop, task: Task) -> None:
    journal, board = shop.journal, shop.journal.board
    contract, desk = board.contract(task), Desk(journal, "supervisor", task.goal, task.phase, task.lane)
    findings = [finding for finding in journal.attempts.latest_of_task(task.id) if finding.outcome != "pass"]
    gave_up = next((finding.output for finding in findings if finding.check == "executor"), "")
    key = f"supervisor:{task.id}"

    def accept(rulings: Rulings, _: str) -> tuple[Rulings, Amend | None]:
        amendments = [action for action in rulings.actions if isinstance(action, Amend)]
        if len(amendments) > 1 or any(amendment.task != task.id for amendment in amendments):
            raise BadReply(f"only {task.id} may be amended, and only once")
        if any(size_of(_amended(contract, amendment)) > MAX_CONTRACT for amendment in amendments):
            raise BadReply("the amended contract is too long")
        desk.rehearse(rulings.actions)
        return rulings, next(iter(amendments), None)

    variables = shop.team.about(task, contract) | {
        "failures": history(journal, task),
        "findings": findings,
        "gave_up": gave_up,
        "board": board_text(journal),
    }
    try:
        rulings, amendment = shop.team.ask(
            "supervisor", "supervisor", key, variables=variables, answer=Rulings, accept=accept, task=task.id
        )
    except NoUsableReply:
        rulings, amendment = Rulings(actions=[]), None
    objection = _objection(shop, task, contract, amendment) if amendment else None
    with journal.transaction():
        shop.team.close(key)
        if not shop.is_current(task):
            return
        board.restart(task.id, consults=board.standing(task.id).consults + 1)
        try:
            with journal.transaction():
                desk.apply(rulings.actions)
        except UsageError as error:
            journal.log("note", f"the board changed under the supervisor's decision: {error}", task.id)
        if amendment:
            _amend(shop, task, _amended(contract, amendment), amendment.reason, objection)
        elif all(isinstance(action, Teach) for action in rulings.actions):
            said = f": {gave_up}" if gave_up and task.reason.endswith("gave up") else ""
            diagnosis = f". The supervisor: {line(rulings.diagnosis, 600)}" if rulings.diagnosis else ""
            board.move(task.id, "blocked", task.reason + said + diagnosis)


def _amended(contract: Contract, amendment: Amend) -> Contract:
    """The proposed contract. Locked tests stay with their commands; the user's hidden checks always stay."""
    proposed = amendment.applied_to(contract)
    if "criteria" not in amendment.model_fields_set:
        return proposed
    known = {c.command: c for c in contract.criteria if c.command and not c.hidden}
    criteria: list[Criterion] = [
        known[c.command]._with(text=c.text) if c.command in known else c for c in proposed.criteria
    ]
    hidden = [c for c in contract.criteria if c.hidden and not c.examined]
    return settled(proposed._with(criteria=(*criteria, *hidden)))


def _objection(shop: Workshop, task: Task, contract: Contract, amendment: Amend) -> str | None:
    """Why the amendment is the user's to decide, or None if it may simply stand."""
    proposed = _amended(contract, amendment)
    stated = shop.journal.board.stated_by_user(task.id)
    if stated and (lost := weakenings(stated, proposed)):
        return f"the contract is yours, and this {', '.join(lost)}"
    if loosens_desktop(contract, proposed):
        return "only you can let more than its applications change files"
    try:
        audit = shop.team.ask(
            "auditor",
            "amendment_audit",
            f"amendment:{task.id}:{task.version}:{hash_of(proposed)}",
            variables=shop.team.about(task, contract) | {"proposed": proposed, "reason": amendment.reason},
            answer=Audit,
            accept=lambda reply, _: reply,
            commit=shop.store.tip(),
            task=task.id,
        )
    except NoUsableReply as error:
        return str(error)
    return None if audit.verdict == "pass" else f"the auditor says {audit.verdict}: {line(audit.notes, 600)}"


def _amend(shop: Workshop, task: Task, proposed: Contract, reason: str, objection: str | None) -> None:
    if objection is None:
        shop.journal.board.amend(task.id, proposed, author="supervisor", reason=reason)
        return
    text = f"the supervisor would amend {task.id}: {line(reason, 600)}; but {objection}"
    shop.journal.inbox.ask("amendment", text, task=task, subject=proposed.model_dump_json())
    shop.journal.board.move(task.id, "waiting", "an amendment needs approval")

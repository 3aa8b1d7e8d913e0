"""What follows a failure: the finding, any stall, and the task's next place on the ladder, all at once."""

from collections.abc import Sequence

from signoff._agents.replies import Claim
from signoff._core.records import Attempt, Finding, Task
from signoff._core.text import clip, line, some
from signoff._journal import Journal
from signoff._step import escalation
from signoff._step.context import Workshop

FAULTS = {
    "timeout": "the executor's call ran out of time",
    "loop": "the executor repeated one tool call with the same result, over and over",
    "failed": "the executor's call failed",
}
_HISTORY = 6
_CONFLICT = "conflict"
EXCUSED = "excused"
"""The signature of an attempt that was refused through a fault of its contract. It is no sign of a stall."""
_MAX_PATCH = 6000


def cause(findings: Sequence[Finding]) -> str:
    """Why an attempt failed, in one line that any agent may see."""
    for finding in findings:
        if finding.outcome != "pass":
            summary = f"the hidden check {finding.criterion} failed" if finding.hidden else finding.summary
            return line(f"{finding.check}: {summary}", 400)
    return "unknown"


def is_void(findings: Sequence[Finding]) -> bool:
    """Whether all that is wrong is an audit that could not be had, which is not the executor's fault."""
    return {finding.check.split()[0] for finding in findings if finding.outcome != "pass"} == {"void"}


def history(journal: Journal, task: Task) -> list[str]:
    attempts = list(enumerate(journal.attempts.of(task.id), 1))[-_HISTORY:]
    return [
        f"- attempt {number} ({attempt.agent}): {cause(journal.attempts.latest_of_attempt(attempt.id))}"
        for number, attempt in attempts
        if attempt.stage == "failed"
    ]


def _record(shop: Workshop, task: Task, attempt: Attempt, findings: Sequence[Finding]) -> Attempt:
    shop.journal.attempts.report(findings, task=task.id, attempt=attempt.id)
    return shop.journal.attempts.update(attempt, stage="failed", signature=escalation.signature(findings))


def fail(
    shop: Workshop, task: Task, attempt: Attempt, findings: Sequence[Finding], stall: str | None = None
) -> Attempt:
    journal, board, limit = shop.journal, shop.journal.board, shop.config.limits.stalls
    with journal.transaction():
        attempt = _record(shop, task, attempt, findings)
        standing = board.standing(task.id)
        failures = [
            other
            for other in journal.attempts.of(task.id, since=standing.since)
            if other.stage == "failed" and other.signature not in (_CONFLICT, EXCUSED)
        ]
        if not shop.is_current(task) or not failures:
            return attempt
        if is_void(findings):
            board.move(task.id, "todo" if len(failures) < limit else "blocked", cause(findings))
            return attempt
        stall = stall or escalation.find_stall(failures, limit)
        rungs = shop.team.roster.ladder(shop.recipe.role)
        move = escalation.next_move(
            standing, failures=len(failures), stalled=bool(stall), limit=limit, rungs=len(rungs)
        )
        if stall:
            journal.log("stall", f"stalled: {stall}; next: {move}", task.id, stall=stall, move=move)
        if move in ("supervisor", "park"):
            give_up(shop, task, f"{stall}; last, {cause(findings)}")
            return attempt
        if move == "next agent":
            standing = standing._with(rung=standing.rung + 1, since=attempt.id)
        board.set_standing(task.id, standing._with(afresh=move != "retry"))
        board.move(task.id, "todo", cause(findings), advice="manager")
        return attempt


def conflict(shop: Workshop, task: Task, attempt: Attempt, paths: list[str]) -> None:
    """Another change got there first. That is no stall, and nothing for the manager to decide."""
    assert attempt.candidate
    journal, board = shop.journal, shop.journal.board
    summary = f"the branch moved, and the change now conflicts in {some(paths)}"
    patch = clip(shop.store.diff(attempt.base, attempt.candidate), _MAX_PATCH)
    output = "" if shop.recipe.blind else f"This change had passed. Make it again on today's files.\n{patch}"
    with journal.transaction():
        _record(
            shop, task, attempt, [Finding(check="rebase", outcome="fail", summary=summary, output=output)]
        )
        journal.attempts.update(attempt, signature=_CONFLICT)
        if shop.is_current(task):
            standing = board.standing(task.id)
            board.set_standing(task.id, standing._with(conflicts=(*standing.conflicts, tuple(paths[:100]))))
            board.move(task.id, "todo", summary)


def give_up(shop: Workshop, task: Task, reason: str) -> None:
    """Hand the task to the supervisor, or park it if the supervisor has had its turns."""
    board = shop.journal.board
    if escalation.last_resort(board.standing(task.id)) == "supervisor":
        board.move(task.id, "todo", reason, advice="supervisor")
    else:
        board.move(task.id, "blocked", reason)


def hand_back(shop: Workshop, task: Task, attempt: Attempt, claim: Claim) -> Attempt:
    """The executor gave up honestly, or has a question. Its words never go to the manager."""
    summary = "the executor gave up" if claim.blocked else "the executor has a question for the user"
    words = claim.blocked or claim.question or ""
    attempt = _record(
        shop, task, attempt, [Finding(check="executor", outcome="fail", summary=summary, output=words)]
    )
    if shop.is_current(task):
        if claim.blocked:
            give_up(shop, task, summary)
        else:
            shop.journal.inbox.ask("question", words, task=task)
            shop.journal.board.move(task.id, "waiting", summary)
    return attempt


def refuse_dispatch(shop: Workshop, task: Task, findings: Sequence[Finding]) -> None:
    """The checks can prove nothing as they are. This costs a round, so that mending them has an end."""
    journal, board = shop.journal, shop.journal.board
    with journal.transaction():
        if not shop.is_current(task):
            return
        standing, key = board.standing(task.id), f"gate:{task.id}:{task.version}"
        unmended = journal.recall(key) or standing.refused_gates >= shop.config.limits.stalls
        journal.remember(key, "refused")
        journal.runs.charge_round(task.id)
        journal.attempts.report(findings, task=task.id)
        board.set_standing(task.id, standing._with(refused_gates=standing.refused_gates + 1))
        if unmended:
            give_up(shop, task, cause(findings))
        else:
            board.move(task.id, "todo", cause(findings), advice="manager")

"""Handles a failed attempt: records its findings, detects a stall and escalates, in one transaction."""

from collections.abc import Sequence

from signoff._agents.replies import Claim
from signoff._core.records import Attempt, Finding, Task
from signoff._core.text import clip, one_line, summarize_list
from signoff._journal import Journal
from signoff._step import escalation
from signoff._step.context import RunContext

FAULTS = {
    "timeout": "the executor's call ran out of time",
    "loop": "the executor repeated one tool call with the same result, over and over",
    "failed": "the executor's call failed",
}
_HISTORY = 6
"""How many of a task's last attempts `history` covers."""
_CONFLICT = "conflict"
EXCUSED = "excused"
"""The signature of an attempt that failed because of its contract. It does not count towards a stall."""
_MAX_PATCH = 6000


def cause(findings: Sequence[Finding]) -> str:
    """Why an attempt failed, in one line that any agent may see."""
    for finding in findings:
        if finding.outcome != "pass":
            summary = f"the hidden check {finding.criterion} failed" if finding.hidden else finding.summary
            return one_line(f"{finding.check}: {summary}", 400)
    return "unknown"


def is_audit_unavailable(findings: Sequence[Finding]) -> bool:
    """Whether the only failure is an audit that gave no usable result, which is not the executor's fault."""
    return {finding.check.split()[0] for finding in findings if finding.outcome != "pass"} == {"void"}


def history(journal: Journal, task: Task) -> list[str]:
    attempts = list(enumerate(journal.attempts.of(task.id), 1))[-_HISTORY:]
    return [
        f"- attempt {number} ({attempt.agent}): {cause(journal.attempts.latest_of_attempt(attempt.id))}"
        for number, attempt in attempts
        if attempt.stage == "failed"
    ]


def _record(run: RunContext, task: Task, attempt: Attempt, findings: Sequence[Finding]) -> Attempt:
    run.journal.attempts.report(findings, task=task.id, attempt=attempt.id)
    return run.journal.attempts.update(attempt, stage="failed", signature=escalation.signature(findings))


def fail(
    run: RunContext, task: Task, attempt: Attempt, findings: Sequence[Finding], stall: str | None = None
) -> Attempt:
    journal, board, limit = run.journal, run.journal.board, run.config.limits.stalls
    with journal.transaction():
        attempt = _record(run, task, attempt, findings)
        retry_state = board.retry_state(task.id)
        failures = [
            other
            for other in journal.attempts.of(task.id, since=retry_state.since)
            if other.stage == "failed" and other.signature not in (_CONFLICT, EXCUSED)
        ]
        if not run.is_current(task) or not failures:
            return attempt
        if is_audit_unavailable(findings):
            board.move(task.id, "todo" if len(failures) < limit else "blocked", cause(findings))
            return attempt
        stall = stall or escalation.find_stall(failures, limit)
        agents = run.roles.assignments.agents_for(run.options.role)
        move = escalation.next_move(
            retry_state, failures=len(failures), stalled=bool(stall), limit=limit, agents=len(agents)
        )
        if stall:
            journal.log(
                "stall",
                f"stalled: {stall}; next: {escalation.MOVE_IN_WORDS[move]}",
                task.id,
                stall=stall,
                move=move,
            )
        if move in ("supervisor", "park"):
            give_up(run, task, f"{stall}; last, {cause(findings)}")
            return attempt
        if move == "next agent":
            retry_state = retry_state._with(agent_index=retry_state.agent_index + 1, since=attempt.id)
        board.set_retry_state(task.id, retry_state._with(from_base=move != "retry"))
        board.move(task.id, "todo", cause(findings), advice="manager")
        return attempt


def conflict(run: RunContext, task: Task, attempt: Attempt, paths: list[str]) -> None:
    """Fail an attempt that conflicts with a shipped change. It is no stall, and needs no manager."""
    assert attempt.candidate
    journal, board = run.journal, run.journal.board
    summary = f"the branch moved, and the change now conflicts in {summarize_list(paths)}"
    patch = run.store.diff(attempt.base, attempt.candidate)
    if not run.store.git.contains(run.store.tip(), attempt.base):
        # The user has rewritten the base, perhaps to remove a secret. So only the added lines are shown.
        patch = "".join(line for line in patch.splitlines(keepends=True) if line.startswith(("+", "diff ")))
    patch = clip(patch, _MAX_PATCH)
    output = (
        "" if run.options.hides_tests else f"This change had passed. Make it again on today's files.\n{patch}"
    )
    with journal.transaction():
        _record(run, task, attempt, [Finding(check="rebase", outcome="fail", summary=summary, output=output)])
        journal.attempts.update(attempt, signature=_CONFLICT)
        if run.is_current(task):
            retry_state = board.retry_state(task.id)
            board.set_retry_state(
                task.id, retry_state._with(conflicts=(*retry_state.conflicts, tuple(paths[:100])))
            )
            board.move(task.id, "todo", summary)


def give_up(run: RunContext, task: Task, reason: str) -> None:
    """Send the task to the supervisor, or block it if it has already gone there MAX_CONSULTS times."""
    board = run.journal.board
    if escalation.last_resort(board.retry_state(task.id)) == "supervisor":
        board.move(task.id, "todo", reason, advice="supervisor")
    else:
        board.move(task.id, "blocked", reason)


def record_blocked_or_question(run: RunContext, task: Task, attempt: Attempt, claim: Claim) -> Attempt:
    """Record that the executor gave up or has a question. Its text never goes to the manager."""
    summary = "the executor gave up" if claim.blocked else "the executor has a question for the user"
    words = claim.blocked or claim.question or ""
    attempt = _record(
        run, task, attempt, [Finding(check="executor", outcome="fail", summary=summary, output=words)]
    )
    if run.is_current(task):
        if claim.blocked and run.options.may_decline(task):
            run.journal.board.move(task.id, "dropped", "the executor made no change")
        elif claim.blocked:
            give_up(run, task, summary)
        else:
            run.journal.inbox.ask("question", words, task=task)
            run.journal.board.move(task.id, "waiting", summary)
    return attempt


def reject_checks(run: RunContext, task: Task, findings: Sequence[Finding]) -> None:
    """Send back a task whose checks can prove nothing. This costs a round, to limit tries at fixing them."""
    journal, board = run.journal, run.journal.board
    with journal.transaction():
        if not run.is_current(task):
            return
        retry_state, key = board.retry_state(task.id), f"gate:{task.id}:{task.version}"
        is_unfixed = journal.get_meta(key) or retry_state.refused_gates >= run.config.limits.stalls
        journal.set_meta(key, "refused")
        journal.runs.charge_round(task.id)
        journal.attempts.report(findings, task=task.id)
        board.set_retry_state(task.id, retry_state._with(refused_gates=retry_state.refused_gates + 1))
        if is_unfixed:
            give_up(run, task, cause(findings))
        else:
            board.move(task.id, "todo", cause(findings), advice="manager")

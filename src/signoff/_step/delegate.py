"""Calls an executor, and makes a candidate of the files that it leaves in its clone."""

from collections.abc import Collection
from typing import Any

from signoff._agents.replies import Claim
from signoff._core.contract import Contract, locked_files
from signoff._core.records import Attempt, Finding, Task
from signoff._core.text import clip, one_line
from signoff._step import desktop, failures, left_out, red_gate
from signoff._step.attempt_start import unresolved_findings, with_candidate
from signoff._step.context import RunContext
from signoff._step.request import notes_for, request_for

_MAX_CLAIM = 20_000


def delegate(run: RunContext, task: Task, contract: Contract, attempt: Attempt) -> Attempt:
    store, options, locked = run.store, run.options, locked_files(contract)

    desktop.require(run, task, contract)

    request = request_for(run.journal, task, contract)

    def variables() -> dict[str, Any]:
        standard = (
            {} if options.hides_tests else _prompt_variables(run, task, contract, attempt) | request.variables
        )
        return standard | options.prompt_variables(task, attempt)

    reply = run.roles.execute(
        options.role,
        f"executor:{attempt.id}",
        task.id,
        agent_index=run.journal.board.retry_state(task.id).agent_index,
        commit=(
            store.with_changes(attempt.start, dict.fromkeys(locked))
            if options.hides_tests
            else store.with_files(attempt.start, locked | request.files)
        ),
        contract=contract,
        variables=variables,
    )
    assert reply.tree
    candidate = _candidate(run, reply.tree, attempt.base, locked, reference_files=request.files)
    claim = Claim.read(reply.text)
    with run.journal.transaction():
        attempt = with_candidate(
            run, attempt, candidate, claim=clip(reply.text, _MAX_CLAIM), agent=reply.agent
        )
        if claim.description and not (claim.blocked or claim.question):
            run.journal.log("reply", f'the {options.role} says: "{one_line(claim.description)}"', task.id)
        left_out.record(run.journal, task, reply.left_out)
        stalled = reply.fault and reply.fault.kind == "loop"
        if contract.desktop and (refused := desktop.refusal(run, attempt, reply)):
            return desktop.fail(run, task, attempt, refused, stalled=bool(stalled))
        if reply.fault:
            summary = failures.FAULTS[reply.fault.kind]
            failure = Finding(check="executor", outcome="error", summary=summary, output=reply.fault.message)
            return failures.fail(run, task, attempt, [failure], stall=summary if stalled else None)
        if claim.blocked or claim.question:
            return failures.record_blocked_or_question(run, task, attempt, claim)
        return run.journal.attempts.update(attempt, stage="proving")


def _candidate(
    run: RunContext, tree: str, base: str, locked: dict[str, str], *, reference_files: Collection[str]
) -> str:
    """One commit on the base, with the agent's edits that `options.keeps_edit` accepts, and the locked tests.

    The files in `reference_files` were given to the agent only to read, and are left out.
    """
    store, keeps_edit = run.store, run.options.keeps_edit
    agent_commit = store.commit(tree, [base])
    undone = (
        {edit.path: edit.old for edit in store.edits(base, agent_commit) if not keeps_edit(edit)}
        if keeps_edit
        else {}
    )
    undone |= {path: store.entries(base).get(path) for path in reference_files}
    final = store.with_changes(
        agent_commit, undone | {path: store.write_file(path, text) for path, text in locked.items()}
    )
    return agent_commit if final == agent_commit else store.commit(store.tree(final), [base])


def _prompt_variables(run: RunContext, task: Task, contract: Contract, attempt: Attempt) -> dict[str, Any]:
    """The standard variables of the executor's prompt."""
    journal = run.journal
    retry_state = journal.board.retry_state(task.id)
    earlier = [other for other in journal.attempts.of(task.id) if other.stage == "failed"]
    touched = [edit.path for edit in run.store.edits(attempt.base, attempt.start)]
    return run.roles.task_variables(task, contract, paths=touched) | {
        "locked": sorted(locked_files(contract)),
        "suite": run.settings(attempt.base).suite,
        "may_decline": run.options.may_decline(task),
        "linters": run.config.checks.lint,
        "notes": notes_for(journal, task),
        "green_checks": [
            f for f in journal.attempts.gate_findings(task.id)[-1:] if f.check == red_gate.NOT_DONE
        ],
        "left_out": left_out.of_task(journal, task),
        "brief": retry_state.brief,
        "failures": failures.history(journal, task) if retry_state.from_base else [],
        "findings": unresolved_findings(run, task, earlier[-1]) if earlier else [],
        "carried": attempt.start != attempt.base,  # Whether the clone holds the last attempt's work.
    }

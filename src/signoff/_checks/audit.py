"""The audit, which is the last check. The auditor's evidence is verified, or its reply is rejected."""

from collections.abc import Iterator, Sequence

from signoff._agents.prompts import MAX_DIFF
from signoff._agents.replies import Audit, JudgedRequirement, Judgement
from signoff._agents.role_client import BadReply, NoUsableReply, OtherTask, RoleClient
from signoff._checks.auditor_tests import run_tests
from signoff._checks.check_runner import CheckRunner
from signoff._checks.citations import verify_evidence
from signoff._checks.context import Check, CheckContext
from signoff._core.records import Citation, Finding, Outcome, Task
from signoff._core.roles import Role
from signoff._core.text import clip, normalized, one_line

MAX_COMMANDS = 10
FOR_USER, DESCRIPTION = "for user", "description"
"""The `check` of findings that pass on the auditor's notes, and its words for the commit."""
_OUTCOMES: dict[str, Outcome] = {"pass": "pass", "fail": "fail", "unsure": "error"}


def audit_by(role: Role, roles: RoleClient, task: Task, *, key: str, claim: str) -> Check:
    """Returns a check that asks the agent in this role to judge the candidate."""
    name = "audit" if role == "auditor" else "review"

    def check(context: CheckContext) -> Iterator[Finding]:
        commit, logs = (
            roles.desktop_evidence(task, context.candidate)
            if context.contract.desktop
            else (context.candidate, [])
        )

        def accept(audit: Audit, agent: str) -> list[Finding]:
            _require_answers(context, audit)
            if audit.process == "unsure" and not context.contract.process:
                audit = audit.model_copy(update={"process": None})
            found = findings_of(name, _within_the_task(audit, others), agent, context.runner, commit)
            return [*found[:-1], *run_tests(context, audit.tests), found[-1]]

        others = roles.other_tasks(task)
        variables = roles.task_variables(
            task, context.contract, base=context.base, paths=context.change.paths
        ) | {
            "other_tasks": others,
            "base": context.base[:12],
            "candidate": context.candidate[:12],
            "diff": clip(context.runner.store.diff(context.base, context.candidate), MAX_DIFF),
            "findings": [finding for finding in context.findings if finding.check != "audit"],
            "claim": claim,
            "desktop_logs": logs,
            "subjects": context.runner.store.repo.usual_subjects()[:8],
        }
        try:
            yield from roles.ask(
                role,
                "auditor",
                f"{name}:{key}",
                variables=variables,
                answer=Audit,
                accept=accept,
                commit=commit,
                task=task.id,
            )
        except NoUsableReply as error:
            yield Finding(check=f"void {name}", outcome="error", summary=str(error))

    return check


def _require_answers(context: CheckContext, audit: Audit) -> None:
    """Raises BadReply if a passing audit skips the process, or a criterion that has no command."""
    judged = {judgement.id: judgement for judgement in audit.criteria}
    if audit.verdict != "pass":
        return
    for criterion in context.contract.criteria:
        judgement = judged.get(criterion.id)
        if not criterion.command and (
            not judgement or (judgement.verdict == "pass" and not judgement.evidence)
        ):
            raise BadReply(f"{criterion.id} has no command, so it needs an entry with evidence to pass")
    if context.contract.process and audit.process is None:
        raise BadReply('the contract requires a process, so "process" needs a verdict')


def _within_the_task(audit: Audit, others: Sequence[OtherTask]) -> Audit:
    """Returns the audit without the requirements that belong to another open task."""
    ids, terms = (
        {other.id for other in others},
        {normalized(text) for other in others for text in other.terms},
    )
    if not others and any(item.verdict == "later" for item in audit.requirements):
        raise BadReply('no other task is open, so nothing can be "later"')
    foreign = [item for item in audit.requirements if item.task in ids or normalized(item.text) in terms]
    own = [item for item in audit.requirements if item not in foreign]
    objections = {item.verdict for item in own} | {item.verdict for item in audit.criteria} | {audit.process}
    blamed = [item for item in foreign if item.verdict in ("fail", "unsure")]
    if blamed and audit.verdict != "pass" and objections.isdisjoint({"fail", "unsure"}):
        raise BadReply(
            f"{one_line(blamed[0].text)!r} belongs to another task, and cannot fail this one. "
            'Mark it "later", and judge this task by itself'
        )
    return audit.model_copy(update={"requirements": own})


def findings_of(name: str, audit: Audit, agent: str, runner: CheckRunner, commit: str) -> list[Finding]:
    """Returns the audit as findings, the overall verdict last. Raises BadReply if a citation is wrong."""
    items: list[Judgement | JudgedRequirement] = [*audit.criteria, *audit.requirements]
    if len({e.command for item in items for e in item.evidence if e.command}) > MAX_COMMANDS:
        raise BadReply(f"it cites more than {MAX_COMMANDS} commands")
    findings = []
    for item in (item for item in items if item.verdict != "later"):
        evidence = list(verify_evidence(item.evidence, runner, commit, supports=item.verdict == "pass"))
        criterion, text = (item.id[:20], item.notes) if isinstance(item, Judgement) else (None, item.text)
        subject = f"criterion {criterion}" if criterion else "this requirement"
        summary = one_line(text, 1000) or f"the auditor judges {subject}: {item.verdict}"
        findings.append(
            Finding(
                check=name,
                outcome=_OUTCOMES[item.verdict],
                summary=summary,
                criterion=criterion,
                output="\n".join(
                    e if isinstance(e, str) else f"{one_line(e.path)}:{e.line}: {e.text}" for e in evidence
                ),
                citations=tuple(e for e in evidence if isinstance(e, Citation)),
            )
        )
    if audit.process:
        summary = f"the way the work was done is judged {audit.process}"
        findings.append(
            Finding(check=name, outcome=_OUTCOMES[audit.process], summary=summary, criterion="process")
        )
    findings += (Finding(check=FOR_USER, outcome="pass", summary=note) for note in audit.for_user)
    if subject := one_line(audit.commit.subject):
        findings.append(
            Finding(check=DESCRIPTION, outcome="pass", summary=subject, output=audit.commit.body[:6000])
        )
    summary = f"{agent} says {audit.verdict}" + (
        f": {one_line(audit.notes, 3000)}" if audit.notes.strip() else ""
    )
    return [*findings, Finding(check=name, outcome=_OUTCOMES[audit.verdict], summary=summary, agent=agent)]

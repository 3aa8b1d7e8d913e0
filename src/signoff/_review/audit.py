"""`check --audit`: the auditor judges the change against its intent. It gets a new journal each time."""

from dataclasses import replace

from signoff._agents.assignments import AgentAssignments
from signoff._checks.audit import FOR_USER, audit_by
from signoff._checks.context import CheckContext
from signoff._core.config import Config, ReportsConfig
from signoff._core.contract import Contract
from signoff._core.errors import SignoffError
from signoff._core.records import Finding, Finish
from signoff._core.text import one_line
from signoff._host.folders import remove
from signoff._host.repo import Repo
from signoff._review.records import Remark, Review
from signoff._step.context import RunContext
from signoff._step.project_state import ProjectState
from signoff._step.run import resolve_agents, run_loop


def agents_for_audit(repo: Repo, config: Config, agent: str | None) -> AgentAssignments:
    return resolve_agents(ProjectState(repo), agent, config._with(reports=ReportsConfig(), cluster=None))


def with_audit(context: CheckContext, assignments: AgentAssignments, review: Review, intent: str) -> Review:
    repo, findings = context.runner.store.repo, list[Finding]()
    project = ProjectState(repo)

    def audit(run: RunContext) -> Finish:
        run.journal.goals.add(intent)
        contract = Contract(title=one_line(intent, 150))
        task = run.journal.board.add(
            contract, id="change", goal=run.journal.goals.all()[-1].id, author="user"
        )
        found = [Finding(check="check", outcome="pass", summary=text) for text in _facts(review)]
        check = audit_by("auditor", run.roles, task, key="change", claim="")
        findings.extend(check(replace(context, contract=contract, findings=found)))
        return Finish("done", "audited")

    for file in (*repo.state.glob("journal.db*"), repo.state / "calls"):
        remove(file)
    try:
        finish = run_loop(project, assignments, audit)
    finally:
        project.close()
    if finish.stop != "done":
        raise SignoffError(f"the audit did not finish: {finish.reason}")

    def remarks(outcome: str) -> list[Remark]:
        return [_remark(found) for found in findings if found.outcome == outcome]

    return review._with(
        problems=(*review.problems, *remarks("fail")),
        to_judge=(*review.to_judge, *remarks("error")),
        held=(
            *review.held,
            *(f"the auditor {f.summary}" for f in findings if f.agent and f.outcome == "pass"),
        ),
        notes=(*review.notes, *(f"the auditor: {f.summary}" for f in findings if f.check == FOR_USER)),
    )


def _facts(review: Review) -> list[str]:
    remarks = (*review.problems, *review.to_judge, *review.unnoticed)
    return [*review.held, *(f"{r.path}:{r.line}: {r.text}" if r.path else r.text for r in remarks)]


def _remark(found: Finding) -> Remark:
    cited = next(iter(found.citations), None)
    place = {"path": cited.path, "line": cited.line} if cited else {}
    return Remark(text=f"audit: {found.summary}", output="" if cited else found.output)._with(**place)

"""Has a read-only agent check the user's assumptions against the repository, tools and attached files."""

from pathlib import Path

from signoff._agents.prompts import MAX_SURVEY
from signoff._agents.replies import Audit
from signoff._agents.role_client import NoUsableReply
from signoff._checks.audit import MAX_COMMANDS, findings_of
from signoff._core.records import Finding
from signoff._core.text import clip
from signoff._host.repo import Repo
from signoff._host.store import FILE, Entry
from signoff._plan.records import Assumption, Plan
from signoff._step.context import RunContext

_ATTACHED_FOLDER = "signoff-attached"
"""The folder that holds the attached files in the auditor's clone."""
_MAX_EVIDENCE_CHARS = 1500
_VERDICTS = {"pass": "confirmed", "fail": "refuted"}


def plan_folder(repo: Repo, plan: Plan) -> Path:
    return repo.state / "plans" / str(plan.id)


def check_assumptions(run: RunContext, plan: Plan, intent: str) -> Plan:
    store, folder = run.store, plan_folder(run.repo, plan) / "attached"
    blobs = {
        name: store.git("hash-object", "-w", "--no-filters", str(folder / name)) for name in plan.attached
    }
    commit = store.with_changes(
        store.tip(), {f"{_ATTACHED_FOLDER}/{name}": Entry(FILE, b) for name, b in blobs.items()}
    )

    def accept(audit: Audit, agent: str) -> tuple[str, list[Finding]]:
        return audit.notes, findings_of("assumption", audit, agent, run.runner, commit)

    checked: list[Assumption] = []
    survey = ""
    for start in range(0, len(plan.assumptions), MAX_COMMANDS):
        batch = plan.assumptions[start : start + MAX_COMMANDS]
        variables = {
            "plan": plan,
            "assumptions": batch,
            "attached": plan.attached,
            "folder": _ATTACHED_FOLDER,
        }
        try:
            notes, findings = run.roles.ask(
                "auditor",
                "plan_checking",
                f"plan:{plan.id}:checking:{start}:{commit}",
                variables=variables | {"intent": intent},
                answer=Audit,
                accept=accept,
                commit=commit,
            )
        except NoUsableReply:
            notes, findings = "", []
        judged = {(finding.criterion or "").upper(): finding for finding in findings}
        checked += [_with_verdict(assumption, judged.get(assumption.id)) for assumption in batch]
        survey = survey or clip(notes, MAX_SURVEY)
    for assumption in checked:
        run.journal.log("plan", f"{assumption.id} is {assumption.verdict}: {assumption.text}")
    return plan._with(assumptions=tuple(checked), survey=survey)


def _with_verdict(assumption: Assumption, finding: Finding | None) -> Assumption:
    """Apply the auditor's finding. The verdict counts only if it has evidence that signoff has read back."""
    if finding is None:
        return assumption._with(evidence="the auditor gave no usable verdict")
    if not finding.output:
        return assumption._with(evidence=f"no evidence was given: {finding.summary}")
    evidence = clip(f"{finding.summary}\n{finding.output}", _MAX_EVIDENCE_CHARS)
    return assumption._with(verdict=_VERDICTS.get(finding.outcome, "unknown"), evidence=evidence)

"""The audit: the last check. Its evidence is read back, and what does not hold voids it."""

from collections.abc import Iterator, Sequence

from signoff._checks.bench import Bench
from signoff._checks.case import Case, Check
from signoff._core.config import Role
from signoff._core.records import Citation, Finding, Outcome, Task
from signoff._core.text import clip, line
from signoff._roles.prompts import MAX_DIFF
from signoff._roles.replies import Audit, Evidence, Judgement, Requirement
from signoff._roles.team import BadReply, NoUsableReply, Team

MAX_COMMANDS = 10
_OUTCOMES: dict[str, Outcome] = {"pass": "pass", "fail": "fail", "unsure": "error"}


def audit_by(role: Role, team: Team, task: Task, *, key: str, claim: str) -> Check:
    name = "audit" if role == "auditor" else "review"

    def check(case: Case) -> Iterator[Finding]:
        shown, logs = team.exhibits(task, case.candidate) if case.contract.desktop else (case.candidate, [])

        def accept(audit: Audit, agent: str) -> list[Finding]:
            _require_answers(case, audit)
            if audit.process == "unsure" and not case.contract.process:
                audit = audit.model_copy(update={"process": None})
            return findings_of(name, audit, agent, case.bench, shown)

        variables = team.about(task, case.contract) | {
            "base": case.base[:12],
            "candidate": case.candidate[:12],
            "diff": clip(case.bench.store.diff(case.base, case.candidate), MAX_DIFF),
            "findings": [finding for finding in case.findings if finding.check != "audit"],
            "claim": claim,
            "desktop_logs": logs,
        }
        try:
            yield from team.ask(
                role,
                "auditor",
                f"{name}:{key}",
                variables=variables,
                answer=Audit,
                accept=accept,
                commit=shown,
                task=task.id,
            )
        except NoUsableReply as error:
            yield Finding(check=f"void {name}", outcome="error", summary=str(error))

    return check


def _require_answers(case: Case, audit: Audit) -> None:
    judged = {judgement.id: judgement for judgement in audit.criteria}
    if audit.verdict != "pass":
        return
    for criterion in case.contract.criteria:
        judgement = judged.get(criterion.id)
        if not criterion.command and (
            not judgement or (judgement.verdict == "pass" and not judgement.evidence)
        ):
            raise BadReply(f"{criterion.id} has no command, so it needs an entry with evidence to pass")
    if case.contract.process and audit.process is None:
        raise BadReply('the contract requires a process, so "process" needs a verdict')


def findings_of(name: str, audit: Audit, agent: str, bench: Bench, commit: str) -> list[Finding]:
    """The audit as findings, its own verdict last. Raises BadReply if a citation does not hold."""
    items: list[Judgement | Requirement] = [*audit.criteria, *audit.requirements]
    if len({e.command for item in items for e in item.evidence if e.command}) > MAX_COMMANDS:
        raise BadReply(f"it cites more than {MAX_COMMANDS} commands")
    findings = []
    for item in (item for item in items if item.verdict != "later"):
        evidence = list(_read_back(item.evidence, bench, commit, supports=item.verdict == "pass"))
        criterion, text = (item.id[:20], item.notes) if isinstance(item, Judgement) else (None, item.text)
        summary = line(text, 600) or f"judged {item.verdict}"
        findings.append(
            Finding(
                check=name,
                outcome=_OUTCOMES[item.verdict],
                summary=summary,
                criterion=criterion,
                output="\n".join(
                    e if isinstance(e, str) else f"{line(e.path)}:{e.line}: {e.text}" for e in evidence
                ),
                citations=tuple(e for e in evidence if isinstance(e, Citation)),
            )
        )
    if audit.process:
        summary = f"the way the work was done is judged {audit.process}"
        findings.append(
            Finding(check=name, outcome=_OUTCOMES[audit.process], summary=summary, criterion="process")
        )
    summary = f"{agent} says {audit.verdict}" + (
        f": {line(audit.notes, 1500)}" if audit.notes.strip() else ""
    )
    return [*findings, Finding(check=name, outcome=_OUTCOMES[audit.verdict], summary=summary, agent=agent)]


def _read_back(
    citations: Sequence[Evidence], bench: Bench, commit: str, *, supports: bool
) -> Iterator[str | Citation]:
    for evidence in citations:
        if evidence.command:
            result = bench.run(commit, evidence.command)
            if supports and not result.passed:
                raise BadReply(
                    f"the cited command `{line(evidence.command)}` does not pass: {result.summary}"
                )
            yield f"$ {evidence.command}\n{clip(result.output, 1000)}({result.summary})"
        if evidence.path or not evidence.command:
            yield _cited_line(evidence, bench, commit)


def _cited_line(evidence: Evidence, bench: Bench, commit: str) -> Citation:
    path, number = bench.site.in_clone(evidence.path or ""), evidence.line or 0
    entry = bench.store.entries(commit).get(path)
    if entry is None:
        raise BadReply(f"the cited file {line(path)!r} is not in the commit")
    lines = bench.store.text(entry).removesuffix("\n").split("\n")
    quote = (evidence.quote or "").strip()
    cited = "\n".join(lines[number - 1 : number + quote.count("\n")])
    if not 1 <= number <= len(lines) or " ".join(quote.split()) not in " ".join(cited.split()):
        raise BadReply(f"line {number} of {line(path)} does not hold the quoted text")
    return Citation(commit=commit, path=path, line=number, text=line(cited, 300))

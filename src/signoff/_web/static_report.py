"""`report --html`: one file to share. It has no script, no token, no hidden check and no agent's log."""

import base64
import contextlib
import hashlib
import time
from pathlib import Path

from markupsafe import Markup

from signoff._api.project import Project
from signoff._api.views import TaskDetail
from signoff._core.contract import Contract, Criterion
from signoff._core.errors import UsageError
from signoff._core.records import Citation, Finding
from signoff._web.code import Row, read_file
from signoff._web.templating import templates

_EXCERPT = 4


def _veiled_contract(contract: Contract) -> Contract:
    veil = Criterion(text="A hidden check", hidden=True)
    return contract._with(criteria=tuple(veil._with(id=c.id) if c.hidden else c for c in contract.criteria))


def _veiled_findings(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    veil = {"summary": "The details of a hidden check are not shown", "command": None, "output": ""}
    return tuple(finding._with(**veil) if finding.hidden else finding for finding in findings)


def _veiled(detail: TaskDetail) -> TaskDetail:
    return detail._with(
        contract=_veiled_contract(detail.contract),
        versions=tuple(v._with(contract=_veiled_contract(v.contract)) for v in detail.versions),
        gate=_veiled_findings(detail.gate),
        attempts=tuple(item._with(findings=_veiled_findings(item.findings)) for item in detail.attempts),
    )


def html_report(project: Project) -> str:
    def excerpt(citation: Citation, commit: str) -> list[Row]:
        with contextlib.suppress(UsageError):
            return read_file(citation.path, project.file(commit, citation.path), citation.line, _EXCERPT)[0]
        return []

    def link(*parts: str, **_: object) -> str:
        return f"#task-{parts[1]}" if parts[:1] == ("tasks",) else "#tasks"

    style, tasks = (
        (Path(__file__).with_name("static") / "style.css").read_text(encoding="utf-8"),
        project.tasks(),
    )
    return (
        templates()
        .get_template("report.html")
        .render(
            project=project.root.name,
            state=project.overview(),
            tasks=tasks,
            details=(_veiled(project.show(task.id)) for task in tasks),
            excerpt=excerpt,
            link=link,
            now=time.time(),
            style=Markup(style),
            style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        )
    )

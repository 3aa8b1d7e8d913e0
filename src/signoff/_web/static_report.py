"""`report --html`: one file to share. It has no script, no token, no hidden check and no unshipped code."""

import base64
import contextlib
import hashlib
import re
import time
from collections.abc import Callable
from pathlib import Path

from markupsafe import Markup

from signoff._api.project import Project
from signoff._api.views import TaskDetail
from signoff._core.contract import Contract, Criterion
from signoff._core.errors import UsageError
from signoff._core.records import Citation, Finding, Task
from signoff._core.text import digest
from signoff._host.environment import secrets_of
from signoff._web.code import CodeRow, matches_quote, read_file
from signoff._web.templating import templates

_EXCERPT_LINES = 4
"""How many lines are shown on each side of a cited line."""


def _redacted_contract(contract: Contract) -> Contract:
    placeholder = Criterion(text="A hidden check", hidden=True)
    return contract._with(
        criteria=tuple(placeholder._with(id=c.id) if c.hidden else c for c in contract.criteria)
    )


def _redacted_findings(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    placeholder = {"summary": "The details of a hidden check are not shown", "output": ""}
    return tuple(
        f._with(**placeholder, command=f.command and digest(f.command)[:12]) if f.hidden else f
        for f in findings
    )


def _redacted(detail: TaskDetail, masked: Callable[[str], str]) -> TaskDetail:
    """Removes hidden checks, and the diff of an unshipped task, which may still contain secrets."""
    return detail._with(
        diff=masked(detail.diff) if detail.task.commit else "",
        contract=_redacted_contract(detail.contract),
        versions=tuple(v._with(contract=_redacted_contract(v.contract)) for v in detail.versions),
        gate=_redacted_findings(detail.gate),
        attempts=tuple(item._with(findings=_redacted_findings(item.findings)) for item in detail.attempts),
    )


def html_report(project: Project) -> str:
    state = project._state
    secrets = re.compile(secrets_of(state.repo, state.config()))

    def masked(text: str) -> str:
        return secrets.sub("[masked]", text)

    def excerpt(task: Task, citation: Citation) -> list[CodeRow]:
        with contextlib.suppress(UsageError):
            text = masked(project.file(task.commit or "", citation.path))
            rows, _ = read_file(citation.path, text, citation.line, _EXCERPT_LINES)
            return rows if matches_quote(rows, citation.text) else []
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
            details=(_redacted(project.show(task.id), masked) for task in tasks),
            excerpt=excerpt,
            link=link,
            now=time.time(),
            style=Markup(style),
            style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        )
    )

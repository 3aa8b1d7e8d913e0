"""Prompts, built from the journal within fixed caps. A project overrides a template in `.signoff/prompts`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from signoff._core.contract import Contract
from signoff._core.errors import UsageError
from signoff._core.records import Finding
from signoff._core.text import clip, line

OVERRIDES = ".signoff/prompts"
HOUSE_RULES = "SIGNOFF.md"

MAX_INTENT = 200_000
MAX_DIFF = 60_000
MAX_DOCS = 40_000
_MAX_FINDINGS = 4_000


def quoted(text: str, label: str = "text") -> str:
    """A block that its own content cannot close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence}{label}\n{text.rstrip()}\n{fence}"


def contract_text(contract: Contract) -> str:
    """The contract as every agent sees it: of a hidden check, only that it exists."""
    criteria = [
        f"{c.id}: {c.text if c.examined else 'a further check'} (hidden)"
        if c.hidden
        else f"{c.id}: {c.text}" + (f"\n  command: {c.command}" if c.command else " (judged by the auditor)")
        for c in contract.criteria
    ]
    sections: dict[str, str | Sequence[str]] = {
        "Title": contract.title,
        "Problem": contract.problem,
        "Steps": contract.steps,
        "Interface": contract.interface,
        "Criteria": criteria,
        "Required process": contract.process,
        "Desktop"
        + (" (only these applications may change files)" if contract.desktop_only else ""): contract.desktop,
        "Non-goals": contract.non_goals,
        "Scope (apart from tests, only these paths may change)": contract.scope,
        "Existing tests and runner files that may change": contract.may_change,
        "Kind": "a refactor; behaviour must stay as it is" if contract.keep_green else "",
    }
    return "\n".join(
        f"{name}: {value}" if isinstance(value, str) else "\n- ".join([f"{name}:", *value])
        for name, value in sections.items()
        if value
    )


def findings_text(findings: Sequence[Finding], own: bool = False) -> str:
    """Findings, failures first. What repeats an executor's words is shown only if they are its `own`."""
    failed = [finding for finding in findings if finding.outcome != "pass"]
    blocks = []
    for finding in (*failed, *(finding for finding in findings if finding.outcome == "pass")):
        name = " ".join(filter(None, (finding.check, finding.criterion)))
        summary = "its details are not shown to any agent" if finding.hidden else finding.summary
        number = f"[finding {finding.id}] " if finding.id else ""
        blocks.append(f"- {number}{name}: {finding.outcome}: {summary}")
        if (
            finding.outcome == "pass"
            or finding.hidden
            or (finding.check in ("claims", "executor") and not own)
        ):
            continue
        if finding.command:
            blocks.append(f"  command: {line(finding.command, 300)}")
        if finding.output.strip():
            blocks.append(quoted(clip(finding.output, 2400 // len(failed))))
    return clip("\n".join(blocks), _MAX_FINDINGS)


class Prompts:
    def __init__(self, root: Path) -> None:
        self._root = root
        loader = jinja2.FileSystemLoader(
            [root / OVERRIDES, Path(__file__).with_name("templates")], "utf-8-sig"
        )
        self._jinja = SandboxedEnvironment(
            loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        self._jinja.filters.update(
            quoted=quoted, clip=clip, line=line, contract=contract_text, findings=findings_text
        )

    def render(self, template: str, **variables: Any) -> str:
        rules = self._root / HOUSE_RULES
        house_rules = rules.read_text(encoding="utf-8-sig", errors="replace") if rules.is_file() else ""
        try:
            text = self._jinja.get_template(f"{template}.md").render(
                house_rules=clip(house_rules.strip(), MAX_DOCS), **variables
            )
        except (jinja2.TemplateError, UnicodeError, TypeError) as error:
            raise UsageError(
                f"the prompt template {OVERRIDES}/{template}.md does not work: {error}"
            ) from error
        # A prompt that starts with a slash would be taken for one of a CLI's own commands.
        return re.sub(r"^/", "Note: /", text.strip()) + "\n"

"""Renders prompts within fixed size limits. A project can override a template in `.signoff/prompts`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from signoff._core.config import Config
from signoff._core.contract import TERMS, Contract
from signoff._core.errors import UsageError
from signoff._core.permissions import Expectation, in_words
from signoff._core.records import Finding, for_agents
from signoff._core.text import clip, one_line

OVERRIDES = ".signoff/prompts"

# Size limits, in characters.
MAX_INTENT = 200_000
MAX_DIFF = 60_000
MAX_DOCS = 40_000
MAX_SURVEY = 12_000
_MAX_FINDINGS = 7_000
_MAX_EXPECTATIONS = 12_000
_DESKTOP_ONLY = " (only these applications may change files)"
_KEEP_GREEN = (
    "a refactor, or a change that no test can show, so no check has to fail first; "
    "behaviour that this contract does not name must stay as it is"
)


def quoted(text: str, label: str = "text") -> str:
    """Return the text in a code fence that no backticks in the text can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence}{label}\n{text.rstrip()}\n{fence}"


def contract_text(contract: Contract) -> str:
    """Format the contract for agents. The command of a hidden check is left out."""
    criteria = [
        f"{c.id}: {c.text if c.examined else 'a further check'} (hidden)"
        if c.hidden
        else f"{c.id}: {c.text}" + (f"\n  command: {c.command}" if c.command else " (judged by the auditor)")
        for c in contract.criteria
    ]
    sections: dict[str, str | Sequence[str]] = {"Title": contract.title}
    for name in Contract.model_fields:
        if name == "criteria":
            sections["Criteria"] = criteria
        elif name in TERMS and (heading := TERMS[name].heading):
            is_exclusive = name == "desktop" and contract.desktop_only
            value = getattr(contract, name)
            sections[heading + _DESKTOP_ONLY * is_exclusive] = "yes" if value is True else value
    sections["Kind"] = _KEEP_GREEN if contract.keep_green else ""
    return "\n".join(
        f"{name}: {value}" if isinstance(value, str) else "\n- ".join([f"{name}:", *value])
        for name, value in sections.items()
        if value
    )


def findings_text(findings: Sequence[Finding], own: bool = False) -> str:
    """Format findings for a prompt, failures first.

    Output that repeats an executor's words is shown only with `own`, when the prompt is for that executor.
    """
    failed = [finding for finding in findings if finding.outcome != "pass"]
    blocks = []
    for finding in (*failed, *(finding for finding in findings if finding.outcome == "pass")):
        number = f"[finding {finding.id}] " if finding.id else ""
        blocks.append(f"- {number}{_sentence(for_agents(finding))}")
        if (
            finding.outcome == "pass"
            or finding.hidden
            or (finding.check in ("claims", "executor") and not own)
        ):
            continue
        if finding.command:
            blocks.append(f"  command: {one_line(finding.command, 300)}")
        if finding.output.strip():
            blocks.append(quoted(clip(finding.output, 3600 // len(failed))))
    return clip("\n".join(blocks), _MAX_FINDINGS)


def _sentence(finding: Finding) -> str:
    text = finding.summary.rstrip(".")
    if finding.criterion and finding.criterion not in text:
        text += f" ({finding.criterion})"
    if finding.hidden and finding.needs:
        text += f". If that is meant, the contract needs {in_words(finding.needs)}"
    if finding.outcome != "pass":
        return f"{'Refused' if finding.outcome == 'fail' else 'No verdict'}: {text}."
    return f"{re.sub(r'^[a-z]+ ', lambda word: word[0].capitalize(), text)}."


def expectations_of(findings: Sequence[Finding]) -> list[Expectation]:
    return list(dict.fromkeys(e for finding in findings for e in for_agents(finding).expectations))


def expectations_text(expectations: Sequence[Expectation]) -> str:
    """Format each old expectation with the new one right under it."""
    rows = []
    for expectation in expectations:
        rows.append(expectation.where)
        if expectation.old or expectation.new:
            rows += [f"  old | {row}" for row in expectation.old.splitlines() or ["(nothing)"]]
            rows += [f"  new | {row}" for row in expectation.new.splitlines() or ["(removed)"]]
    return "\n".join(rows)


def _changed_expectations(findings: Sequence[Finding]) -> str:
    text = expectations_text(expectations_of(findings))
    return text and quoted(clip(text, _MAX_EXPECTATIONS))


class Prompts:
    def __init__(self, root: Path, config: Config) -> None:
        bundled = sorted(Path(__file__).parents[1].glob("*/templates"))  # Each package has its own.
        loader = jinja2.FileSystemLoader([root / OVERRIDES, *bundled], "utf-8-sig")
        self._jinja = SandboxedEnvironment(
            loader=loader,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self._jinja.filters.update(
            quoted=quoted,
            clip=clip,
            line=one_line,
            contract=contract_text,
            findings=findings_text,
            expectations=_changed_expectations,
        )
        self._jinja.globals.update(offline=not config.checks.has_network, services=config.services)

    def render(self, template: str, **variables: Any) -> str:
        try:
            text = self._jinja.get_template(f"{template}.md").render(**variables)
        except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError) as error:
            raise UsageError(
                f"the prompt template {OVERRIDES}/{template}.md does not work: {error}"
            ) from error
        # A prompt that starts with a slash would be taken for one of a CLI's own commands.
        return re.sub(r"^/", "Note: /", text.strip()) + "\n"

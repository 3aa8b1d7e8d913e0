"""Groups an attempt's findings for display: red and green runs, the audit, failures and routine passes."""

from collections.abc import Sequence
from dataclasses import dataclass

from signoff._core.records import Finding


@dataclass(frozen=True)
class Pair:
    """One command's result without the change (red) and with it (green)."""

    criterion: str
    red: Finding | None
    green: Finding


@dataclass(frozen=True)
class SortedFindings:
    pairs: list[Pair]
    audit: list[Finding]
    objections: list[Finding]
    routine: list[Finding]


def sorted_out(findings: Sequence[Finding], gate: Sequence[Finding]) -> SortedFindings:
    """Groups the latest proof's findings. A rebased attempt is proved again from its first check."""
    starts = [n for n, finding in enumerate(findings) if finding.check == "change"]
    latest = findings[max(starts, default=0) :]
    # Ids shift when a contract is edited, so red and green are paired by their command.
    reds = {f.command: f for f in gate if f.check == "red gate" and f.outcome == "pass"}
    reds |= {f.command: f for f in latest if f.check == "red" and f.outcome == "pass" and not f.caveat}
    greens = {f.criterion: f for f in latest if f.check in ("criteria", "hidden") and f.criterion}
    audit = [f for f in latest if f.check in ("audit", "review", "auditor's test")]
    rest = [
        f
        for f in latest
        if f not in audit and not (f.criterion in greens and f.check in ("criteria", "hidden", "red"))
    ]
    return SortedFindings(
        pairs=[Pair(id or "", reds.get(green.command), green) for id, green in greens.items()],
        audit=sorted(audit, key=lambda finding: finding.agent is None),
        objections=[f for f in rest if f.outcome != "pass"],
        routine=[f for f in rest if f.outcome == "pass"],
    )

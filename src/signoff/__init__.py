"""signoff keeps coding agents working for days, and counts only what is proved.

The names in `__all__` are the public API. Modules that start with an underscore are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signoff._agents.react.agent import Agent
    from signoff._agents.react.tool import Tool
    from signoff._api.alone import workspace_tools
    from signoff._api.claiming import Claimed, Submitted
    from signoff._api.desktop import ActionLog
    from signoff._api.diagnosis import Diagnosis
    from signoff._api.harden_report import Hardening, Improvement
    from signoff._api.merging import Merged
    from signoff._api.overview import Overview
    from signoff._api.planning import Planned
    from signoff._api.probing import (
        ProbeAudit,
        ProbeBattery,
        ProbeDiff,
        ProbeProgress,
        ProbeRun,
        Probes,
        ProbeSize,
    )
    from signoff._api.project import Project
    from signoff._api.research import Research
    from signoff._api.research_views import ResearchResults
    from signoff._api.upkeep import Pruned
    from signoff._api.views import Status, TaskDetail
    from signoff._core.config import McpServer
    from signoff._core.contract import Contract, Criterion
    from signoff._core.desktop import DesktopAction, DesktopProof
    from signoff._core.errors import SignoffError, UsageError
    from signoff._core.flaws import Flaw
    from signoff._core.plan import Plan
    from signoff._core.receipt import Receipt
    from signoff._core.records import (
        Attempt,
        Event,
        Finding,
        Goal,
        JobProgress,
        Lesson,
        Progress,
        Request,
        Spent,
        Task,
    )
    from signoff._core.study import Experiment, Holdout
    from signoff._core.trace import Trace, TraceStep
    from signoff._loops.intake import Imported
    from signoff._loops.verify import CommitVerdict

__all__ = [
    "ActionLog",
    "Agent",
    "Attempt",
    "Claimed",
    "CommitVerdict",
    "Contract",
    "Criterion",
    "DesktopAction",
    "DesktopProof",
    "Diagnosis",
    "Event",
    "Experiment",
    "Finding",
    "Flaw",
    "Goal",
    "Hardening",
    "Holdout",
    "Imported",
    "Improvement",
    "JobProgress",
    "Lesson",
    "McpServer",
    "Merged",
    "Overview",
    "Plan",
    "Planned",
    "ProbeAudit",
    "ProbeBattery",
    "ProbeDiff",
    "ProbeProgress",
    "ProbeRun",
    "ProbeSize",
    "Probes",
    "Progress",
    "Project",
    "Pruned",
    "Receipt",
    "Request",
    "Research",
    "ResearchResults",
    "SignoffError",
    "Spent",
    "Status",
    "Submitted",
    "Task",
    "TaskDetail",
    "Tool",
    "Trace",
    "TraceStep",
    "UsageError",
    "workspace_tools",
]

_MODULES = {
    "_agents.react.agent": "Agent",
    "_agents.react.tool": "Tool",
    "_api.alone": "workspace_tools",
    "_api.claiming": "Claimed Submitted",
    "_api.desktop": "ActionLog",
    "_api.diagnosis": "Diagnosis",
    "_api.harden_report": "Hardening Improvement",
    "_api.merging": "Merged",
    "_api.overview": "Overview",
    "_api.planning": "Planned",
    "_api.probing": "ProbeBattery ProbeAudit ProbeDiff ProbeProgress ProbeRun Probes ProbeSize",
    "_api.project": "Project",
    "_api.research": "Research",
    "_api.research_views": "ResearchResults",
    "_api.upkeep": "Pruned",
    "_api.views": "Status TaskDetail",
    "_core.config": "McpServer",
    "_core.contract": "Contract Criterion",
    "_core.desktop": "DesktopAction DesktopProof",
    "_core.errors": "SignoffError UsageError",
    "_core.flaws": "Flaw",
    "_core.plan": "Plan",
    "_core.receipt": "Receipt",
    "_core.records": "Attempt Event Finding Goal JobProgress Lesson Progress Request Spent Task",
    "_core.study": "Experiment Holdout",
    "_core.trace": "TraceStep Trace",
    "_loops.intake": "Imported",
    "_loops.verify": "CommitVerdict",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `signoff --help` starts quickly."""
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"signoff.{module}"), name)
    raise AttributeError(f"module 'signoff' has no attribute {name!r}")

"""The pages about research, hardening and probes."""

import contextlib
import itertools
import statistics
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from signoff._core.errors import UsageError
from signoff._host.folders import read_regular
from signoff._probes.api import Probes
from signoff._probes.records import ProbeRun
from signoff._research.api import Research
from signoff._research.records import in_end_order
from signoff._research.results import ResearchResults
from signoff._web.layout import Scale, in_columns
from signoff._web.request import CurrentRequest

router = APIRouter()

_MAX_PROBE_RUNS = 20
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; sandbox"
)
"""The Content-Security-Policy of a probe report, which has inline styles and no script."""


@router.get("/research")
def research(context: CurrentRequest, tag: str | None = None) -> HTMLResponse:
    with Research(context.app_state.root, tag=tag) as job:
        tags, results = job.tags(), None
        if tag or job.tag in tags:
            results = job.results()
            context.branch = results.branch
    if results is None:
        return context.page("research", results=None, tags=tags, tag=None)
    kept = [e for e in results.experiments if e.status == "keep"]
    parents = {str(e.number): [str(n) for n in (e.parent, e.mate) if n not in (None, e.number)] for e in kept}
    return context.page(
        "research",
        results=results,
        tags=tags,
        tag=job.tag,
        all=[e._with(place=place) for place, e in enumerate(in_end_order(results.experiments))],
        x=Scale(0, max(len(results.experiments) - 1, 1), 120, 940),
        y=_value_scale(results),
        lineage=in_columns(parents, (168, 70), (36, 20)),
    )


def _value_scale(results: ResearchResults) -> Scale:
    """Returns a y axis that covers the kept results with their noise, and most other results.

    Outliers are left out, because one would flatten the rest.
    """
    measured = [(e, e.value) for e in results.experiments if e.value is not None]
    values = [
        value + side * (e.noise or 0) for e, value in measured if e.status == "keep" for side in (-2, 2)
    ]
    if len(measured) > 1:
        values += statistics.quantiles([value for _, value in measured], n=10, method="inclusive")
    low, high = min(values, default=0), max(values, default=1)
    margin = (high - low) * 0.08 or abs(high) * 0.01 or 1
    return Scale(low - margin, high + margin, 280, 12)


@router.get("/harden")
def harden(context: CurrentRequest) -> HTMLResponse:
    with context.project() as project:
        hardening = project.hardening()
    context.branch = hardening.branch if hardening.cycles else None
    return context.page("harden", hardening=hardening)


def probe_files(root: Path) -> dict[str, Path]:
    """Returns the probe run files in the project's root or one folder down, newest first."""
    files = itertools.chain(root.glob("*.json"), root.glob("*/*.json"))
    found = [file for file in files if file.resolve().is_relative_to(root) and _looks_like_a_run(file)]
    found.sort(key=lambda file: -file.stat().st_mtime)
    return {str(file.relative_to(root)): file for file in found}


def _looks_like_a_run(file: Path) -> bool:
    with contextlib.suppress(OSError):
        return b'"scorer"' in (read_regular(file, 100) or b"")
    return False


def probe_run(root: Path, name: str) -> ProbeRun:
    if file := probe_files(root).get(name):
        return Probes.load(file)
    raise UsageError(f"there is no probe run {name!r} at the top of the project, or one folder down")


@router.get("/probes")
def probes(context: CurrentRequest) -> HTMLResponse:
    runs, problems = {}, []
    for name, file in itertools.islice(probe_files(context.app_state.root).items(), _MAX_PROBE_RUNS):
        try:
            runs[name] = Probes.load(file)
        except UsageError as error:
            problems.append(str(error))
    return context.page("probes", runs=runs, problems=problems)


@router.get("/probes/report")
def probe_report(context: CurrentRequest, file: str, against: str | None = None) -> HTMLResponse:
    older = probe_run(context.app_state.root, against) if against else None
    page = Probes.report(probe_run(context.app_state.root, file), against=older)
    return HTMLResponse(page, headers={"Content-Security-Policy": _REPORT_POLICY})

"""The variables that a researcher's prompt gets in addition to an executor's."""

from typing import Any

from signoff._agents.prompts import MAX_DOCS
from signoff._agents.replies import Claim
from signoff._core.records import Attempt, Task
from signoff._core.text import clip, one_line, summarize_list
from signoff._research.context import ResearchContext
from signoff._research.history import history_of, tally_of
from signoff._research.keep_rule import BASELINE
from signoff._research.population import PLATEAU
from signoff._research.records import Experiment, in_end_order, task_of

_MAX_DIFF = 20_000
_MOST_UNDER_WAY = 20


def experiments_since_keep(past: list[Experiment], line: int) -> int:
    """How many experiments a line has ended since it last kept one."""
    ended = [e for e in in_end_order(past) if e.number and e.status and e.line == line]
    return next((n for n, e in enumerate(reversed(ended)) if e.status == "keep"), len(ended))


def idea_of(research: ResearchContext, task: str) -> str:
    """The experiment's title: the idea that its first attempt describes. Later attempts only repair it."""
    claims = [Claim.read(attempt.claim) for attempt in research.run.journal.attempts.of(task)[:1]]
    return "".join(one_line(c.blocked or c.question or c.description) for c in claims) or "(no description)"


def _under_way(
    research: ResearchContext, experiment: Experiment, past: list[Experiment]
) -> dict[str, list[str]]:
    """The prompt section that lists the other running experiments, with their ideas where known."""
    others = [task_of(e.number) for e in past if e.status is None and e.number != experiment.number]
    described = [
        id for id in others if any(attempt.claim for attempt in research.run.journal.attempts.of(id))
    ]
    rows = [f"{id}: {one_line(idea_of(research, id), 120)}" for id in described[-_MOST_UNDER_WAY:]]
    if undescribed := [id for id in others if id not in described]:
        rank = 1 + sum(task_of(number) in undescribed for number in range(experiment.number))
        rows.append(
            f"{summarize_list(undescribed)}: no word yet. To differ, rank your ideas and take number {rank}."
        )
    return {"Being tried by others now, so choose something else": rows} if rows else {}


def brief(research: ResearchContext, experiment: Experiment, task: Task, attempt: Attempt) -> dict[str, Any]:
    past, program = research.records.experiments(), research.run.repo.root / research.settings.program
    parent, since_keep = past[experiment.parent or BASELINE], experiments_since_keep(past, experiment.line)
    mate = None if experiment.mate is None else past[experiment.mate]
    text = program.read_text(encoding="utf-8-sig", errors="replace") if program.is_file() else ""
    return {
        "program": clip(text.strip(), MAX_DOCS),
        "study": research.spec,
        "rule": research.rule,
        "seconds": research.seconds,
        "guards": research.settings.guard,
        "baseline": past[BASELINE],
        "parent": parent,
        "noise": research.records.keep_state().versions[parent.number].noise,
        "tally": tally_of(past),
        "digest": history_of(past, research.rule) | _under_way(research, experiment, past),
        "plateau": since_keep if since_keep >= PLATEAU else 0,
        "mate": mate,
        "mate_diff": mate and clip(research.run.store.diff(parent.commit, mate.commit), _MAX_DIFF),
    }

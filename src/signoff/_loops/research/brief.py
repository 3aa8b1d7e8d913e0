"""What a researcher is told, on top of what any executor is."""

from typing import Any

from signoff._core.digest import digest_of, tally_of
from signoff._core.population import PLATEAU
from signoff._core.records import Attempt, Task
from signoff._core.referee import BASELINE
from signoff._core.study import Experiment
from signoff._core.text import clip
from signoff._loops.research.lab import Lab
from signoff._roles.prompts import MAX_DOCS

_MAX_MATE = 20_000


def dry_spell(past: list[Experiment], line: int) -> int:
    """How many experiments a line has ended since it last kept one."""
    own = [e for e in past if e.number and e.status and e.line == line]
    return next((n for n, e in enumerate(reversed(own)) if e.status == "keep"), len(own))


def brief(lab: Lab, experiment: Experiment, task: Task, attempt: Attempt) -> dict[str, Any]:
    past, program = lab.notebook.experiments(), lab.shop.repo.root / lab.settings.program
    parent, dry = past[experiment.parent or BASELINE], dry_spell(past, experiment.line)
    mate = None if experiment.mate is None else past[experiment.mate]
    text = program.read_text(encoding="utf-8-sig", errors="replace") if program.is_file() else ""
    return {
        "program": clip(text.strip(), MAX_DOCS),
        "study": lab.study,
        "rule": lab.rule,
        "seconds": lab.seconds,
        "guards": lab.settings.guard,
        "baseline": past[BASELINE],
        "parent": parent,
        "noise": lab.notebook.knowledge().versions[parent.number].noise,
        "tally": tally_of(past),
        "digest": digest_of(past, lab.rule),
        "plateau": dry if dry >= PLATEAU else 0,
        "mate": mate,
        "mate_diff": mate and clip(lab.shop.store.diff(parent.commit, mate.commit), _MAX_MATE),
    }

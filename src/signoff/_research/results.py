"""The results of research, read from a journal or from a `results.tsv`."""

import os
from pathlib import Path
from typing import Self

from signoff._core.errors import Stop, UsageError
from signoff._core.model import Frozen
from signoff._core.records import Spent
from signoff._core.research_config import Direction
from signoff._core.user_files import read_text
from signoff._host.extras import missing_extra
from signoff._research.keep_rule import Keep
from signoff._research.records import Experiment, Holdout, ResearchSpec, best_of
from signoff._research.results_tsv import direction_of, read_tsv, write_tsv
from signoff._research.store import ResearchStore
from signoff._step.project_state import ProjectState
from signoff._step.run_state import run_state

_MAX_BYTES = 20_000_000


class ResearchResults(Frozen):
    """The results of one branch or file. An experiment's number is its index in `experiments`."""

    stop: Stop | None = None
    reason: str = ""
    alive: bool = False
    branch: str | None = None
    metric: str
    goal: Direction
    keep: Keep | None = None
    population: int = 1
    best: int | None = None
    """The number of the experiment to beat."""
    experiments: tuple[Experiment, ...] = ()
    measurements: int = 0
    holdout: Holdout | None = None
    warnings: tuple[str, ...] = ()
    spent: Spent = Spent()
    """The total over all runs of the tag."""

    @classmethod
    def from_tsv(cls, path: str | os.PathLike[str], *, goal: Direction | None = None) -> Self:
        """Read a `results.tsv`. Without `goal`, the direction is inferred from the kept rows."""
        file = Path(path)
        if file.is_file() and file.stat().st_size > _MAX_BYTES:
            raise UsageError(f"{file} is larger than {_MAX_BYTES // 10**6} MB")
        text = read_text(file)
        try:
            metric, experiments = read_tsv(text)
        except UsageError as error:
            raise UsageError(f"{file}: {error}") from error
        return cls(
            metric=metric,
            goal=goal or direction_of(experiments),
            best=best_of(experiments),
            experiments=tuple(experiments),
        )

    def tsv(self) -> str:
        """The results in the format of autoresearch's `results.tsv`."""
        return write_tsv(self.metric, self.experiments)

    def plot(self, path: str | os.PathLike[str], *, noise: float | None = None) -> None:
        """Plot progress and lineage to an image file. `noise` is used where none was measured."""
        try:
            from signoff._research.plot import draw
        except ModuleNotFoundError as error:
            raise missing_extra("plotting", "matplotlib", "lab") from error
        draw(self, Path(path), noise)


def read_results(project: ProjectState, spec: ResearchSpec | None) -> ResearchResults:
    status, records = run_state(project), ResearchStore(project.journal_if_any())
    experiments, holdout = records.experiments(), records.holdout()
    best = best_of(experiments)
    return ResearchResults(
        stop=status.stop,
        reason=status.reason,
        alive=status.alive,
        branch=status.branch,
        metric=spec.metric if spec else "metric",
        goal=spec.goal if spec else "min",
        keep=spec.keep if spec else None,
        population=spec.population if spec else 1,
        best=best,
        experiments=tuple(experiments),
        measurements=records.measurements(),
        holdout=holdout if holdout and holdout.winner == best else None,
        warnings=tuple(records.warnings()),
        spent=records.spent(),
    )

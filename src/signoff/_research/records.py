"""What a research branch is about, and what became of its experiments."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from signoff._core.files import is_runner, is_test, scripts_run
from signoff._core.globs import matches
from signoff._core.model import Frozen
from signoff._core.receipt import Basis
from signoff._core.research_config import Direction
from signoff._research.keep_rule import Keep

BRANCH_PREFIX = "autoresearch/"
_WIDTH = 120
_CHANCE = re.compile(
    r"(?im)^\+.*(rand|seed|\brng\b|shuffle|uuid|\btime\b|clock|perf_counter|monotonic|thread)"
)
_CLOCK = re.compile(
    r"perf_counter|monotonic|process_time|timeit|hyperfine"
    r"|\b(time|clock|now|hrtime)(_ns)?\(|(^|/|[;&(] ?)time |\bdate \+"
)
_LAUNCHED = re.compile(
    r"\b(?:(?:uv|pdm|poetry|go|deno|bun) run|Rscript|julia|lua|php|torchrun)"
    r"(?: -\S+)* (?:\./)?([\w./-]+\.\w+)"
)

ExperimentStatus = Literal["keep", "discard", "crash"]


class ResearchSpec(Frozen):
    """What cannot change on one branch, since its numbers would no longer compare."""

    measure: str
    metric: str
    goal: Direction
    edit: tuple[str, ...]
    keep: Keep
    population: int


class Experiment(Frozen):
    """One idea and its fate. Number 0 is the baseline, and the task of number 7 is `e7`."""

    number: int
    status: ExperimentStatus | None = None
    """None while it is under way."""
    description: str = ""
    reason: str = ""
    value: float | None = None
    """None if it gave no number, or was refused before it was measured."""
    memory_gb: float = 0.0
    commit: str = ""
    line: int = 1
    parent: int | None = None
    mate: int | None = None
    overtaken_by: int | None = None
    """The version that its line went on to while it was under way, unless it was then moved onto that."""
    place: int = 0
    """How many ended before it. With one job, that is its number."""
    basis: Basis | None = None
    best: bool = False
    """It was the best of all lines when it was kept, and so is on the branch."""
    lines: int = 0
    measurements: int = 0
    noise: float | None = None
    """The standard deviation of one measurement, as known at the time."""


class Holdout(Frozen):
    """How the baseline and the winner score on what no agent has seen."""

    command: str
    winner: int
    baseline: float
    value: float | None
    verdict: Literal["holds", "overfit", "unclear"]
    summary: str


def task_of(number: int) -> str:
    return f"e{number}"


def in_order(experiments: Iterable[Experiment]) -> list[Experiment]:
    """As they ended, and then those that are under way."""
    return sorted(experiments, key=lambda e: (e.status is None, e.place))


def best_of(experiments: Iterable[Experiment]) -> int | None:
    return next((e.number for e in reversed(in_order(experiments)) if e.best), None)


def is_editable(path: str, edit: Sequence[str], commands: Collection[str]) -> bool:
    """A pattern never frees a test, or a script that the commands run. Only the file's own path does."""
    if path in edit or f"/{path}" in edit:
        return True
    named = path.rpartition("/")[2] in edit
    judges = is_test(path) or is_runner(path) or any(path in programs_of(command) for command in commands)
    return matches(edit, path) and not judges and not named


def programs_of(command: str) -> frozenset[str]:
    modules = (name.replace(".", "/") for name in re.findall(r"python[\d.]* -m ([\w.]+)", command))
    files = {module + end for module in modules for end in (".py", "/__main__.py")}
    return scripts_run(command) | files | set(_LAUNCHED.findall(command))


def brings_chance(diff: str) -> bool:
    """Whether the added lines speak of randomness, clocks or threads."""
    return bool(_CHANCE.search(diff))


def reads_clock(text: str) -> bool:
    return bool(_CLOCK.search(text))


def size_of(text: str) -> int:
    """Lines that are not blank. A long one counts as several, so that joining lines gains little."""
    return sum(-(-len(row.strip()) // _WIDTH) for row in text.splitlines())


def number_text(value: float) -> str:
    return f"{value:.6f}" if abs(value) >= 0.001 or not value else f"{value:.5e}"

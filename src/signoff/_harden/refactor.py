"""Refactor simplifies the code. It sees the current code, and nothing that red or green said."""

from typing import Any

from signoff._agents.replies import Claim
from signoff._checks import STANDARD_CHECKS
from signoff._core.contract import Contract
from signoff._core.records import Attempt, Task
from signoff._core.text import one_line
from signoff._harden.checks import simpler
from signoff._harden.records import CycleRecord
from signoff._harden.store import HardenStore
from signoff._harden.targets import bounds_in_words
from signoff._harden.tasks import (
    AUTHOR,
    PATH_CHECKS,
    awaits_approval,
    belongs_in_candidate,
    halt_if_stop_requested,
    run_task,
    suite_criterion,
    within_bounds,
)
from signoff._step.context import RunContext
from signoff._step.options import StepOptions

FEWEST_STEPS, MOST_STEPS = 3, 5
"""Refactor tasks in a cycle. From step FEWEST_STEPS on, a refused change ends the refactoring."""
PREFIX = "simplify-"
_MOST_REFUSED = 10
"""The most refused simplifications that the prompt lists."""


def simplify(run: RunContext, cycle: CycleRecord) -> None:
    if run.config.harden.refactor and (suite := _guarding_suite(run)):
        for step in range(1, MOST_STEPS + 1):
            halt_if_stop_requested(run)
            id = f"{PREFIX}{cycle.number}.{step}"
            if not run.journal.board.find(id):
                run.journal.board.add(_contract(run, suite), author=AUTHOR, id=id)
            task = run_task(run, id, _step_options(run, step, suite), attempts=1)
            if task.status == "waiting":
                raise awaits_approval(run, id)
            if task.status != "done" and (step >= FEWEST_STEPS or not _offered_changes(run, task)):
                break
    HardenStore(run.journal).put_cycle(cycle._with(stage="suite"))


def _guarding_suite(run: RunContext) -> str | None:
    tip = run.store.tip()
    if (suite := run.settings(tip).suite) and (
        (result := run.runner.run(tip, suite)).passed or result.passing
    ):
        return suite
    run.journal.log("note", "no test guards the code yet, so nothing is refactored")
    return None


def _offered_changes(run: RunContext, task: Task) -> list[str]:
    """How the agent described the change that it offered, if it offered one."""
    claims = (Claim.read(attempt.claim) for attempt in run.journal.attempts.of(task.id) if attempt.patch)
    return [claim.description for claim in claims if not claim.blocked]


def _contract(run: RunContext, suite: str) -> Contract:
    return Contract(
        title="Simplify the code",
        problem="One simplification, of the agent's own choosing, that makes the code easier to read.",
        criteria=(suite_criterion(run, suite, "The code behaves as before"),),
        non_goals=(
            "Any change to behaviour or to the public interface, tested or not",
            "Code that is only denser",
        ),
        keep_green=True,
    )


def _step_options(run: RunContext, step: int, suite: str) -> StepOptions:
    settings = run.config.harden

    def brief(task: Task, attempt: Attempt) -> dict[str, Any]:
        dropped = (t for t in run.journal.board.all() if t.id.startswith(PREFIX) and t.status == "dropped")
        refused = [text for other in dropped for text in _offered_changes(run, other)][-_MOST_REFUSED:]
        return {"step": step, "suite": suite, "bounds": bounds_in_words(settings), "refused": refused}

    refactor_checks = {"bounds": within_bounds(run, limit_lines=False), "simpler": simpler.check}
    checks = PATH_CHECKS | refactor_checks | STANDARD_CHECKS
    del checks["hidden"]
    return StepOptions(
        "refactor",
        brief,
        checks,
        resume_after=frozenset(),
        title=_title,
        hides_tests=True,
        keeps_edit=belongs_in_candidate,
    )


def _title(task: Task, attempt: Attempt) -> str:
    return one_line(Claim.read(attempt.claim).description, 100) or task.title

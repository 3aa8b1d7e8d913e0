"""Refactor gets the present code, and nothing of what red or green said."""

from typing import Any

from signoff._agents.replies import Claim
from signoff._checks import PROOF, chosen
from signoff._core.contract import Contract
from signoff._core.records import Attempt, Task
from signoff._core.text import line
from signoff._harden.checks import simpler
from signoff._harden.records import CycleRecord
from signoff._harden.store import Ledger
from signoff._harden.targets import bounds_in_words
from signoff._harden.tasks import (
    AUTHOR,
    awaits_approval,
    carry_out,
    is_the_work,
    obey_stop,
    suite_criterion,
    within_bounds,
)
from signoff._step.context import Workshop
from signoff._step.options import Recipe

FEWEST_STEPS, MOST_STEPS = 3, 5
PREFIX = "simplify-"
_MOST_REFUSED = 10


def simplify(shop: Workshop, cycle: CycleRecord) -> None:
    if shop.config.harden.refactor and (suite := _guarding_suite(shop)):
        for step in range(1, MOST_STEPS + 1):
            obey_stop(shop)
            id = f"{PREFIX}{cycle.number}.{step}"
            if not shop.journal.board.find(id):
                shop.journal.board.add(_contract(shop, suite), author=AUTHOR, id=id)
            task = carry_out(shop, id, _recipe(shop, step, suite), attempts=1)
            if task.status == "waiting":
                raise awaits_approval(shop, id)
            if task.status != "done" and (step >= FEWEST_STEPS or not _tried(shop, task)):
                break
    Ledger(shop.journal).put_cycle(cycle._with(stage="suite"))


def _guarding_suite(shop: Workshop) -> str | None:
    tip = shop.store.tip()
    if (suite := shop.settings(tip).suite) and (
        (result := shop.bench.run(tip, suite)).passed or result.passing
    ):
        return suite
    shop.journal.log("note", "no test guards the code yet, so nothing is refactored")
    return None


def _tried(shop: Workshop, task: Task) -> list[str]:
    """How the agent described the change that it offered, if it offered one."""
    claims = (Claim.read(attempt.claim) for attempt in shop.journal.attempts.of(task.id) if attempt.patch)
    return [claim.description for claim in claims if not claim.blocked]


def _contract(shop: Workshop, suite: str) -> Contract:
    return Contract(
        title="Simplify the code",
        problem="One simplification, of the agent's own choosing, that makes the code easier to read.",
        criteria=(suite_criterion(shop, suite, "The code behaves as before"),),
        non_goals=(
            "Any change to behaviour or to the public interface, tested or not",
            "Code that is only denser",
        ),
        keep_green=True,
    )


def _recipe(shop: Workshop, step: int, suite: str) -> Recipe:
    settings = shop.config.harden

    def brief(task: Task, attempt: Attempt) -> dict[str, Any]:
        dropped = (t for t in shop.journal.board.all() if t.id.startswith(PREFIX) and t.status == "dropped")
        refused = [text for other in dropped for text in _tried(shop, other)][-_MOST_REFUSED:]
        return {"step": step, "suite": suite, "bounds": bounds_in_words(settings), "refused": refused}

    own = {"bounds": within_bounds(shop, minimal=False), "simpler": simpler.check}
    checks = chosen("change", "scope") | own | PROOF
    del checks["hidden"]
    return Recipe(
        "refactor", brief, checks, worth_continuing=frozenset(), title=_title, blind=True, admits=is_the_work
    )


def _title(task: Task, attempt: Attempt) -> str:
    return line(Claim.read(attempt.claim).description, 100) or task.title

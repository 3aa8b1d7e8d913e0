"""Experiments, as many at once as there are jobs, until there are enough or there is a reason to stop."""

from functools import partial

from signoff._core.errors import Halt
from signoff._core.records import Finish
from signoff._core.text import count
from signoff._research.baseline import open_study, require_champion
from signoff._research.context import Lab
from signoff._research.experiment import carry_out, propose
from signoff._research.history import tally_of
from signoff._research.holdout import score_holdout
from signoff._research.lines import point_lines
from signoff._research.records import Experiment, in_order, task_of
from signoff._step.job_pool import Crew
from signoff._step.reports import Timebox
from signoff._step.ship import settle

_BARREN = 20
"""An endless run ends after this many experiments in a row that gave no number."""


def research(lab: Lab, experiments: int | None) -> Finish:
    settle(lab.shop.journal, lab.shop.repo)
    open_study(lab)
    if len(lab.notebook.experiments()) == 1:
        score_holdout(lab)
    try:
        finish = _experiment(lab, experiments)
    except Halt as halt:
        if halt.stop != "limit":
            raise
        finish = Finish(halt.stop, halt.reason)
    point_lines(lab)
    score_holdout(lab)
    return finish


def _experiment(lab: Lab, wanted: int | None) -> Finish:
    shop, notebook, timebox = lab.shop, lab.notebook, Timebox(lab.shop)
    first = pointed = len(_ended(notebook.experiments()))
    if number := notebook.on_trial():
        carry_out(lab, number)  # Its measurements are replayed, so nothing may be judged before it.
    with Crew(shop.pulse, shop.jobs) as crew:
        while True:
            past = notebook.experiments()
            if len(_ended(past)) > pointed:
                pointed = len(_ended(past))
                point_lines(lab)
            idle = [e.number for e in past if e.status is None and task_of(e.number) not in crew.busy]
            finish = _adjourned(lab, crew) or (None if idle else _reason_to_stop(lab, past, wanted, first))
            if finish and not crew.busy:
                return finish
            if finish or len(crew.busy) == crew.seats:
                crew.wait()
            else:
                number = idle[0] if idle else _begin(lab, crew)
                crew.start(task_of(number), partial(carry_out, lab, number))
            timebox.report_if_due()


def _ended(past: list[Experiment]) -> list[Experiment]:
    return [e for e in in_order(past) if e.status]


def _begin(lab: Lab, crew: Crew) -> int:
    if not crew.busy:
        require_champion(lab)
    lab.shop.team.caller.check_budget(None)
    return propose(lab).number


def _adjourned(lab: Lab, crew: Crew) -> Finish | None:
    """A gain that waits for a person keeps its place, so that what they approve is what ships."""
    if (number := lab.notebook.on_trial()) and task_of(number) not in crew.busy:
        return Finish("waiting", f"{task_of(number)} would be kept, and needs your approval")
    return None


def _reason_to_stop(lab: Lab, past: list[Experiment], wanted: int | None, first: int) -> Finish | None:
    """Why no further experiment should begin."""
    shop, latest = lab.shop, _ended(past)[first:][-_BARREN:]
    if wanted is not None and len(past) > wanted:
        return Finish("done", f"{count(len(past) - 1, 'experiment')}: {tally_of(past)}")
    if shop.pulse.stop_is_asked():
        return Finish("stopped", "at the user's request")
    if wanted is None and len(latest) == _BARREN and all(e.value is None for e in latest):
        return Finish(
            "stuck", f"{_BARREN} experiments in a row gave no number; the last: {latest[-1].reason}"
        )
    return None

"""Experiments, one after another, until there are enough or there is a reason to stop."""

from signoff._core.digest import tally_of
from signoff._core.errors import Halt
from signoff._core.schedule import Finish
from signoff._core.study import task_of
from signoff._core.text import count
from signoff._loops.reports import Timebox
from signoff._loops.research.experiment import carry_out, propose
from signoff._loops.research.holdout import score_holdout
from signoff._loops.research.lab import Lab
from signoff._loops.research.lines import point_lines
from signoff._loops.research.opening import open_study, require_champion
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
    score_holdout(lab)
    return finish


def _experiment(lab: Lab, wanted: int | None) -> Finish:
    shop, timebox, first = lab.shop, Timebox(lab.shop), len(lab.notebook.experiments())
    while True:
        past = lab.notebook.experiments()
        experiment = past[-1]
        if experiment.status:
            if wanted is not None and len(past) > wanted:
                point_lines(lab)
                return Finish("done", f"{count(len(past) - 1, 'experiment')}: {tally_of(past)}")
            if shop.pulse.run and shop.journal.runs.stop_request(shop.pulse.run):
                return Finish("stopped", "at the user's request")
            latest = past[first:][-_BARREN:]
            if wanted is None and len(latest) == _BARREN and all(e.value is None for e in latest):
                text = f"{_BARREN} experiments in a row gave no number; the last: {experiment.reason}"
                return Finish("stuck", text)
            require_champion(lab)
            shop.team.caller.check_budget(None)
            experiment = propose(lab, past)
        if not carry_out(lab, experiment):
            return Finish("waiting", f"{task_of(experiment.number)} would be kept, and needs your approval")
        timebox.report_if_due()

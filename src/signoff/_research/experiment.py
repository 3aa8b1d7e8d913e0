"""One experiment: a task on the verified step, with another attempt after a crash or a conflict."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from signoff._core.errors import TaskChanged, TaskOverBudget
from signoff._core.files import is_code, is_runner
from signoff._core.records import CLOSED, Attempt, Standing, Task
from signoff._host.pool import holding
from signoff._host.store import Edit
from signoff._research.baseline import require_champion
from signoff._research.brief import brief, dry_spell, idea_of
from signoff._research.checks import checks_for, contract_for
from signoff._research.context import Lab
from signoff._research.evaluation import CONFLICT, call_up, follow, screen_ahead
from signoff._research.keep_rule import BASELINE, crown
from signoff._research.lines import choose_turn, commit_on_line, move_line
from signoff._research.population import PLATEAU
from signoff._research.records import Experiment, task_of
from signoff._step.delegate import delegate
from signoff._step.options import Recipe
from signoff._step.step import verified_step

_MOODS = {"keep": "ok", "discard": "discard", "crash": "error"}
_IN_FLIGHT = ("working", "proving", "passed")
_MOST_ATTEMPTS = 4
"""An idea goes back after each conflict, until it has had this many."""


def propose(lab: Lab) -> Experiment:
    journal = lab.shop.journal
    while True:
        past = lab.notebook.experiments()
        number, turn = len(past), choose_turn(lab, past)
        experiment = Experiment(number=number, line=turn.line, parent=turn.parent, mate=turn.mate)
        with journal.transaction():
            if lab.notebook.experiments() != past:
                continue  # Another job has ended meanwhile, and may have moved the line.
            task = journal.board.add(contract_for(lab, number), author="research loop", id=task_of(number))
            journal.board.set_standing(task.id, Standing(rung=dry_spell(past, turn.line) // PLATEAU))
            lab.notebook.write(experiment)
            move_line(lab, turn.line, turn.parent)
        return experiment


def carry_out(lab: Lab, number: int) -> None:
    """Go on from wherever the journal says it stands, until it ends or an approval is waited for."""
    journal, id, trouble = lab.shop.journal, task_of(number), ""
    lab.shop.pulse.task(id)
    with ExitStack() as seat:
        try:
            while (task := journal.board.get(id)).status not in CLOSED:
                attempt = _attempt(lab, number, task)
                if attempt is None:
                    break
                if (task := journal.board.get(id)).status == "waiting":
                    return
                if attempt.stage == "working":
                    seat.close()
                    _think(lab, number, task, attempt)
                elif not _stand_trial(lab, number, task, attempt, seat):
                    return
        except (TaskChanged, TaskOverBudget) as error:
            trouble = str(error) or "the user changed its task"
        _conclude(lab, number, trouble)


def _think(lab: Lab, number: int, task: Task, attempt: Attempt) -> None:
    shop = replace(lab.shop, recipe=_recipe(lab, number, attempt))
    assert shop.pulse.run
    if not shop.journal.board.claim(task.id, shop.pulse.run):
        raise TaskChanged
    delegate(shop, task, shop.journal.board.contract(task), attempt)


def _stand_trial(lab: Lab, number: int, task: Task, attempt: Attempt, seat: ExitStack) -> bool:
    """False if another's trial is adjourned. `seat` holds the court until the verdict is on record."""
    shop, notebook = lab.shop, lab.notebook
    if notebook.on_trial() != number:
        seat.close()
        if lab.measures_side_by_side:
            screen_ahead(lab, number, task, attempt)
            if (attempt := shop.journal.attempts.get(attempt.id)).stage == "failed":
                return True
        shop.pulse.stage("waiting to be judged")
        seat.enter_context(holding(lab.court, shop.pulse.beat))
        if notebook.on_trial():
            return False
        require_champion(lab)
        call_up(lab, number, task, attempt)
    if notebook.on_trial() == number:
        verified_step(replace(shop, recipe=_recipe(lab, number, attempt)), task)
    return True


def _attempt(lab: Lab, number: int, task: Task) -> Attempt | None:
    """The attempt in flight, or a new one if one is due."""
    shop, notebook, attempts = lab.shop, lab.notebook, lab.shop.journal.attempts.of(task.id)
    if attempts and attempts[-1].stage in _IN_FLIGHT:
        return attempts[-1] if attempts[-1].version == task.version and task.status != "blocked" else None
    trials = {a.id: trial.experiment for a in attempts if (trial := notebook.trial(a.id))}
    repair = (
        bool(attempts) and list(trials) == [attempts[-1].id] and trials[attempts[-1].id].status == "crash"
    )
    if attempts and not repair and not (_conflicts(lab, attempts[-1]) and len(attempts) < _MOST_ATTEMPTS):
        return None
    shop.team.caller.check_budget(task.id)
    tip = shop.store.tip()
    with shop.journal.transaction():
        shop.journal.runs.charge_round(task.id)
        shop.journal.board.move(task.id, "todo")
        _dismiss(lab, number)
        if repair:
            shop.journal.log("repair", "it crashed, and gets one attempt at a repair", task.id)
            return shop.journal.attempts.begin(task, base=tip, start=trials[attempts[-1].id].commit)
        if attempts:
            shop.journal.log(
                "repair", "it conflicts with what was kept meanwhile, and is made again", task.id
            )
        experiment = notebook.experiment(number)
        if experiment.overtaken_by is not None:
            experiment = follow(lab, number, experiment.overtaken_by)
        return shop.journal.attempts.begin(
            task, base=tip, start=lab.kept_commits()[experiment.parent or BASELINE]
        )


def _conflicts(lab: Lab, attempt: Attempt) -> bool:
    return any(f.check == CONFLICT for f in lab.shop.journal.attempts.latest_of_attempt(attempt.id))


def _dismiss(lab: Lab, number: int) -> None:
    if lab.notebook.on_trial() == number:
        lab.notebook.set_on_trial(None)


def _recipe(lab: Lab, number: int, attempt: Attempt) -> Recipe:
    experiment = lab.notebook.experiment(number)

    def admits(edit: Edit) -> bool:
        """A log or a checkpoint that the researcher left behind is no part of its idea."""
        return bool(edit.old) or lab.may_edit(edit.path) or is_code(edit.path) or is_runner(edit.path)

    return Recipe(
        role="researcher",
        brief=partial(brief, lab, experiment),
        checks=checks_for(lab, experiment, attempt.id),
        audited=False,
        admits=admits,
        measured=lambda attempt: lab.notebook.measured(attempt.id),
        title=lambda task, attempt: idea_of(lab, task.id),
    )


def _conclude(lab: Lab, number: int, trouble: str) -> None:
    journal, notebook = lab.shop.journal, lab.notebook
    task, result = journal.board.get(task_of(number)), _result(lab, notebook.experiment(number), trouble)
    if task.commit:
        result = result._with(commit=task.commit, best=True)
    elif result.status == "keep":
        result = result._with(commit=commit_on_line(lab, result))
    value = "" if result.value is None else f"{lab.study.metric} {result.value:.6g}, "
    words = f"{result.status}: {value}{result.reason}"
    text = f"{result.status}: {result.description} ({value}{result.reason})"
    with journal.transaction():
        if result.best:
            known = notebook.knowledge()
            crown(known, lab.rule, result.number)
            notebook.learn(known)
        now, place = notebook.experiment(number), sum(bool(e.status) for e in notebook.experiments())
        head = now.parent if now.overtaken_by is None else now.overtaken_by
        overtaken = result.status != "keep" and head != result.parent
        notebook.write(result._with(place=place, overtaken_by=head if overtaken else None))
        _dismiss(lab, number)
        if result.status == "keep":
            move_line(lab, result.line, number)
        journal.update("tasks", task.id, title=result.description)
        journal.board.move(task.id, "dropped", words)
        journal.log("experiment", text, task.id, outcome=_MOODS[str(result.status)])


def _result(lab: Lab, experiment: Experiment, trouble: str) -> Experiment:
    journal, id = lab.shop.journal, task_of(experiment.number)
    attempts = journal.attempts.of(id)
    trials = [trial for attempt in attempts if (trial := lab.notebook.trial(attempt.id))]
    refusals = (
        f for a in attempts[-1:] for f in journal.attempts.latest_of_attempt(a.id) if f.outcome != "pass"
    )
    refusal = trouble or next((f.summary for f in refusals), "the user dropped its task")
    if not trials:
        commit = "".join(attempt.candidate or "" for attempt in attempts[-1:])
        result = experiment._with(status="discard", reason=refusal, commit=commit)
    elif trials[-1].measured and not journal.board.get(id).commit:
        result = trials[-1].experiment._with(status="discard", reason=refusal, basis=None)
    else:
        result = trials[-1].experiment
    return result._with(
        description=idea_of(lab, id),
        measurements=sum(trial.experiment.measurements for trial in trials),
    )

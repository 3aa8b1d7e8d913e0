"""One experiment: a task on the verified step, with one more attempt if the first crashes."""

from dataclasses import replace
from functools import partial

from signoff._core.errors import TaskChanged, TaskOverBudget
from signoff._core.files import is_code, is_runner
from signoff._core.population import PLATEAU
from signoff._core.records import CLOSED, Attempt, Standing, Task
from signoff._core.referee import BASELINE, crown
from signoff._core.study import Experiment, task_of
from signoff._core.text import line
from signoff._host.store import Edit
from signoff._loops.research.brief import brief, dry_spell
from signoff._loops.research.lab import Lab
from signoff._loops.research.lines import choose_turn, commit_on_line, point_lines
from signoff._loops.research.proof import checks_for, contract_for
from signoff._roles.replies import Claim
from signoff._step.recipe import Recipe
from signoff._step.step import verified_step

_MOODS = {"keep": "ok", "discard": "discard", "crash": "error"}
_IN_FLIGHT = ("working", "proving", "passed")


def propose(lab: Lab, past: list[Experiment]) -> Experiment:
    journal, turn = lab.shop.journal, choose_turn(lab, past)
    experiment = Experiment(number=len(past), line=turn.line, parent=turn.parent, mate=turn.mate)
    with journal.transaction():
        task = journal.board.add(contract_for(lab, len(past)), author="research loop", id=task_of(len(past)))
        journal.board.set_standing(task.id, Standing(rung=dry_spell(past, turn.line) // PLATEAU))
        lab.notebook.write(experiment)
    return experiment


def carry_out(lab: Lab, experiment: Experiment) -> bool:
    """Go on from wherever the journal says it stands. False if it waits for an approval."""
    journal, id, trouble = lab.shop.journal, task_of(experiment.number), ""
    lab.shop.pulse.task(id)
    try:
        while (task := journal.board.get(id)).status not in CLOSED:
            attempt = _attempt(lab, experiment, task)
            if attempt is None:
                break
            if (task := journal.board.get(id)).status == "waiting":
                return False
            verified_step(replace(lab.shop, recipe=_recipe(lab, experiment, attempt)), task)
    except (TaskChanged, TaskOverBudget) as error:
        trouble = str(error) or "the user changed its task"
    _conclude(lab, experiment, trouble)
    return True


def _attempt(lab: Lab, experiment: Experiment, task: Task) -> Attempt | None:
    """The attempt in flight, or a new one if one is due."""
    shop, attempts = lab.shop, lab.shop.journal.attempts.of(task.id)
    if attempts and attempts[-1].stage in _IN_FLIGHT:
        return attempts[-1] if attempts[-1].version == task.version and task.status != "blocked" else None
    start = lab.kept_commits()[experiment.parent or BASELINE]
    if attempts:
        trial = lab.notebook.trial(attempts[0].id)
        if len(attempts) > 1 or not trial or trial.experiment.status != "crash":
            return None
        start = trial.experiment.commit
    shop.team.caller.check_budget(task.id)
    with shop.journal.transaction():
        shop.journal.runs.charge_round(task.id)
        shop.journal.board.move(task.id, "todo")
        if attempts:
            shop.journal.log("repair", "it crashed, and gets one attempt at a repair", task.id)
        return shop.journal.attempts.begin(task, base=shop.store.tip(), start=start)


def _recipe(lab: Lab, experiment: Experiment, attempt: Attempt) -> Recipe:
    def admits(edit: Edit) -> bool:
        """A log or a checkpoint that the researcher left behind is no part of its idea."""
        return bool(edit.old) or lab.may_edit(edit.path) or is_code(edit.path) or is_runner(edit.path)

    return Recipe(
        role="researcher",
        brief=partial(brief, lab, experiment),
        checks=checks_for(lab, experiment, attempt.id),
        audited=False,
        admits=admits,
        title=lambda task, attempt: _idea(lab, task.id),
    )


def _idea(lab: Lab, task: str) -> str:
    """An experiment has no title until its first attempt names the idea. A repair only mends that."""
    claims = [Claim.read(attempt.claim) for attempt in lab.shop.journal.attempts.of(task)[:1]]
    return "".join(line(c.blocked or c.question or c.description) for c in claims) or "(no description)"


def _conclude(lab: Lab, experiment: Experiment, trouble: str) -> None:
    journal, notebook = lab.shop.journal, lab.notebook
    task, result = journal.board.get(task_of(experiment.number)), _result(lab, experiment, trouble)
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
        notebook.write(result)
        journal.update("tasks", task.id, title=result.description)
        journal.board.move(task.id, "dropped", words)
        journal.log("experiment", text, task.id, outcome=_MOODS[str(result.status)])
    point_lines(lab)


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
        description=_idea(lab, id),
        measurements=sum(trial.experiment.measurements for trial in trials),
    )

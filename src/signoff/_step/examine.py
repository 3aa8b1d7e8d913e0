"""For a task with no runnable check, the examiner writes acceptance tests before the executor starts."""

from signoff._agents.replies import ExaminerReply
from signoff._agents.role_client import BadReply, NoUsableReply
from signoff._checks.formatting import formatted_texts
from signoff._core.contract import (
    MAX_CONTRACT,
    MAX_CRITERIA,
    Contract,
    Criterion,
    criteria_with_commands,
    size_of,
    with_numbered_criteria,
)
from signoff._core.files import is_runner, is_test
from signoff._core.records import Task
from signoff._core.text import plural
from signoff._step import desktop
from signoff._step.context import RunContext


def examine(run: RunContext, task: Task) -> Task:
    """Return the task, with the examiner's tests added to its contract if the examiner wrote any."""
    journal, contract = run.journal, run.journal.board.contract(task)
    if not journal.leases.submitted(task.id):
        desktop.require(run, task, contract)
    key = f"exam:{task.id}:{task.version}"
    if criteria_with_commands(contract) or contract.keep_green or not run.config.checks.examiner:
        return task
    if _was_asked(run, task, contract):
        return task
    base = run.store.tip()
    try:
        examined = run.roles.ask(
            "examiner",
            "examiner",
            key,
            variables=run.roles.task_variables(task, contract)
            | {"suite": run.settings(base).suite, "linters": run.config.checks.lint},
            answer=ExaminerReply,
            accept=lambda exam, _: _with_tests(run, contract, exam, base),
            commit=base,
            task=task.id,
        )
    except NoUsableReply:
        examined = contract
    with journal.transaction():
        journal.set_meta(key, "asked")
        if examined == contract or not run.is_current(task):
            journal.log("exam", "the examiner gave no tests", task.id)
            return task
        reason = f"{plural(len(criteria_with_commands(examined)), 'acceptance test')}, now locked"
        return journal.board.amend(task.id, examined, author="examiner", reason=reason)


def _was_asked(run: RunContext, task: Task, contract: Contract) -> bool:
    """Whether the examiner has already seen this contract, ignoring changes to `may_change` and `scope`."""
    permissions = {"may_change": contract.may_change, "scope": contract.scope}
    return any(
        version.contract._with(**permissions) == contract
        and run.journal.get_meta(f"exam:{task.id}:{version.version}")
        for version in run.journal.board.versions(task.id)
    )


def _with_tests(run: RunContext, contract: Contract, exam: ExaminerReply, base: str) -> Contract:
    criteria, extra = {c.id: c for c in contract.criteria}, []
    contents: dict[str, tuple[str, bool]] = {}
    for test in exam.tests:
        if test.criterion not in criteria:
            raise BadReply(f"there is no criterion {test.criterion}")
        if test.path in run.store.entries(base) or not is_test(test.path) or is_runner(test.path):
            raise BadReply(f"{test.path} must be a new file, named like a test")
        if contents.setdefault(test.path, (test.content, test.hidden)) != (test.content, test.hidden):
            raise BadReply(f"{test.path} is given twice, in different ways")
        criterion = criteria[test.criterion]._with(
            command=test.command, files={test.path: test.content}, examined=True
        )
        if test.hidden:
            extra.append(criterion._with(text=f"{test.criterion} also holds for other inputs", hidden=True))
        elif criteria[test.criterion].command:
            extra.append(criterion)
        else:
            criteria[test.criterion] = criterion
    shipping = {path: text for path, (text, hidden) in contents.items() if not hidden}
    texts = (
        formatted_texts(run.check_context(contract, base, base), shipping) if run.config.checks.format else {}
    )
    formatted = (
        c._with(files={path: texts.get(path, text) for path, text in c.files.items()})
        for c in (*criteria.values(), *extra)
    )
    examined = with_numbered_criteria(contract._with(criteria=tuple(formatted)))
    if size_of(examined) > MAX_CONTRACT or len(examined.criteria) > MAX_CRITERIA:
        raise BadReply("the contract would be too long with these; give fewer tests, with short commands")
    for criterion, _ in criteria_with_commands(examined):
        _require_red(run, examined, criterion, base)
    return examined


def _require_red(run: RunContext, contract: Contract, criterion: Criterion, base: str) -> None:
    run.monitor.stage("checking the examiner's tests")
    result = run.check_context(contract, base, base).run(base, criterion)
    if result.passed:
        raise BadReply(f"the test for {criterion.id} passes before any work; it must fail today")
    if result.offline:
        raise BadReply(f"the test for {criterion.id} can never pass{result.offline_note}")
    if result.ran_no_test:
        raise BadReply(f"the command for {criterion.id} runs no test")

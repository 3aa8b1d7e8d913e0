"""Restarts a task whose executor gave up because other work was missing, once that work has shipped."""

import re

from signoff._core.files import name_of
from signoff._core.records import Task
from signoff._host.store import Store
from signoff._step.context import RunContext

_CODE_NAME = re.compile(r"`[^`\n]+`|\w+\(|\w+[_.]\w[\w.]*|\w*[a-z][A-Z]\w*")
_DEFINITION = re.compile(
    r"\b(?:def|class|function|func|fn|struct|type|const|interface) (\w+)|^(\w+) *=", re.M
)


def wake_blocked_tasks(run: RunContext) -> None:
    """Restart the blocked tasks whose missing work has shipped, at most once for each shipped task."""
    journal, board, tip = run.journal, run.journal.board, run.store.tip()
    for task in board.open():
        attempts = journal.attempts.of(task.id) if task.status == "blocked" else []
        findings = journal.attempts.latest_of_attempt(attempts[-1].id) if attempts else []
        gave_up = [f.output for f in findings if f.check == "executor" and f.outcome == "fail"]
        if not gave_up or task.id in board.over_budget():
            continue
        newer = (run.store.git.output_or_none("rev-list", tip, f"^{attempts[-1].base}") or "").split()
        explanation = " ".join([*gave_up, task.reason])
        for other in board.shipped_as(newer):
            if journal.get_meta(key := f"woken {task.id} by {other.id}"):
                continue
            if (
                other.id in task.after
                or _is_named(other, explanation)
                or _supplies(run.store, other, explanation)
            ):
                journal.set_meta(key, "yes")
                board.restart(task.id, consults=board.retry_state(task.id).consults)
                journal.log(
                    "note", f"it goes on, since it was blocked for {other.id}, which has shipped", task.id
                )
                break


def _is_named(task: Task, explanation: str) -> bool:
    """Whether `explanation` mentions the task's id or title.

    An id of one letter could be an ordinary word, so it has to follow the word "task".
    """
    id = re.escape(task.id)
    pattern = rf"(?<![\w-]){id}(?![\w-])" if len(task.id) > 1 else rf"\b[Tt]ask\W{{1,2}}{id}\b"
    return bool(re.search(pattern, explanation)) or task.title.casefold() in explanation.casefold()


def _supplies(store: Store, task: Task, explanation: str) -> bool:
    """Whether the task's commit adds a file or a definition that `explanation` names."""
    assert task.commit
    names = {name for code in _CODE_NAME.findall(explanation) for name in re.findall(r"\w+", code)}
    parent = store.git.resolve(f"{task.commit}^") or store.empty_commit
    for edit in store.edits(parent, task.commit):
        old, new = (
            {"".join(found) for found in _DEFINITION.findall(store.text(e))} for e in (edit.old, edit.new)
        )
        stem = name_of(edit.path).partition(".")[0]
        if names & (new - old) or (edit.old is None and (stem in names or name_of(edit.path) in explanation)):
            return True
    return False

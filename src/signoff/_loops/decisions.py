"""Carrying out what a manager or a supervisor decides, within what they may decide."""

import contextlib
import graphlib
from collections.abc import Sequence
from dataclasses import dataclass

from signoff._core.contract import LANES, Contract, Lane
from signoff._core.errors import UsageError
from signoff._core.records import CLOSED, Adviser, Task
from signoff._core.schedule import find_cycle
from signoff._core.text import clip, count, line
from signoff._journal import Journal
from signoff._roles.replies import (
    Action,
    Add,
    Ask,
    Draft,
    Drop,
    Rebrief,
    Split,
    Strengthen,
    Teach,
    criteria_from,
)

_MAX_BOARD = 3000
_SHOWN_OPEN, _SHOWN_CLOSED = 30, 10


def board_text(journal: Journal) -> str:
    board = journal.board
    total, open_tasks = sum(board.tally().values()), board.open()
    shown = [*board.recently_closed(_SHOWN_CLOSED), *open_tasks[:_SHOWN_OPEN]]
    rows = [
        f"- {task.id} [{task.status}, phase {task.phase}] {line(task.title, 70)}"
        + (f" (after {', '.join(task.after)})" if task.after else "")
        for task in shown
    ]
    return clip("\n".join([f"{count(total, 'task')}, {len(open_tasks)} open.", *rows]), _MAX_BOARD)


class _Rehearsed(Exception):
    pass


@dataclass(frozen=True)
class Desk:
    journal: Journal
    author: Adviser
    goal: int | None
    phase: int
    lane: Lane = "auto"
    """Of the task under discussion. A task added in its place cannot get round its approval."""

    def rehearse(self, actions: Sequence[Action]) -> None:
        """Raise UsageError if the actions cannot be carried out. Nothing changes."""
        with contextlib.suppress(_Rehearsed), self.journal.transaction():
            self.apply(actions)
            raise _Rehearsed

    def apply(self, actions: Sequence[Action]) -> None:
        self._add([action for action in actions if isinstance(action, Add)])
        for action in actions:
            match action:
                case Split():
                    self._split(self._open(action.task), action.into)
                case Rebrief():
                    self._rebrief(self._open(action.task), action.brief)
                case Strengthen():
                    self._strengthen(self._open(action.task), action)
                case Drop():
                    self._drop(self._open(action.task), action.reason)
                case Ask():
                    self._ask(self._open(action.task) if action.task else None, action.question)
                case Teach() if not self.journal.attempts.has_finding(action.finding):
                    raise UsageError(f"there is no finding {action.finding} to tie the lesson to")
                case Teach():
                    self.journal.lessons.add(action.text, action.finding)

    def _open(self, id: str) -> Task:
        task = self.journal.board.get(id)
        if task.status in CLOSED or self.journal.attempts.is_shipping(id):
            state = task.status if task.status in CLOSED else "shipping"
            raise UsageError(f"{id} is {state}; add a new task instead")
        return task

    def _add(self, drafts: Sequence[Draft], parent: Task | None = None) -> list[str]:
        """Add tasks that may name each other in any order. One whose id is taken gets another."""
        board = self.journal.board
        by_name = {draft.id or f"#{number}": draft for number, draft in enumerate(drafts)}
        if len(by_name) < len(drafts):
            raise UsageError("two new tasks have the same id")
        graph = {
            name: [other for other in draft.after if other in by_name] for name, draft in by_name.items()
        }
        if cycle := find_cycle(graph):
            raise UsageError(f"dependency cycle: {' -> '.join(cycle)}")
        in_order = all(list(by_name).index(o) < n for n, others in enumerate(graph.values()) for o in others)
        ids: dict[str, str] = {}
        for name in by_name if in_order else graphlib.TopologicalSorter(graph).static_order():
            draft = by_name[name]
            contract = draft.applied_to(Contract(title=draft.title))
            ids[name] = board.add(
                self._within(parent, contract) if parent else contract,
                author=self.author,
                id=draft.id if draft.id and not board.find(draft.id) else None,
                after=[*(parent.after if parent else ()), *(ids.get(other, other) for other in draft.after)],
                goal=parent.goal if parent else self.goal,
                phase=parent.phase if parent else draft.phase or self.phase,
                lane=max(draft.lane, self.lane, parent.lane if parent else "auto", key=LANES.index),
            ).id
        return list(ids.values())

    def _within(self, parent: Task, part: Contract) -> Contract:
        """A part of a task is bound by whatever bounds the task."""
        whole = self.journal.board.contract(parent)
        return part._with(
            scope=whole.scope or part.scope,
            may_change=whole.may_change,
            process=(*whole.process, *part.process),
            docs=part.docs or whole.docs,
            desktop=whole.desktop if whole.desktop_only else part.desktop or whole.desktop,
            desktop_only=whole.desktop_only or part.desktop_only,
        )

    def _split(self, task: Task, parts: Sequence[Draft]) -> None:
        """The task keeps its criteria and comes after its parts, so a split can lose nothing."""
        board = self.journal.board
        board.set_after(task.id, [*task.after, *self._add(parts, task)])
        board.restart(task.id, consults=board.standing(task.id).consults)
        board.set_standing(task.id, board.standing(task.id)._with(split=True))

    def _rebrief(self, task: Task, brief: str) -> None:
        board = self.journal.board
        board.set_standing(task.id, board.standing(task.id)._with(brief=brief))
        self.journal.log("brief", f"new brief from the {self.author}: {line(brief)}", task.id)

    def _strengthen(self, task: Task, action: Strengthen) -> None:
        contract = self.journal.board.contract(task)
        stronger = contract._with(criteria=(*contract.criteria, *criteria_from(action.criteria)))
        reason = f"added criteria: {line('; '.join(c.text for c in action.criteria))}"
        self.journal.board.amend(task.id, stronger, author=self.author, reason=reason)

    def _drop(self, task: Task, reason: str) -> None:
        board = self.journal.board
        if board.versions(task.id)[0].author in ("user", "user's agent"):
            raise UsageError(f"the user added {task.id}, so only the user can drop it")
        board.move(task.id, "dropped", f"by the {self.author}: {reason}")
        for other in board.open():
            if task.id in other.after:
                board.set_after(other.id, [id for id in other.after if id != task.id])

    def _ask(self, task: Task | None, question: str) -> None:
        self.journal.inbox.ask(
            "question", question, task=task, goal=None if task else self.goal, subject=self.author
        )
        if task:
            self.journal.board.move(task.id, "waiting", f"the {self.author} has a question")

"""Applies the manager's and the supervisor's actions to the board, within the limits of their roles."""

import contextlib
import graphlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from signoff._agents.prompts import contract_text
from signoff._core.contract import LANES, TERMS, Contract, Lane, hash_of
from signoff._core.errors import UsageError
from signoff._core.graph import find_cycle
from signoff._core.permissions import Permissions, allows
from signoff._core.records import CLOSED, Adviser, Finding, Task, needs_of
from signoff._core.text import clip, one_line, plural, summarize_list
from signoff._journal import Journal
from signoff._journal.attempts import RegressionCheck
from signoff._step.context import RunContext
from signoff._tasks.actions import (
    Action,
    Add,
    AddLesson,
    Amend,
    Ask,
    Draft,
    Drop,
    ManagerReply,
    Rebrief,
    Reminder,
    Split,
    Strengthen,
    SupervisorReply,
    criteria_from,
    unknown_fields,
)
from signoff._tasks.amendments import Proposal, amended, apply_or_ask, objection_to

_MAX_BOARD = 3000
_SHOWN_OPEN, _SHOWN_CLOSED = 30, 10
_MAX_CONTRACTS, _MAX_CHECKS, _MAX_CHECKS_FOR_ONE_TASK = 60_000, 12_000, 1500


def board_text(journal: Journal) -> str:
    board = journal.board
    total = sum(board.tally().values())
    shown = [*board.recently_closed(_SHOWN_CLOSED), *board.first_open(_SHOWN_OPEN)]
    rows = [
        f"- {task.id} [{task.status}, phase {task.phase}] {one_line(task.title, 70)}"
        + (f" (after {', '.join(task.after)})" if task.after else "")
        for task in shown
    ]
    return clip("\n".join([f"{plural(total, 'task')}, {board.count_open()} open.", *rows]), _MAX_BOARD)


def open_contracts(journal: Journal) -> str:
    """The contracts of the open tasks, for as many as a prompt can hold."""
    blocks, tasks, room = [], journal.board.open(), _MAX_CONTRACTS
    for task in tasks:
        author = "the user" if journal.board.stated_by_user(task.id) else "an agent"
        blocks.append(f"### {task.id}, written by {author}\n{contract_text(journal.board.contract(task))}")
        if (room := room - len(blocks[-1])) < 0 and len(blocks) < len(tasks):
            return "\n\n".join([*blocks, f"{plural(len(tasks) - len(blocks), 'more open task')} not shown."])
    return "\n\n".join(blocks)


def regression_checks_text(journal: Journal, findings: Sequence[Finding] | None) -> str:
    """The regression checks of done tasks, as text for a prompt. Every later change must keep them green.

    A decision about one task passes its `findings`. It gets the checks that they name, then the newest.
    """
    named = {finding.criterion for finding in findings or () if finding.check == "earlier"}
    checks = sorted(
        journal.attempts.regression_checks(), key=lambda check: f"{check.task}/{check.criterion.id}" in named
    )
    rows: list[str] = []
    room = _MAX_CHECKS if findings is None else _MAX_CHECKS_FOR_ONE_TASK
    while checks and room > 0:
        rows.insert(0, _regression_check_row(checks.pop()))
        room -= len(rows[0])
    return "\n".join([f"{plural(len(checks), 'other check')} not shown."] * bool(checks) + rows)


def _regression_check_row(check: RegressionCheck) -> str:
    owner = " (the user's)" if check.by_user else ""
    if check.criterion.hidden:
        return f"- {check.task}: a hidden check{owner}"
    command, text = one_line(check.criterion.command or "", 400), one_line(check.criterion.text, 600)
    return f"- {check.task}: `{command}`{owner}, for: {text}"


class _Rollback(Exception):
    pass  # Raised to roll back the transaction of a dry run.


def _proposal_key(proposal: Proposal) -> str:
    return f"{proposal.task.id} {hash_of(proposal.contract)}"


@dataclass(frozen=True)
class ActionApplier:
    journal: Journal
    author: Adviser
    goal: int | None
    phase: int
    lane: Lane = "auto"
    """The lane of the task being decided on. New tasks get at least this lane, to keep its approval."""

    unapplied: list[str] = field(default_factory=list)
    """The parts of the last reply that could not be applied."""
    reminder: Reminder = field(default_factory=Reminder)

    def dry_run(self, reply: ManagerReply | SupervisorReply) -> list[Proposal]:
        """Apply the actions and roll them back. Returns the changes to contracts that they propose.

        Raises UsageError if the actions cannot be applied. If only a part cannot, it raises the first time
        only.
        """
        proposals: list[Proposal] = []
        with contextlib.suppress(_Rollback), self.journal.transaction():
            proposals = self._apply(reply)
            raise _Rollback
        self.reminder.tell_once(self.unapplied)
        return proposals

    def objections(self, run: RunContext, proposals: Sequence[Proposal]) -> dict[str, str | None]:
        """Map each proposal to why the user must decide on it, or None. This may call the auditor."""
        return {_proposal_key(proposal): objection_to(run, self.author, proposal) for proposal in proposals}

    def apply(self, reply: ManagerReply | SupervisorReply, objections: Mapping[str, str | None]) -> None:
        for proposal in self._apply(reply):
            if _proposal_key(proposal) not in objections:
                raise UsageError(f"the contract of {proposal.task.id} has changed")
            apply_or_ask(self.journal, self.author, proposal, objections[_proposal_key(proposal)])
        for problem in self.unapplied:
            self.journal.log("note", f"left out of the {self.author}'s decision: {problem}")

    def _apply(self, reply: ManagerReply | SupervisorReply) -> list[Proposal]:
        actions: Sequence[Action] = reply.actions
        self.unapplied[:] = unknown_fields(reply)
        known = {task.id for task in self.journal.board.open()}
        added = self._add([action for action in actions if isinstance(action, Add)])
        for action in actions:
            match action:
                case Split():
                    self._split(self._get_open_task(action.task), action.into)
                case Rebrief():
                    self._rebrief(self._get_open_task(action.task), action.brief)
                case Strengthen():
                    self._strengthen(self._get_open_task(action.task), action)
                case Drop():
                    names = list(added) if action.replaced_by is None else action.replaced_by
                    self._drop(
                        self._get_open_task(action.task), action.reason, [added.get(n, n) for n in names]
                    )
                case Ask():
                    self._ask(self._get_open_task(action.task) if action.task else None, action.question)
                case AddLesson() if not self.journal.attempts.has_finding(action.finding):
                    raise UsageError(f"there is no finding {action.finding} to tie the lesson to")
                case AddLesson():
                    self.journal.lessons.add(action.text, action.finding)
        amendments = [action for action in actions if isinstance(action, Amend)]
        for id, times in Counter(amendment.task for amendment in amendments).items():
            if times > 1 or self._get_open_task(id).id not in known:
                raise UsageError(f"give all the fields of {id} in one action")
        return [proposal for amendment in amendments if (proposal := self._amend(amendment, added))]

    def _amend(self, amendment: Amend, added: Mapping[str, str]) -> Proposal | None:
        """Change the task's dependencies, phase and lane at once. A contract change is only proposed."""
        board, task = self.journal.board, self._get_open_task(amendment.task)
        if amendment.after is not None:
            after = [added.get(other, other) for other in amendment.after]
            if board.stated_by_user(task.id) and (lost := [id for id in task.after if id not in after]):
                self.unapplied.append(
                    f"{task.id} is the user's, and so still comes after {summarize_list(lost)}"
                )
                after += lost
            if set(after) != set(task.after):
                board.set_after(task.id, list(dict.fromkeys(after)))
        if amendment.phase:
            board.set_order_unchecked(task.id, after=board.get(task.id).after, phase=amendment.phase)
        if amendment.lane and LANES.index(amendment.lane) < LANES.index(task.lane):
            self.unapplied.append(f"only the user can take {task.id} out of the {task.lane} lane")
        elif amendment.lane and amendment.lane != task.lane:
            board.set_lane(task.id, amendment.lane)
        proposed = amended(contract := board.contract(task), amendment)
        needs = needs_of(self.journal.attempts.latest_of_task(task.id))
        if proposed != contract or (needs and needs.from_user and allows(proposed, needs)):
            return Proposal(task, proposed, amendment.reason)
        if board.get(task.id) == task:
            self.unapplied.append(f"the amendment of {task.id} changes nothing")
        elif task.status in ("blocked", "in_progress") and board.get(task.id).after != task.after:
            board.restart(task.id, consults=board.retry_state(task.id).consults)
        return None

    def _get_open_task(self, id: str) -> Task:
        task = self.journal.board.get(id)
        if task.status in CLOSED or self.journal.attempts.is_shipping(id):
            state = task.status if task.status in CLOSED else "shipping"
            raise UsageError(f"{id} is {state}; add a new task instead")
        return task

    def _add(self, drafts: Sequence[Draft], parent: Task | None = None) -> dict[str, str]:
        """Add tasks that may name each other in any order, and return the id that each name got."""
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
                self._restricted_to_parent(parent, contract) if parent else contract,
                author=self.author,
                id=draft.id if draft.id and not board.find(draft.id) else None,
                after=[*(parent.after if parent else ()), *(ids.get(other, other) for other in draft.after)],
                goal=parent.goal if parent else self.goal,
                phase=parent.phase if parent else draft.phase or self.phase,
                lane=max(draft.lane, self.lane, parent.lane if parent else "auto", key=LANES.index),
                part_of=parent.id if parent else None,
            ).id
            if parent and draft.phase not in (None, parent.phase):
                self.unapplied.append(f"a part of {parent.id} stays in its phase, {parent.phase}")
        return ids

    def _restricted_to_parent(self, parent: Task, part: Contract) -> Contract:
        """The contract for a part of a split task, with the parent's restrictions applied."""
        whole = self.journal.board.contract(parent)
        scope_fits = allows(whole, Permissions(scope=part.scope))
        if not (scope_fits and allows(whole, Permissions(may_change=part.may_change))):
            self.unapplied.append(
                f"a part cannot have more scope or may_change than {parent.id} has; amend {parent.id} first"
            )
        inherited = {
            name: tuple(dict.fromkeys((*getattr(whole, name), *getattr(part, name))))
            for name, term in TERMS.items()
            if term.inherited
        }
        return part._with(
            **inherited,
            scope=part.scope if part.scope and scope_fits else whole.scope,
            may_change=whole.may_change,
            docs=part.docs or whole.docs,
            desktop=whole.desktop if whole.desktop_only else part.desktop or whole.desktop,
            desktop_only=whole.desktop_only or part.desktop_only,
        )

    def _split(self, task: Task, parts: Sequence[Draft]) -> None:
        """The task keeps its criteria and comes after its parts, so a split can lose nothing."""
        board = self.journal.board
        board.set_after(task.id, [*task.after, *self._add(parts, task).values()])
        board.restart(task.id, consults=board.retry_state(task.id).consults)
        board.set_retry_state(task.id, board.retry_state(task.id)._with(split=True))

    def _rebrief(self, task: Task, brief: str) -> None:
        board = self.journal.board
        board.set_retry_state(task.id, board.retry_state(task.id)._with(brief=brief))
        self.journal.log("brief", f"new brief from the {self.author}: {one_line(brief)}", task.id)

    def _strengthen(self, task: Task, action: Strengthen) -> None:
        contract = self.journal.board.contract(task)
        stronger = contract._with(criteria=(*contract.criteria, *criteria_from(action.criteria)))
        reason = f"added criteria: {one_line('; '.join(c.text for c in action.criteria))}"
        self.journal.board.amend(task.id, stronger, author=self.author, reason=reason)

    def _drop(self, task: Task, reason: str, replacements: Sequence[str]) -> None:
        """Drop the task. Its dependents then come after its replacements and after its dependencies."""
        board = self.journal.board
        if board.versions(task.id)[0].author in ("user", "user's agent"):
            raise UsageError(f"the user added {task.id}, so only the user can drop it")
        board.move(task.id, "dropped", f"by the {self.author}: {reason}")
        statuses = board.statuses(set(task.after))
        inherited = [id for id in task.after if statuses[id] != "dropped"]
        dependents = [other for other in board.open() if task.id in other.after]
        for other in dependents:
            board.set_after(
                other.id, list(dict.fromkeys(id for id in (*other.after, *inherited) if id != task.id))
            )
        for other in (other for other in dependents if other.id not in replacements):
            for replacement in replacements:
                graph = {open_task.id: open_task.after for open_task in board.open()}
                after = list(dict.fromkeys((*graph[other.id], replacement)))
                if not find_cycle(graph | {other.id: after}):
                    board.set_after(other.id, after)

    def _ask(self, task: Task | None, question: str) -> None:
        self.journal.inbox.ask(
            "question", question, task=task, goal=None if task else self.goal, subject=self.author
        )
        if task:
            self.journal.board.move(task.id, "waiting", f"the {self.author} has a question")

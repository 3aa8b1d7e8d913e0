"""Builds the account from the journal and git. Every surface shows this one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from signoff._agents.prompts import expectations_of
from signoff._checks.audit import FOR_USER
from signoff._core.account import Account
from signoff._core.files import is_code, is_test
from signoff._core.permissions import Expectation, change_in_words
from signoff._core.records import CLOSED, Goal, Task
from signoff._core.text import one_line, plural, summarize_list
from signoff._host.store import Store
from signoff._journal import Journal
from signoff._journal.attempts import DecidedCommit
from signoff._step.handover import notes_for_user
from signoff._step.receipts import NO_HIDDEN_CHECK
from signoff._step.user_history import compare_with_checkout, task_named_in

_MAX_ITEMS, _MAX_TASKS, _MAX_NOTE, _FILES_TO_READ = 30, 100, 1000, 3
_LABEL = re.compile(r"(?i)\W*(decided|risk|not done|read first)\W*?:(?:\*\*|__)?\s*")
_SECTIONS = {"decided": "decided", "risk": "risks", "not done": "not_done", "read first": "read_first"}

_Item = tuple[str, str]
"""A field of the account, and a text for it."""


def unmerged_tasks(store: Store, journal: Journal) -> list[Task]:
    """The done tasks whose commits the user's branch has never had, in the order in which they shipped."""
    if not journal.board.with_status("done", 1):
        return []
    commits = compare_with_checkout(store, journal).unmerged
    shipped = {task.commit: task for task in journal.board.shipped_as([commit.id for commit in commits])}
    tasks = (shipped.get(commit.id) or journal.board.find(task_named_in(commit)) for commit in commits)
    return [task for task in tasks if task and task.status == "done"]


def goals_of(journal: Journal, unmerged: Sequence[Task]) -> list[Goal]:
    """The goals that are open or have work to merge."""
    with_work = {task.goal for task in unmerged}
    return [g for g in journal.goals.all() if g.id in with_work or g.status not in ("done", "dropped")]


def subjects_of(store: Store, tasks: Sequence[Task]) -> list[str]:
    """The subjects of the tasks' commits, without the task's id. The title stands in if git lacks one."""
    flags = ("--no-walk=unsorted", "--ignore-missing", "--no-show-signature", "--stdin", "--format=%H %s")
    listed = "".join(f"{task.commit}\n" for task in tasks).encode()
    rows = store.repo.git("log", *flags, stdin=listed).split("\n") if tasks else []
    subjects = dict(row.partition(" ")[::2] for row in rows)
    return [subjects.get(task.commit or "", task.title).removeprefix(f"{task.id}: ") for task in tasks]


def account_of(store: Store, journal: Journal) -> Account:
    unmerged, still_open = unmerged_tasks(store, journal), journal.board.first_open(_MAX_ITEMS)
    latest, goals = unmerged[-_MAX_TASKS:], goals_of(journal, unmerged)
    shipped = [decided for task in latest if (decided := journal.attempts.commit_of(task.id))]
    items = [
        *(
            ("changed", f"{text} ({task.id})")
            for task, text in zip(unmerged, subjects_of(store, unmerged), strict=True)
        ),
        *(item for decided in shipped for item in _about_commit(journal, decided)),
        *_caveats(shipped),
        *_from_other_roles(journal, {task.id for task in (*unmerged, *still_open)}, goals),
        *(("not_done", _open_task(task)) for task in still_open),
        *(("not_done", unmet_goal(goal)) for goal in goals if goal.status not in ("done", "dropped")),
    ]
    if not any(name == "read_first" for name, _ in items):
        items += (("read_first", text) for text in _largest_changes(store, shipped))
    sections: dict[str, dict[str, None]] = defaultdict(dict)
    for name, text in items:
        sections[name][one_line(text, _MAX_NOTE + 200)] = None
    unread = {"not_done": journal.board.count_open() - len(still_open)}
    return Account(**{name: _limited(list(texts), unread.get(name, 0)) for name, texts in sections.items()})


def _limited(texts: list[str], unread: int) -> tuple[str, ...]:
    more = len(texts) + unread - _MAX_ITEMS
    return (*texts[:_MAX_ITEMS], *([f"{more:,} more; `signoff show ID` has each task's"] if more > 0 else []))


def _sorted_note(note: str, task: str | None) -> _Item:
    """A role may start a note with the name of its section. Any other note is a risk."""
    label = _LABEL.match(note)
    text = note[label.end() :] if label else note
    return _SECTIONS[label[1].lower()] if label else "risks", f"{text} ({task})" if task else text


def _about_commit(journal: Journal, decided: DecidedCommit) -> Iterator[_Item]:
    if decided.attempt is None:
        return
    task, findings = decided.receipt.task, journal.attempts.latest_of_attempt(decided.attempt)
    notes = notes_for_user(journal, journal.attempts.get(decided.attempt), findings)
    yield from (_sorted_note(note, task) for note in notes)
    yield from (("expectations", f"{_in_words(e)} ({task})") for e in expectations_of(findings))


def _caveats(shipped: Sequence[DecidedCommit]) -> Iterator[_Item]:
    """Each once, with the tasks that it holds for."""
    tasks: dict[str, list[str]] = defaultdict(list)
    for decided in shipped:
        for text in decided.receipt.caveats if decided.attempt is not None else ():
            tasks[text].append(decided.receipt.task or "")
    tasks.pop(NO_HIDDEN_CHECK, None)
    return (("risks", f"{text} ({summarize_list(ids)})") for text, ids in tasks.items())


def _in_words(changed: Expectation) -> str:
    return ": ".join(filter(None, (changed.where, change_in_words(changed.old, changed.new))))


def _from_other_roles(journal: Journal, tasks: set[str], goals: Sequence[Goal]) -> Iterator[_Item]:
    """`tasks` holds the unmerged tasks, and the first of the open ones."""
    if not (tasks or goals):
        return
    events, changes = journal.events_for_user(journal.board.first_added(tasks)), journal.board.amendments()
    statuses = journal.board.statuses({*(e.task for e in events if e.task), *(c.task for c in changes)})
    tasks = tasks | {id for id, status in statuses.items() if status not in CLOSED}
    for event in events:
        if event.task is None or event.task in tasks:
            yield _sorted_note(event.text, event.task)
    for goal in goals:
        notes = (
            found.summary for found in journal.attempts.latest_of_goal(goal.id) if found.check == FOR_USER
        )
        yield from (_sorted_note(note, None) for note in notes)
    for change in changes:
        if change.task in tasks and change.author in ("manager", "supervisor"):
            yield "decided", f"The {change.author} changed the task: {change.reason} ({change.task})"
    ids = {goal.id for goal in goals}
    for task in journal.board.with_status("dropped", _MAX_TASKS) if ids else ():
        if task.goal in ids:
            yield "not_done", _open_task(task)


def _open_task(task: Task) -> str:
    state = "not started or not finished" if task.status in ("todo", "in_progress") else task.status
    return f"{task.title} ({task.id}): {state}" + (f", {task.reason}" if task.reason else "")


def unmet_goal(goal: Goal) -> str:
    return f"Goal {goal.id} is not met yet" + (f": {goal.reason}" if goal.reason else "")


def _largest_changes(store: Store, shipped: Sequence[DecidedCommit]) -> list[str]:
    """The files of product code with the most changed lines."""
    listed = "".join(f"{decided.commit}\n" for decided in shipped).encode()
    flags = ("--no-walk", "--ignore-missing", "--no-show-signature", "--no-renames", "--stdin", "--format=")
    done = store.repo.git.run_unchecked("log", "--numstat", *flags, stdin=listed) if shipped else None
    lines: dict[str, int] = defaultdict(int)
    for added, removed, path in re.findall(
        r"(?m)^(\d+)\t(\d+)\t(.+)$", done.stdout.decode(errors="replace") if done else ""
    ):
        lines[path] += int(added) + int(removed)
    code = sorted(
        (path for path in lines if is_code(path) and not is_test(path)), key=lambda path: -lines[path]
    )
    return [f"{path}, with {plural(lines[path], 'changed line')}" for path in code[:_FILES_TO_READ]]

"""The user's own changes to the board."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from signoff._api.home import Home, read_text
from signoff._core.contract import Contract, Criterion, Lane, TaskId, commanded
from signoff._core.errors import UsageError
from signoff._core.files import is_check_script, is_code, is_test, paths_named, scripts_run
from signoff._core.model import explain
from signoff._core.records import CLOSED, Task
from signoff._core.text import clip
from signoff._host.repo import Repo
from signoff._journal import Journal
from signoff._roles.prompts import MAX_DOCS

_LARGEST_TEST = 1_000_000
_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib", "/dev/", "/proc/", "/sys/", "/etc/", "/nix/")


@contextmanager
def user_input() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise UsageError(explain(error)) from error


def composed(
    old: Contract | None,
    *,
    checks: Sequence[str] | None = None,
    hidden_checks: Sequence[str] | None = None,
    criteria: Sequence[str] | None = None,
    **fields: Any,
) -> Contract:
    """The old contract, if any, with each kind of thing that is given in place of what it had.

    A check or a criterion that is given again stays as it is, and where it is.
    """

    def given(values: Sequence[str] | None) -> list[str]:
        return [value for value in values or () if value or not old]

    changes = {k: given(v) if isinstance(v, list | tuple) else v for k, v in fields.items() if v is not None}
    kinds = {"check": checks, "hidden": hidden_checks, "criterion": criteria}
    wanted = {kind: [value.strip() for value in given(values)] for kind, values in kinds.items()}
    retitled = bool(changes.get("title"))
    held = _users_own(old, reworded=retitled or bool(changes.get("problem"))) if old else []

    def stays(c: Criterion) -> bool:
        kind, value = _kind(c)
        if c.examined and c.hidden:
            return any(
                stays(other) for other in held if not other.hidden and c.text.startswith(f"{other.id} ")
            )
        is_placeholder = old and c.text == old.title and not c.command and (any(wanted.values()) or retitled)
        return value in wanted[kind] or (kinds[kind] is None and not is_placeholder)

    kept = list(filter(stays, held))
    fresh = {
        kind: [v for v in values if (kind, v) not in map(_kind, kept)] for kind, values in wanted.items()
    }
    new = [
        *({"text": "The command passes", "command": command} for command in fresh["check"]),
        *({"text": "The hidden command passes", "command": c, "hidden": True} for c in fresh["hidden"]),
        *({"text": text} for text in fresh["criterion"]),
    ]
    with user_input():
        return Contract.model_validate(
            (old.model_dump() if old else {}) | changes | {"criteria": [*kept, *new]}
        )


def _kind(criterion: Criterion) -> tuple[str, str]:
    """Under which option the user gives it, and in which words."""
    if criterion.examined or not criterion.command:
        return "criterion", criterion.text
    return "hidden" if criterion.hidden else "check", criterion.command


def _users_own(contract: Contract, *, reworded: bool) -> list[Criterion]:
    """The criteria, without the examiner's tests if those were written for other words."""
    if not reworded:
        return list(contract.criteria)
    visible = (c for c in contract.criteria if not (c.examined and c.hidden))
    return [Criterion(text=c.text) if c.examined else c for c in visible]


def add(
    home: Home, contract: Contract, *, id: str | None, after: Sequence[str], lane: Lane, author: str = "user"
) -> Task:
    try:
        TypeAdapter(TaskId | None).validate_python(id)
    except ValidationError as error:
        raise UsageError(f"{id!r} is no task id: use up to 64 letters, digits, `_`, `.` and `-`") from error
    home.require_work_branch()
    journal = home.writing()
    with journal.transaction():
        contract = _with_uncommitted_files(home.repo, journal, contract, by_user=author == "user")
        task = journal.board.add(contract, author=author, id=id, after=list(dict.fromkeys(after)), lane=lane)
        keep_out_of_snapshots(home.repo, contract)
        return task


def edit(
    home: Home, id: str, contract: Contract | None, *, after: Sequence[str] | None, lane: Lane | None
) -> Task:
    journal = home.writing()
    with journal.transaction():
        task = _editable(journal, id)
        if contract is not None:
            contract = _with_uncommitted_files(home.repo, journal, contract, by_user=True)
            journal.board.revise(task, contract, author="user", reason="edited")
        if after is not None:
            journal.board.set_after(id, after)
        if lane is not None:
            journal.board.set_lane(id, lane)
        if task.status == "blocked":
            journal.board.restart(id)
        elif after is not None and task.status == "in_progress":
            journal.board.move(id, "todo")
        if contract is not None:
            keep_out_of_snapshots(home.repo, contract)
        return journal.board.get(id)


def drop(home: Home, id: str) -> Task:
    journal = home.writing()
    with journal.transaction():
        journal.board.move(_editable(journal, id).id, "dropped", "by the user")
        return journal.board.get(id)


def drop_goal(home: Home, id: int) -> None:
    journal = home.reading()
    with journal.transaction():
        if id not in {goal.id for goal in journal.goals.open()}:
            raise UsageError(f"there is no open goal {id}")
        for task in journal.board.open():
            if task.goal == id:
                journal.board.move(_editable(journal, task.id).id, "dropped", "with its goal")
        journal.goals.drop(id)


def _editable(journal: Journal, id: str) -> Task:
    task = journal.board.get(id)
    if task.status in CLOSED:
        raise UsageError(
            f"{id} is {task.status.replace('_', ' ')}, and stays as it is; add a new task instead"
        )
    if journal.attempts.is_shipping(id):
        raise UsageError(f"{id} is being shipped")
    return task


def _with_uncommitted_files(repo: Repo, journal: Journal, contract: Contract, *, by_user: bool) -> Contract:
    """Clones hold only what is committed, so tests and docs that are not yet go into the journal."""
    for path in contract.docs:
        if (repo.root / path).exists() or journal.recall(f"doc {path}") is None:
            journal.remember(f"doc {path}", clip(read_text(repo.root / path), MAX_DOCS))
    for _, command in commanded(contract):
        if re.search(rf"\bcd [\"']?{re.escape(str(repo.root))}", command):
            raise UsageError(
                "checks run in a clone, starting at its root; take the `cd` to your checkout out"
            )
    globs = {
        name: tuple(glob.removeprefix(str(repo.root)) for glob in getattr(contract, name))
        for name in ("scope", "may_change")
    }
    visible = {path for _, command in commanded(contract, hidden=False) for path in paths_named(command)}
    commands = [*journal.board.hidden_commands(), *(c for _, c in commanded(contract, hidden=True))]
    hidden = {path for command in commands for path in paths_named(command)}

    def is_secret(path: str) -> bool:
        """A hidden check's file, unless the user names it at least as closely in a visible one."""
        return _closeness(hidden, path) > (_closeness(visible, path) if by_user else 0)

    criteria = tuple(_with_files(repo, c, visible, is_secret) for c in contract.criteria)
    return contract._with(criteria=criteria, **globs)


def _closeness(names: set[str], path: str) -> int:
    return max((len(name) for name in names if f"{path}/".startswith(f"{name}/")), default=0)


def _with_files(
    repo: Repo, criterion: Criterion, visible: set[str], is_secret: Callable[[str], bool]
) -> Criterion:
    files, command = dict(criterion.files), criterion.command or ""
    if repo.private:
        paths = _withheld(repo, command, visible) if criterion.hidden else []
    else:
        paths = _uncommitted(repo, paths_named(command), hidden=criterion.hidden)
    for path in paths:
        if criterion.hidden or (is_test(path) and is_code(path) and not is_secret(path)):
            if (repo.root / path).stat().st_size > _LARGEST_TEST:
                raise UsageError(f"{path} is not committed, and is too large to keep with the task")
            files[path] = read_text(repo.root / path)
    with user_input():
        return Criterion.model_validate(criterion.model_dump() | {"files": files})


def _withheld(repo: Repo, command: str, visible: set[str]) -> list[str]:
    """In a plain folder every file goes into the clones, so a hidden check's own tests must be kept out."""
    names = [n for n in paths_named(command) if not any(f"{other}/".startswith(f"{n}/") for other in visible)]
    scripts, unseen = scripts_run(command), _uncommitted(repo, names, hidden=True)

    def is_own(path: str) -> bool:
        return is_test(path) or (
            path in scripts and is_check_script(path, read_text(repo.root / path), command)
        )

    for name in names:
        if (
            not name.startswith(("/", ".."))
            and os.path.isfile(repo.root / name)
            and name not in unseen
            and is_own(name)
        ):
            raise UsageError(
                f"agents can already see {name}; keep a hidden check under a new name, or elsewhere"
            )
    return list(filter(is_own, unseen))


def keep_out_of_snapshots(repo: Repo, contract: Contract) -> None:
    if repo.private:
        with (repo.git_dir / "info" / "exclude").open("a", encoding="utf-8") as excluded:
            excluded.writelines(f"/{path}\n" for c in contract.criteria if c.hidden for path in c.files)


def _uncommitted(repo: Repo, names: Iterable[str], *, hidden: bool) -> list[str]:
    """The files among or under these relative names that git does not track."""
    names = [
        n
        for n in names
        if n not in ("", ".") and not n.startswith(("/", "..")) and os.path.exists(repo.root / n)
    ]
    if not names:
        return []
    ignored = () if hidden else ("--exclude-standard",)
    listed = repo.git.fields("--literal-pathspecs", "ls-files", "-z", "--others", *ignored, "--", *names)
    return [p for p in listed if "__pycache__" not in p and "/bin/" not in p and (repo.root / p).is_file()]


def sealed_paths(repo: Repo, commands: Iterable[str]) -> set[Path]:
    """Where the user keeps the files that hidden checks name. No agent or visible check may see them."""
    sealed, needed = set(), [repo.root, Path.home(), *map(Path, os.get_exec_path())]
    for command in commands:
        names = paths_named(command)
        sealed |= {repo.root / path for path in _uncommitted(repo, names, hidden=True)}
        for path in (Path(name) for name in names if name.startswith("/") and not name.startswith(_SYSTEM)):
            if path.parent.name != "bin" and not any(other.is_relative_to(path) for other in needed):
                sealed.add(path)
    caches = {path.parent / "__pycache__" for path in sealed} | {repo.root / ".pytest_cache"}
    return sealed and sealed | caches

"""A contract: what an executor needs to do one task, and what the result is checked against."""

from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from signoff._core.globs import compiled
from signoff._core.labels import Labels
from signoff._core.model import Frozen
from signoff._core.text import digest, one_line

Lane = Literal["auto", "review", "human"]
LANES: tuple[Lane, ...] = ("auto", "review", "human")


def _inside_the_tree(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0] == "/" or ".." in parts or ".git" in map(str.lower, parts) or "\0" in path:
        raise ValueError("must be a relative path inside the project")
    if any(len(part.encode()) > 255 for part in parts):
        raise ValueError("has a name of more than 255 bytes")
    return "/".join(parts)


def _valid_glob(pattern: str) -> str:
    pattern = pattern.strip().removeprefix("./")
    if not pattern:
        raise ValueError("must not be empty")
    compiled((pattern,))
    return pattern


def _no_nul(command: str) -> str:
    if "\0" in command:
        raise ValueError("must not hold a NUL character")
    return command


def _one_line(title: str) -> str:
    if not one_line(title):
        raise ValueError("must not be empty")
    return one_line(title)


TreePath = Annotated[str, AfterValidator(_inside_the_tree)]
Glob = Annotated[str, StringConstraints(max_length=500), AfterValidator(_valid_glob)]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
Command = Annotated[Sentence, AfterValidator(_no_nul)]
Title = Annotated[str, StringConstraints(max_length=200), AfterValidator(_one_line)]
TaskId = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,63}$")]

MAX_CONTRACT = 12_000
"""The most characters in a contract, as `size_of` counts them."""
MAX_CRITERIA = 50
MAX_APPS = 8


class Criterion(Frozen):
    """One thing that must be true. `command` checks it; without a command, the auditor judges it."""

    id: str = ""
    text: Sentence
    command: Command | None = None
    hidden: bool = False
    files: dict[TreePath, str] = Field(default_factory=dict)
    """Test files that belong to the command. No attempt can change them."""
    examined: bool = False
    """True if the examiner wrote the command."""


class Contract(Frozen):
    """What a task is to achieve, and within which bounds."""

    title: Title
    problem: str = ""
    steps: tuple[Sentence, ...] = ()
    interface: str = ""
    criteria: tuple[Criterion, ...] = Field(default=(), max_length=MAX_CRITERIA)
    process: tuple[Sentence, ...] = ()
    non_goals: tuple[Sentence, ...] = ()
    scope: tuple[Glob, ...] = ()
    may_change: tuple[Glob, ...] = ()
    docs: tuple[TreePath, ...] = ()
    keep_green: bool = False
    labels: Labels = ()
    """The labels that a worker must have to run the task's agent calls."""
    desktop: tuple[Command, ...] = Field(default=(), max_length=MAX_APPS)
    """Commands that start the applications on the executor's desktop."""
    desktop_only: bool = False
    """If True, only the `desktop` applications may change files."""

    @model_validator(mode="after")
    def _desktop_only_needs_an_app(self) -> Self:
        if self.desktop_only and not self.desktop:
            raise ValueError("a task that is desktop-only must name an application for its desktop")
        return self


def with_numbered_criteria(contract: Contract) -> Contract:
    """The contract as stored: criteria numbered, with the title as the only one if there is none."""
    criteria = contract.criteria or (Criterion(text=contract.title),)
    return contract._with(criteria=tuple(c._with(id=f"c{n}") for n, c in enumerate(criteria, 1)))


def size_of(contract: Contract) -> int:
    """How many characters of the contract go into a prompt."""
    prose = (contract.problem, contract.interface, *contract.steps, *contract.process, *contract.non_goals)
    shown = [c.text + (c.command or "") for c in contract.criteria if not c.hidden]
    return sum(map(len, (*prose, *shown, *contract.scope, *contract.may_change, *contract.desktop)))


def hash_of(contract: Contract) -> str:
    return digest(contract.model_dump_json(exclude_defaults=True))


def criteria_with_commands(contract: Contract, *, hidden: bool | None = None) -> list[tuple[Criterion, str]]:
    """Each criterion that has a command, paired with it. `hidden` selects only hidden or visible ones."""
    return [(c, c.command) for c in contract.criteria if c.command and hidden in (None, c.hidden)]


def locked_files(contract: Contract) -> dict[str, str]:
    """The visible test files that every candidate must contain unchanged, as path and text."""
    return {path: text for c in contract.criteria if not c.hidden for path, text in c.files.items()}


def weakenings(old: Contract, new: Contract) -> list[str]:
    """Describe each way in which `new` clearly asks for less than `old`."""
    kept = {(c.text, command) for c in new.criteria for command in (c.command, None)}
    asked = [
        (c.id, c.text, None if c.examined else c.command)
        for c in old.criteria
        if not (c.examined and c.hidden)
    ]
    lost = [f"drops or changes {id}" for id, text, command in asked if (text, command) not in kept]
    lost += ["adds a non-goal"] if set(new.non_goals) - set(old.non_goals) else []
    lists = {"process": old.process, "steps": old.steps, "non_goals": old.non_goals, "docs": old.docs}
    lost += [
        f"drops some of its {name}" for name, items in lists.items() if set(items) - set(getattr(new, name))
    ]
    lost += [
        f"rewrites its {name}"
        for name in ("problem", "interface")
        if getattr(old, name) not in getattr(new, name)
    ]
    lost += wider_permissions(old, new)
    if set(old.desktop) - set(new.desktop):
        lost.append("drops or changes an application")
    if loosens_desktop(old, new):
        lost.append("lets more than its applications change files")
    return lost


def wider_permissions(old: Contract, new: Contract) -> list[str]:
    """Describe each way in which `new` permits more than `old`."""
    wider = {
        "frees more tests to change": _is_wider(old.may_change, new.may_change),
        "widens the scope": old.scope and (not new.scope or _is_wider(old.scope, new.scope)),
        "no longer needs a check that fails first": new.keep_green and not old.keep_green,
    }
    return [words for words, applies in wider.items() if applies]


def _is_wider(old: tuple[str, ...], new: tuple[str, ...]) -> bool:
    """Whether `new` may match more paths than `old`.

    If `old` has a `!` pattern, removing or reordering patterns can match more too.
    """
    has_exceptions = any(pattern.startswith("!") for pattern in old)
    return bool(set(new) - set(old) or (has_exceptions and new and new != old))


def loosens_desktop(old: Contract, new: Contract) -> bool:
    """Whether `old` is desktop-only, and `new` lets something other than its applications change files."""
    return old.desktop_only and not (new.desktop_only and set(new.desktop) <= set(old.desktop))

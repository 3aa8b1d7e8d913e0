"""A project's parts, whether listed in the settings or found. Each has its own folder and commands."""

import re
from collections.abc import Callable, Collection, Sequence

from signoff._core.commands import in_folder
from signoff._core.config import Checks, Part
from signoff._core.files import is_under
from signoff._core.stacks import Stack


def _is_usual(command: str, usual: str | None) -> bool:
    """Whether `init` could have written the command for a stack with this usual one."""
    return usual is not None and usual.replace("python3 ", "python ") == command.replace(
        "python3 ", "python "
    )


def finds_parts(checks: Checks, stacks: Sequence[Stack]) -> bool:
    """Whether parts are found by themselves.

    They are not if `checks.suite` is a command of the user's own, since that may test the whole project.
    """
    return checks.suite is None or (
        bool(checks.suite) and any(_is_usual(checks.suite, stack.suite) for stack in stacks if not stack.path)
    )


def parts_of(checks: Checks, stacks: Sequence[Stack], has_folder: Callable[[str], bool]) -> list[Part]:
    """The parts of one commit, with `suite` filled in. `setup` stays None where the settings give none."""
    is_listed = any(not part.folder for part in checks.parts)
    root = Part(setup=checks.setup, suite=checks.suite, quick=checks.quick)
    listed = [*([root] if root != Part() or not is_listed else []), *checks.parts]
    listed = [part for part in listed if not part.folder or has_folder(part.folder)]
    folders_with_suite = {part.folder for part in listed if part.suite is not None}
    parts = []
    for part in listed:
        usual = [stack.suite for stack in stacks if stack.path == part.folder and stack.suite]
        if part.folder in folders_with_suite or not usual:
            parts.append(part)
        else:
            parts += [part._with(suite=usual[0]), *(Part(path=part.path, suite=suite) for suite in usual[1:])]
    if finds_parts(checks, stacks):
        settled = {part.folder for part in listed}
        found = [stack for stack in stacks if stack.suite and stack.path not in settled]
        if checks.suite:  # That stands for one stack at the root, which may have gained a second.
            found += [s for s in stacks if s.suite and not s.path and not _is_usual(checks.suite, s.suite)]
        parts += [Part(path=stack.path or ".", suite=stack.suite) for stack in found]
    return [part for part in parts if part != Part()]


def with_parts(checks: Checks, parts: Sequence[Part]) -> Checks:
    """The settings with exactly these parts. `suite` becomes one command that runs the suites of all."""
    checks = checks._with(parts=tuple(parts))
    suites = suites_of(checks)
    whole = " && ".join(f"({suite})" for suite in suites) if len(suites) > 1 else "".join(suites)
    return checks._with(suite=whole or None)


def suite_of(part: Part) -> str:
    """The part's suite as a command for the project's root, or "" if it has none."""
    return in_folder(part.folder, part.suite) if part.suite else ""


def suites_of(checks: Checks) -> list[str]:
    return [suite_of(part) for part in checks.parts if part.suite]


def quick_suites_of(checks: Checks) -> list[str]:
    return [in_folder(part.folder, part.quick) for part in checks.parts if part.quick]


def fastest_suites_of(parts: Sequence[Part], paths: Collection[str]) -> list[str]:
    """The quick suite, or else the full one, of each part that holds one of these paths."""
    return [
        in_folder(part.folder, command)
        for part in parts
        if (command := part.quick or part.suite) and any(is_under(path, part.folder) for path in paths)
    ]


def name_of_suite(part: Part, kind: str = "suite") -> str:
    return f"the {kind} of {part.folder}/" if part.folder else f"the {kind}"


def python_parts_inside(checks: Checks, command: str) -> list[str]:
    """If the command is a part's suite, returns the folders of the Python parts inside that part."""
    return [
        inner.folder
        for part in checks.parts
        if suite_of(part) == command
        for inner in checks.parts
        if inner.folder != part.folder and is_under(inner.folder, part.folder)
        if _is_python(inner)
    ]


def new_python_parts(before: Checks, after: Checks) -> set[str]:
    """The folders below the root that have gained a Python suite."""
    old, new = ({part.folder for part in checks.parts if _is_python(part)} for checks in (before, after))
    return new - old - {""}


def _is_python(part: Part) -> bool:
    return bool(re.search(r"pytest|unittest|manage\.py", part.suite or ""))

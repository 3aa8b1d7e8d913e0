"""Validates red's reproducers: whether one can ship, and whether its failure is the product's fault."""

import posixpath
import re
from collections.abc import Collection
from itertools import count

from pydantic import ValidationError

from signoff._backends import is_instruction
from signoff._core.commands import paths_named, scripts_run
from signoff._core.contract import Criterion
from signoff._core.files import is_code, is_manifest, is_runner, is_test, name_of
from signoff._core.model import explain
from signoff._core.results import Result
from signoff._harden.records import Reproducer

_MAX_CHARACTERS = 100_000
_NEVER_LOADED = re.compile(
    r"No module named|Cannot find (module|package)|can't open file|cannot load such file"
    r"|^(SyntaxError|IndentationError): (?!.*JSON)",
    re.M,
)
_OFFLINE = re.compile(r"(?i)network is unreachable|failure in name resolution|EAI_AGAIN|ENETUNREACH")
_NAME_ERROR = r"((?:NameError|ImportError|ModuleNotFoundError): .*|AttributeError: module .*)"
_OWN_MISTAKES = (
    r'^  File "{file}", line .*\n(?:    .*\n){{0,20}}{slip}',
    r"^{file}:\d+: in .*\n(?:    .*\n){{0,20}}E +{slip}",
    r"^E +{slip}\n(?:E.*\n){{0,20}}\n{file}:\d+: ",
    r"^E +(fixture '\w+' not found)",
    r"^ *(ReferenceError\b.*)\n +at (?:.* \()?{file}:\d",
    r"^ +name: '(ReferenceError)'\n +stack: \|-\n +(?:.* \()?{file}:\d",
)
"""Output of Python, pytest and Node for an undefined name whose innermost frame is in the reproducer."""


class Unconfirmed(Exception):
    """A flaw could not be confirmed. The message says why."""


def validate_and_rename(reproducer: Reproducer, taken: Collection[str]) -> Reproducer:
    """The reproducer, renamed if its name is taken.

    Raises Unconfirmed unless it can ship: it must be a test and nothing more.
    """
    if not all(text.strip() for text in (reproducer.path, reproducer.content, reproducer.command)):
        raise Unconfirmed("its reproducer must be an object with a path, a content and a command")
    try:
        criterion = Criterion(
            text="-", command=reproducer.command, files={reproducer.path: reproducer.content}
        )
    except ValidationError as error:
        raise Unconfirmed(f"its reproducer cannot be used: {explain(error)}") from error
    (path,), command, content = criterion.files, criterion.command or "", reproducer.content
    if len(content) > _MAX_CHARACTERS:
        raise Unconfirmed(f"its reproducer has more than {_MAX_CHARACTERS:,} characters")
    is_config = is_runner(path) or is_manifest(path) or is_instruction(path)
    is_run = path in scripts_run(command) or (is_code(path) and path in paths_named(command))
    if is_config or not (is_test(path) or is_run or "repro" in path):
        raise Unconfirmed("its reproducer must be a test file, or the script that its command runs")
    if any(other.startswith(f"{path}/") or path.startswith(f"{other}/") for other in taken):
        raise Unconfirmed("its reproducer's path clashes with a file or folder")
    usable = Reproducer(path=path, content=content, command=command)
    # pytest refuses two modules of one name, even in different folders.
    names = {name_of(other) for other in taken} if path.endswith(".py") else set()
    return _renamed(usable, set(map(name_of, taken))) if path in taken or name_of(path) in names else usable


def _renamed(reproducer: Reproducer, names: Collection[str]) -> Reproducer:
    folder, (stem, suffix) = posixpath.dirname(reproducer.path), posixpath.splitext(name_of(reproducer.path))
    stems = (re.sub(r"([._](test|spec)|Test)?$", rf"_{n}\1", stem, count=1) for n in count(2))
    free = next(other for other in stems if other + suffix not in names)
    word = re.compile(rf"(?<![\w-])(?<!::){re.escape(stem)}(?![\w/-])")
    as_a_file = re.compile(rf"{word.pattern}(?={re.escape(suffix)})")
    in_command = as_a_file if as_a_file.search(reproducer.command) else word
    return Reproducer(
        path=posixpath.join(folder, free + suffix),
        content=word.sub(lambda _: free, reproducer.content) if suffix == ".java" else reproducer.content,
        command=in_command.sub(lambda _: free, reproducer.command),
    )


def require_failure(reproducer: Reproducer, result: Result) -> None:
    """Raises Unconfirmed unless the reproducer ran and failed, and not through a mistake of its own."""
    if result.passed:
        raise Unconfirmed("its reproducer passes")
    if result.tests is None:
        if _NEVER_LOADED.search(result.output):
            raise Unconfirmed("its reproducer does not load")
    elif not any(test.outcome == "failed" and reproducer.path.endswith(test.file) for test in result.tests):
        raise Unconfirmed(f"no test of its reproducer runs and fails: {result.summary}")
    file = rf'(?:[^\s"]{{0,300}}/)?{re.escape(name_of(reproducer.path))}'
    for pattern in _OWN_MISTAKES:
        if mistake := re.search(pattern.format(file=file, slip=_NAME_ERROR), result.output, re.M):
            raise Unconfirmed(f"its reproducer fails by a mistake of its own: {mistake[1]}")
    if _OFFLINE.search(result.output):
        raise Unconfirmed("its reproducer needs the network")

"""Which of a suite's tests another command runs, if the two start the same runner in the same way."""

import posixpath
import re
from pathlib import PurePosixPath
from typing import NamedTuple

from signoff._core.commands import folders_entered, is_single_command, without_cd, words_of
from signoff._core.files import is_test_module, is_under
from signoff._core.results import Result, Selection
from signoff._host.listing import Listing

_RUNNERS = {"pytest": ".py", "unittest": ".py", "go test": ".go", "node --test": "js"}
"""The words that start a runner, and how the names of its test files end."""
_CHANGES_NO_RESULT = re.compile(
    r"-[qvx]+|-r[a-zA-Z]|-count=1|--(verbose|quiet|exitfirst|no-header|(tb|color|durations)=\w+)"
)
_DISCOVERY = ("discover", "-s", "-t", "-p")


class _Call(NamedTuple):
    runner: str
    folder: str
    options: list[str]
    targets: list[str]


def _parse(command: str) -> _Call | None:
    if not is_single_command(command):
        return None
    words = [re.sub(r"^python3$", "python", word) for word in words_of(without_cd(command))]
    for position, word in enumerate(words):
        if (runner := word) in _RUNNERS or (
            runner := " ".join(words[position - 1 : position + 1])
        ) in _RUNNERS:
            break
    else:
        return None
    options, targets, previous = [w for w in words[:position] if w not in ("python", "-m")], list[str](), ""
    for word in (word for word in words[position + 1 :] if not _CHANGES_NO_RESULT.fullmatch(word)):
        is_option = word.startswith("-") or (previous.startswith("-") and "=" not in previous)
        is_discovery = runner == "unittest" and (word in _DISCOVERY or previous in _DISCOVERY)
        (options if is_option and not is_discovery else targets).append(word)
        previous = word
    return _Call(runner, next(iter(folders_entered(command)), ""), options, targets)


def part_run_by(command: str, suite: str, result: Result, files: Listing) -> Result | None:
    """The part of the suite's result that the command would give. None if that is not certain."""
    own, whole = _parse(command), _parse(suite)
    if not (own and whole and own[:3] == whole[:3] and result.can_select and result.is_explained_by_tests):
        return None
    if own.targets == whole.targets:
        return result
    names_single_tests = "::" in suite or (
        whole.runner == "unittest" and whole.targets[:1] not in ([], ["discover"])
    )
    parts = [result.tests_in(_selection_for(own, target, result, files)) for target in own.targets]
    if names_single_tests or not (parts and all(parts)):
        return None
    if _may_be_inherited(result, {test.file for part in parts for test in part}):
        return None
    found = result.with_tests(dict.fromkeys(test for part in parts for test in part))
    # unittest does not say which module loaded a test. A target may load another file's, or doctests.
    return None if own.runner == "unittest" and found.failing != result.failing else found


def _may_be_inherited(result: Result, files: set[str]) -> bool:
    """pytest reports an inherited or imported test under the file that defines it, and names its module."""
    modules = {PurePosixPath(file).stem for file in files}
    owners = ((test.file, test.name.partition("[")[0].rpartition("::")[0]) for test in result.tests or ())
    return any(
        ("." in owner and file in files) or not modules.isdisjoint(owner.split(".")) for file, owner in owners
    )


def _selection_for(call: _Call, target: str, result: Result, files: Listing) -> Selection:
    """Empty if the target may name a test that the suite did not run."""
    name, _, inner = target.partition("::")
    path = _from_root(call.folder, name.removesuffix("/...") if call.runner == "go test" else name)
    if path in result.files and path:
        return frozenset({(path, inner.replace("::", "."))})
    if call.runner == "unittest":
        words = target.split(".")
        ways = (
            (_from_root(call.folder, "/".join(words[:n]) + ".py"), ".".join(words[n:]))
            for n in range(1, len(words) + 1)
        )
        return frozenset(way for way in ways if way[0] in result.files)

    def is_inside(file: str) -> bool:
        is_flat = call.runner == "go test" and not name.endswith("/...")
        return posixpath.dirname(file) == path if is_flat else is_under(file, path)

    expected = {file for file in files.where(is_test_module) if file.endswith(_RUNNERS[call.runner])}
    if "" in result.files or call.runner == "node --test" or any(map(is_inside, expected - result.files)):
        return frozenset()
    return frozenset((file, "") for file in result.files if is_inside(file))


def _from_root(folder: str, path: str) -> str:
    return re.sub(r"^\.$", "", posixpath.normpath(posixpath.join(folder, path)))

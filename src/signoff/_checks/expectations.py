"""What a candidate changes in existing files, as old and new text side by side."""

import difflib
import re
from collections.abc import Iterable, Iterator

from signoff._checks.change import Change
from signoff._core.permissions import Expectation
from signoff._core.text import clip, plural

_MAX_EXPECTATIONS, _MAX_TEXT_CHARS = 200, 1200
_DEFINES_A_TEST = re.compile(
    r"""^\s*(?:async )?(?:def (test\w*)|func (Test\w*)|(?:pub )?fn (\w+)\(\)"""
    r"""|(?:it|test)(?:\.\w+)*\(\s*["'`](.*?)["'`])""",
    re.M,
)
_ONLY_IMPORTS = re.compile(r"(?:\s*(?:import|from|use)\b.*|\s*)")


def expectations_in(change: Change, paths: Iterable[str], *, additions: bool = True) -> list[Expectation]:
    """Returns the changes to these files, except for whole new tests.

    Without `additions`, returns only the changes that remove or replace a line.
    """
    edits = {edit.path: edit for edit in change.edits}
    found: list[Expectation] = []
    for path in sorted(edits.keys() & set(paths)):
        moved = edits.get(change.renames.get(path, ""), edits[path])
        old, new = (
            change.store.text_for_prompt(entry) if entry else "" for entry in (edits[path].old, moved.new)
        )
        if "\0" in old + new:
            found.append(Expectation(where=path, old=old and "(binary data)", new=new and "(other data)"))
        else:
            found += (hunk for hunk in _hunks(path, old, new) if hunk.old or additions)
    if len(found) > _MAX_EXPECTATIONS:
        found[_MAX_EXPECTATIONS:] = [
            Expectation(where=f"and {plural(len(found) - _MAX_EXPECTATIONS, 'more change')}", old="", new="")
        ]
    return found


def _hunks(path: str, old: str, new: str) -> Iterator[Expectation]:
    before, after = old.splitlines(), new.splitlines()
    tests, current = [], ""
    for row in before:
        if defined := _DEFINES_A_TEST.match(row):
            current = "".join(defined.groups(""))
        tests.append(current)
    for tag, i, j, k, m in difflib.SequenceMatcher(None, before, after).get_opcodes():
        removed, added = "\n".join(before[i:j]).strip("\n"), "\n".join(after[k:m]).strip("\n")
        only_adds_tests = _DEFINES_A_TEST.search(added) or all(map(_ONLY_IMPORTS.fullmatch, after[k:m]))
        if tag == "equal" or (before and not removed.strip() and only_adds_tests):
            continue
        test = tests[min(i, len(tests) - 1)] if tests and after else ""
        where = f"{path}:{i + 1}" + (f", in {test}" if test else "")
        yield Expectation(where=where, old=clip(removed, _MAX_TEXT_CHARS), new=clip(added, _MAX_TEXT_CHARS))

"""The project's linters and type checkers may find nothing that they did not find at the base."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from signoff._checks.context import CheckContext, caveat, with_needed_permissions
from signoff._checks.expectations import expectations_in
from signoff._core.commands import folders_entered, words_of
from signoff._core.files import name_of
from signoff._core.linters import PYPROJECT_TABLES, is_linter_settings
from signoff._core.manifests import json_object, table_in
from signoff._core.permissions import Permissions, patterns_for
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import clip, one_line, plural, summarize_list
from signoff._host.store import Entry

_PLACE = re.compile(r"([\w@./+-]*\w\.\w+)(?:[:(](\d+))?")
_PLACE_UNDER_HEADING = re.compile(r"\s+(\d+):\d+\s")
_QUOTED_SOURCE = re.compile(r"\s*(\d*\s*[|│]|>|= note|help:)|.*: note: ")
_CANNOT_PARSE = re.compile(r"(?i)parsing error|syntax.?error|invalid.syntax")
_UNUSED_EXCEPTION = re.compile(r"(?i)unused \W?(type: ignore|noqa|eslint-disable)")
_GAVE_UP = "errors prevented further checking"
"""mypy's words when it has checked nothing."""


class Problem(NamedTuple):
    path: str
    line: int
    text: str


def check(context: CheckContext) -> Iterator[Finding]:
    for command in context.settings.lint:
        yield _judge(context, command)


def _judge(context: CheckContext, command: str) -> Finding:
    """It must hold with the candidate's settings for the linter, and with the base's."""
    runner, name = context.runner, f"`{one_line(command, 100)}`"
    restored = _with_base_settings(context, command)
    for commit in dict.fromkeys((context.candidate, restored)):
        after = runner.run_linter(commit, command)
        if after.passed:
            continue
        before = runner.run_linter(context.base, command)
        new = new_problems(context, command, commit)
        has_run = before.passed or problems_in(context, context.base, command, before)
        if before.error or not has_run or _GAVE_UP in before.output:
            return caveat("lint", f"{name} guards nothing; at the base: {before.summary}")
        if new or not problems_in(context, commit, command, after):
            what = f"finds {plural(len(new), 'new problem')}" if new else f"now fails: {after.summary}"
            output = "\n".join(f"{p.path}:{p.line}: {p.text}" for p in new) or after.output
            found = Finding(check="lint", outcome="fail", summary=f"{name} {what}", command=command)
            found = found._with(output=clip(output, 8000))
            return found if commit == context.candidate else _needing_new_settings(context, found, restored)
    found_now = problems_in(
        context, context.candidate, command, runner.run_linter(context.candidate, command)
    )
    if locked := sorted({problem.path for problem in found_now}.intersection(context.change.locked)):
        return caveat(
            "lint", f"{name} finds problems in {summarize_list(locked)}, which the executor could not edit"
        )
    return Finding(check="lint", outcome="pass", summary=f"{name} is no worse than the base", command=command)


def _needing_new_settings(context: CheckContext, found: Finding, restored: str) -> Finding:
    paths = [edit.path for edit in context.runner.store.edits(restored, context.candidate)]
    found = found._with(summary=f"with its settings as they were at the base, {found.summary}")
    needs = Permissions(may_change=patterns_for(paths))
    return with_needed_permissions(context, found, needs, expectations_in(context.change, paths))


def new_problems(context: CheckContext, command: str, commit: str) -> list[Problem]:
    """Lines move, so problems are compared by file and text. The executor cannot change a locked test."""

    def identity(problem: Problem) -> tuple[str, str]:
        return context.change.renames.get(problem.path, problem.path), re.sub(r"[\d\s]+", " ", problem.text)

    before, after = (
        problems_in(context, one, command, context.runner.run_linter(one, command))
        for one in (context.base, commit)
    )
    surplus = Counter(map(identity, after)) - Counter(map(identity, before))
    unparsed = {identity(problem)[0] for problem in before if _CANNOT_PARSE.search(problem.text)}
    if any(_UNUSED_EXCEPTION.search(problem.text) for problem in before):  # The project uses another version.
        after = [problem for problem in after if not _UNUSED_EXCEPTION.search(problem.text)]
    after, new = [problem for problem in after if problem.path not in unparsed], []
    # Of equal problems, those at a line that had none are the new ones.
    for problem in sorted(after, key=set(before).__contains__):
        if surplus[identity(problem)] and problem.path not in context.change.locked:
            surplus[identity(problem)] -= 1
            new.append(problem)
    return sorted(new)


def problems_in(context: CheckContext, commit: str, command: str, result: Result) -> list[Problem]:
    """Reads `path:line: text`, a place after `-->` (ruff, cargo) and lines under a file's name (ESLint)."""
    entries, folders = context.runner.store.entries(commit), [*folders_entered(command), ""]
    problems, heading, previous = [], "", ""
    for row in result.output.splitlines() if not result.passed else ():
        if heading and (under := _PLACE_UNDER_HEADING.match(row)):
            problems.append(Problem(heading, int(under[1]), one_line(row[under.end() :])))
        elif not _QUOTED_SOURCE.match(row):
            places = (
                (path, found)
                for found in _PLACE.finditer(row[:1000])
                for folder in folders
                if (path := posixpath.normpath(posixpath.join(folder, found[1]))) in entries
            )
            for path, found in list(places)[:1]:
                rest = row[: found.start()] + re.sub(r"^[\d:,)\s-]+", "", row[found.end() :])
                text = previous if "-->" in row else rest
                heading = "" if text.strip() else path
                problems.append(Problem(path, int(found[2] or 1), one_line(text)))
        previous = row
    with_details = {problem.path for problem in problems if problem.text}
    return [problem for problem in problems if problem.text or problem.path not in with_details]


def _with_base_settings(context: CheckContext, command: str) -> str:
    store, changes = context.runner.store, dict[str, Entry | None]()
    for edit in context.change.edits:
        if context.change.is_in_may_change(edit.path):
            continue
        if is_linter_settings(edit.path):
            changes[edit.path] = edit.old
        elif edit.old and edit.new and name_of(edit.path) in ("pyproject.toml", "package.json"):
            old, new = store.text(edit.old), store.text(edit.new)
            is_toml = edit.path.endswith(".toml")
            text = _with_old_tables(old, new) if is_toml else _with_old_scripts(old, new, words_of(command))
            changes[edit.path] = edit.new if text == new else store.write(text, edit.new.mode)
    return store.with_changes(context.candidate, changes)


def _with_old_tables(old: str, new: str) -> str:
    try:
        before, document = table_in(tomlkit.parse(old).unwrap(), "tool"), tomlkit.parse(new).unwrap()
    except TOMLKitError:
        return new
    tools = {
        name: table for name, table in table_in(document, "tool").items() if name not in PYPROJECT_TABLES
    }
    tools |= {name: table for name, table in before.items() if name in PYPROJECT_TABLES}
    return new if tools == table_in(document, "tool") else tomlkit.dumps(document | {"tool": tools})


def _with_old_scripts(old: str, new: str, words: list[str]) -> str:
    package = json_object(new)
    scripts = table_in(package, "scripts")
    used = {name: text for name, text in table_in(json_object(old), "scripts").items() if name in words}
    return new if used.items() <= scripts.items() else json.dumps(package | {"scripts": scripts | used})

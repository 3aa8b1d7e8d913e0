"""Splits a candidate's change into product code and tests, and builds commits that mix old and new."""

import posixpath
import re
from collections.abc import Collection, Sequence
from functools import cached_property

from signoff._core import files
from signoff._core.commands import folders_entered, in_folder, is_check_script, scripts_run
from signoff._core.contract import Contract, locked_files
from signoff._core.globs import matches
from signoff._core.manifests import json_object, table_in
from signoff._core.mixed_files import is_mixed, with_test_part
from signoff._core.results import Result, Test
from signoff._host.store import Edit, Entry, Store

_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn"}
_IMPORT = re.compile(
    r"""\s*((from|import|use) [\w\s.,:{}*'"/@-]+\(?"""
    r"""|(const|let|var) [\w\s,{}:]+= require\(['"][\w./@-]+['"]\))?"""
    r";?\s*$"
)


class Change:
    def __init__(
        self,
        store: Store,
        base: str,
        candidate: str,
        contract: Contract,
        commands: Sequence[str],
        folders: Collection[str],
    ) -> None:
        """The scripts that `commands` run count as tests. `folders` are those of the project's parts."""
        self.store, self.base, self.candidate = store, base, candidate
        self._contract, self._commands = contract, commands
        self._folders = {"", *folders}
        self.locked = frozenset(locked_files(contract))
        self._old_commits: dict[frozenset[str], str] = {}
        self._changeable_files: dict[str, bool] = {}

    @cached_property
    def edits(self) -> list[Edit]:
        return self.store.edits(self.base, self.candidate)

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(edit.path for edit in self.edits)

    @cached_property
    def added(self) -> frozenset[str]:
        return frozenset(edit.path for edit in self.edits if edit.old is None)

    @cached_property
    def renames(self) -> dict[str, str]:
        moved = self.added and any(edit.new is None for edit in self.edits)
        return self.store.renames(self.base, self.candidate) if moved else {}

    @cached_property
    def base_is_empty(self) -> bool:
        """Whether the base has no code yet, and so no test runner to judge the candidate with."""
        return not self.store.entries(self.base).has(files.is_project_content)

    def is_test_or_support(self, path: str) -> bool:
        """Whether the file judges the product: a test, a test runner's file or a check's script."""
        if path in self.locked or path in self._scripts:
            return True
        inside = (path.removeprefix(f"{folder}/") for folder in self._folders if files.is_under(path, folder))
        return any(files.is_test(name) or files.is_runner(name) for name in inside)

    def is_in_may_change(self, path: str) -> bool:
        """Whether the candidate may change this file even if it is a test or a runner's file."""
        return (
            self.base_is_empty
            or matches(self._contract.may_change, path)
            or path in self._tests_following_moves
        )

    def may_change_test(self, test: Test) -> bool:
        if test.file not in self._changeable_files:
            self._changeable_files[test.file] = bool(test.file) and self.is_in_may_change(test.file)
        return self._changeable_files[test.file] or any(map(test.is_named_by, self._contract.may_change))

    def fails_only_changeable_tests(self, result: Result) -> bool:
        failed = [test for test in result.tests or () if test.id in result.failing]
        return bool(failed) and not result.error and all(map(self.may_change_test, failed))

    def product_part(self, edit: Edit) -> tuple[str, str]:
        """Returns a file's text before and after the change, with the candidate's inline tests in both."""
        old, new = self.store.text(edit.old), self.store.text(edit.new)
        return (with_test_part(edit.path, old, new) if edit.old and edit.new else old), new

    @cached_property
    def non_test_edits(self) -> list[Edit]:
        changed = {edit.path for edit in self.store.edits(self.without_product_change, self.candidate)}
        return [edit for edit in self.edits if edit.path in changed]

    @property
    def only_tests(self) -> bool:
        """Whether the candidate changes only tests and prose, such as a line in a changelog."""
        return all(files.is_prose(edit.path) for edit in self.non_test_edits)

    def with_base_tests(self, keep: Collection[str] = ()) -> str:
        """Returns a commit of the candidate's product code with the base's tests and runner files.

        Locked files, those in `may_change`, and new test files in `keep`, stay as the candidate has them. So
        does a new part that `keep` has a path in, since the base has no runner for that.
        """
        kept = self.locked | {path for path in self.added.intersection(keep) if not files.is_runner(path)}
        used = [folder for folder in self._new_parts if any(files.is_under(path, folder) for path in keep)]
        kept |= {path for path in self.added if any(files.is_under(path, folder) for folder in used)}
        if kept not in self._old_commits:
            changes: dict[str, Entry | None] = {}
            for edit in self.edits:
                if edit.path in kept or self.is_in_may_change(edit.path):
                    continue
                if self.is_test_or_support(edit.path):
                    if edit.old or files.is_code(edit.path) or files.is_runner(edit.path):
                        changes[edit.path] = edit.old
                elif edit.new and is_mixed(edit.path):
                    changes[edit.path] = self._blend(edit.path, edit.new, edit.old or self._origin(edit.path))
            self._old_commits[kept] = self.store.with_changes(self.candidate, changes)
        return self._old_commits[kept]

    @cached_property
    def without_product_change(self) -> str:
        """A commit of the base's product code with the candidate's tests and runner files."""
        changes: dict[str, Entry | None] = {}
        for edit in self.edits:
            if self.is_test_or_support(edit.path):
                changes[edit.path] = edit.new
            elif edit.old and edit.new and is_mixed(edit.path):
                blended = self._blend(edit.path, edit.old, edit.new)
                same = self.store.text(blended).split() == self.store.text(edit.new).split()
                changes[edit.path] = edit.new if same else blended
        return self.store.with_changes(self.base, changes)

    @cached_property
    def _new_parts(self) -> list[str]:
        """The folders to which the candidate adds a manifest, and in which the base has no code."""
        homes = {posixpath.dirname(path) for path in self.added if files.is_manifest(path)} - {""}
        code = self.store.entries(self.base).where(files.is_project_content) if homes else []
        return [home for home in homes if not any(files.is_under(path, home) for path in code)]

    def _origin(self, path: str) -> Entry | None:
        """Returns the base's entry for the file that was renamed to `path`, if there is one."""
        return next(
            (self.store.entries(self.base)[old] for old, new in self.renames.items() if new == path), None
        )

    def _blend(self, path: str, product: Entry, tests: Entry | None) -> Entry:
        """For a file that holds both code and tests, combines one version's code with another's tests."""
        text = self.store.text(product)
        blended = with_test_part(path, text, self.store.text(tests))
        return product if blended == text else self.store.write(blended, product.mode)

    @cached_property
    def _scripts(self) -> set[str]:
        by_path = {edit.path: edit for edit in self.edits}
        return {
            path
            for command in (*self._commands, *self._indirect_commands())
            for path in by_path.keys() & scripts_run(command)
            if is_check_script(path, self.store.text(by_path[path].old or by_path[path].new), command)
        }

    def _indirect_commands(self) -> list[str]:
        """Returns the commands that `make` and `npm test` run at the base."""
        entries, commands = self.store.entries(self.base), []
        for command in self._commands:
            words = set(command.split())
            if words.isdisjoint({"make", *_PACKAGE_MANAGERS}):
                continue
            for folder in folders_entered(command) or {""}:
                found = []
                if "make" in words:
                    makefile = self.store.text(entries.get(posixpath.join(folder, "Makefile")))
                    found += re.findall(r"^\t[@-]*(.+)", makefile, re.M)
                if words & _PACKAGE_MANAGERS:
                    package = json_object(
                        self.store.text(entries.get(posixpath.join(folder, "package.json")))
                    )
                    found += [
                        str(text) for name, text in table_in(package, "scripts").items() if name in words
                    ]
                commands += [in_folder(folder, text) for text in found]
        return commands

    @cached_property
    def _tests_following_moves(self) -> set[str]:
        """Tests that only follow a moved module: they import it from its new place, or moved with it."""
        moved = [
            new
            for old, new in self.renames.items()
            if not self.is_test_or_support(old) and files.is_code(old)
        ]
        names = {re.split(r"[/.]", re.sub(r"/(__init__|index|mod)\.", ".", path))[-2] for path in moved}
        edits, followers = {edit.path: edit for edit in self.edits}, set()
        for edit in self.edits if moved else ():
            target = edits[self.renames.get(edit.path, edit.path)]
            if not (edit.old and target.new and self.is_test_or_support(edit.path)):
                continue
            old, new = (self.store.text(entry).splitlines() for entry in (edit.old, target.new))
            same_otherwise = [x for x in old if not _IMPORT.match(x)] == [
                x for x in new if not _IMPORT.match(x)
            ]
            imports = [set(re.findall(r"\w+", line)) for line in set(new) - set(old) if line.strip()]
            if same_otherwise and all(words & names for words in imports):
                followers |= {edit.path, target.path}
        return followers

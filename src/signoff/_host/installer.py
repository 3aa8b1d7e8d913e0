"""Installs a commit's dependencies in a clone, and remembers what each install made.

A proof goes back and forth between the base and the candidate. If their dependencies differ, the install that
is not needed is moved aside, and moved back later.
"""

import contextlib
import os
import re
import uuid
from collections.abc import Callable, Sequence

from signoff._core.commands import in_folder
from signoff._core.files import DEPENDENCY_FOLDERS, name_of
from signoff._core.results import Result
from signoff._core.text import clip
from signoff._host import dependencies
from signoff._host.folders import is_inside_without_links, remove
from signoff._host.installs import Install
from signoff._host.workspace import Workspace

_PYTHON_CACHES = re.compile(r"__pycache__|\.pytest_cache")
INSTALL_FAILED = "signoff could not install the dependencies of"
_MAX_SET_ASIDE = 3
_THIS_RUN = uuid.uuid4().hex
"""An install that failed is kept for this run only, since the cause may have been the network."""


class Installer:
    """The workspace's notes list its installs: what each made, and any tree or run to which it is limited."""

    def __init__(self, workspace: Workspace, commit: str, set_up: Callable[[str], Result]) -> None:
        self._workspace, self._commit, self._set_up = workspace, commit, set_up
        self._tree = workspace.store.tree(commit)

    def install(self, installs: Sequence[Install]) -> dict[str, Result]:
        """Make the clone hold exactly these installs. Returns the failed configured setups, by folder."""
        workspace, wanted = self._workspace, [install.key for install in installs]
        present = workspace.note("installs")
        if (
            present == wanted
            and all(map(self._is_current, wanted))
            and self._made(wanted) == workspace.note("kept")
        ):
            return {}
        workspace.forget()
        keys = [key for key in present if key in wanted and self._is_current(key)]
        workspace.set_note("installs", keys)
        for key in present:
            if key not in wanted and self._is_current(key):
                self._set_aside(key)
        self._remove(set(workspace.note("kept")) - set(self._made(keys)))
        workspace.set_note("kept", self._made(keys))
        failures = {}
        for install in (install for install in installs if install.key not in keys):
            failure = None if self._take_back(install.key) else self._run(install)
            workspace.set_note("kept", sorted({*workspace.note("kept"), *self._made([install.key])}))
            if failure:
                failures[install.folder] = failure
            else:
                keys = [key for key in wanted if key in (*keys, install.key)]
                workspace.set_note("installs", keys)
        workspace.forget_notes("install ", but=[*keys, *workspace.note("set aside")])
        workspace.restore_tracked(self._commit)
        return failures

    def _is_current(self, key: str) -> bool:
        note = self._workspace.note
        return note(f"install tree {key}") in ([], [self._tree]) and note(f"install run {key}") in (
            [],
            [_THIS_RUN],
        )

    def _made(self, keys: Sequence[str]) -> list[str]:
        return sorted({path for key in keys for path in self._workspace.note(f"install made {key}")})

    def _untracked(self, paths: Sequence[str]) -> list[str]:
        tree, entries = self._workspace.tree, self._workspace.store.entries(self._commit)
        return [
            p
            for p in paths
            if p not in entries and not entries.has_folder(p) and is_inside_without_links(tree, tree / p)
        ]

    def _remove(self, paths: set[str]) -> None:
        """Remove these installed paths, and the folders that held nothing else."""
        for path in (self._workspace.tree / path for path in self._untracked(sorted(paths))):
            remove(path)
            with contextlib.suppress(OSError):
                os.removedirs(path.parent)  # The clone's root holds `.git`, so this ends there.

    def _set_aside(self, key: str) -> None:
        workspace, made = self._workspace, self._untracked(self._made([key]))
        if DEPENDENCY_FOLDERS.isdisjoint(map(name_of, made)):
            return  # It installed somewhere else, where the next install may undo it.
        keys = [*(other for other in workspace.note("set aside") if other != key), key][-_MAX_SET_ASIDE:]
        for folder in workspace.folder.glob("set-aside/*"):
            if folder.name == key or folder.name not in keys:
                remove(folder)
        for path in made:
            if os.path.lexists(workspace.tree / path):
                target = workspace.folder / "set-aside" / key / path
                target.parent.mkdir(parents=True, exist_ok=True)
                os.rename(workspace.tree / path, target)
        workspace.set_note("set aside", keys)

    def _take_back(self, key: str) -> bool:
        workspace, source = self._workspace, self._workspace.folder / "set-aside" / key
        if key not in workspace.note("set aside") or not self._is_current(key) or not source.exists():
            return False
        workspace.set_note("set aside", [other for other in workspace.note("set aside") if other != key])
        for path in self._untracked(self._made([key])):
            if os.path.lexists(source / path):
                remove(workspace.tree / path)
                (workspace.tree / path).parent.mkdir(parents=True, exist_ok=True)
                os.rename(source / path, workspace.tree / path)
        remove(source)
        return True

    def _run(self, install: Install) -> Result | None:
        workspace, before = self._workspace, set(self._workspace.untracked())
        failure = self._run_configured(install)
        complaints = self._run_usual(install)
        made = [
            path for path in workspace.untracked() if path not in before and not _PYTHON_CACHES.search(path)
        ]
        stale = {path for path in made if self._is_java_output(path)}
        self._remove(stale)
        made = [path for path in made if path not in stale]
        is_copy = dependencies.installs_a_copy(workspace, install.folder)
        workspace.set_note(f"install made {install.key}", made)
        workspace.set_note(f"install tree {install.key}", [self._tree] if is_copy else [])
        workspace.set_note(f"install run {install.key}", [_THIS_RUN] if complaints else [])
        workspace.set_note(f"install failed {install.key}", complaints)
        return failure

    def _is_java_output(self, path: str) -> bool:
        """Its `setup` compiles and tests. The classes and reports would mislead later checks."""
        file = self._workspace.tree / path
        manifest = {"target": "pom.xml", "build": "build.gradle*"}.get(file.name)
        return bool(manifest and any(file.parent.glob(manifest)))

    def _run_configured(self, install: Install) -> Result | None:
        for command in install.configured:
            if not (result := self._set_up(command)).passed:
                fails = "(the setup of a part) fails" if install.folder else "(checks.setup) fails"
                return Result(
                    exit=result.exit,
                    output=result.output,
                    error=f"`{command}` {fails}: {result.summary}",
                )
        return None

    def _run_usual(self, install: Install) -> list[str]:
        """Returns a description of each usual `setup` that failed."""
        workspace, complaints = self._workspace, []
        home = workspace.tree / install.folder
        # The root's configured `setup` may have installed this part too.
        done = [s for s in install.usual if any((home / name).exists() for name in s.installs_into)]
        for folder in install.copied:
            if not (workspace.tree / folder).exists():
                dependencies.copy_dependency_folder(workspace, folder)
        for stack in (stack for stack in install.usual if stack not in done):
            assert stack.setup
            new = [path for name in stack.installs_into if not (path := home / name).exists()]
            if not (result := self._set_up(in_folder(install.folder, stack.setup))).passed:
                for path in new:  # Half an environment would hide the one on the user's PATH.
                    remove(path)
                place = f"{install.folder}/" if install.folder else "the project"
                complaints.append(
                    f"{INSTALL_FAILED} {place} ({result.summary}):\n{clip(result.output, 2000)}"
                )
        return complaints


def failed_installs(workspace: Workspace) -> list[str]:
    """Describes each usual `setup` that failed in this clone."""
    return [text for key in workspace.note("installs") for text in workspace.note(f"install failed {key}")]

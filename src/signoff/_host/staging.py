"""Decides which files of a clone go into its commit, and names those that an agent wrote and that do not."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from signoff._core.files import DEPENDENCY_FOLDERS, is_under, name_of
from signoff._core.globs import matches
from signoff._core.text import one_line
from signoff._host.folders import make_writable, read_regular, remove
from signoff._host.git import Git, GitError, clear_stale_lock
from signoff._host.listing import folders_of
from signoff._host.repo import TOOL_OUTPUT

if TYPE_CHECKING:
    from signoff._host.workspace import Workspace

_FEW_FILES = 5
_MAX_LEFT_OUT = 30
_MAX_INDEX_BYTES = 1 << 28


class Staging:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace, self._tree, self._git = workspace, workspace.tree, workspace.git
        self._stamp = workspace.folder / "prepared"

    def mark_prepared(self, *, copied: Sequence[str]) -> None:
        """Note that whatever is written from here on is an agent's work."""
        self._workspace.set_note("copied", list(copied))
        self._stamp.touch()

    def _is_agents(self, path: str) -> bool:
        return (
            not self._stamp.exists()
            or (self._tree / path).lstat().st_mtime_ns > self._stamp.stat().st_mtime_ns
        )

    def add_all(self) -> str:
        """Stage every file that belongs in the commit, and return the tree's id."""
        clear_stale_lock(self._workspace.folder / "index.lock")
        self._tree.mkdir(parents=True, exist_ok=True)
        self._workspace.submodules.drop_repositories()
        new = self._new_files_without_repositories()
        self._drop_ignored_attributes()
        if self._git.run_unchecked("add", "--all", "--ignore-errors").returncode:
            make_writable(self._tree)
            added = self._git.run_unchecked("add", "--all", "--ignore-errors")
            # A file that git refuses is skipped. A failure to write raises, so that no work is lost.
            if added.returncode == 128 or b"No space left" in added.stderr:
                raise GitError(f"git add failed: {os.fsdecode(added.stderr).strip()}")
        # What `setup` made and the agent left alone, such as an untracked lock file, is no part of the work.
        kept = self._workspace.note("kept")
        made = (path for path in new if any(is_under(path, folder) for folder in kept))
        if installed := [path for path in made if not self._is_agents(path)]:
            self._git("update-index", "-z", "--force-remove", "--stdin", stdin=_listed(installed))
        if forced := self._added_by_force():
            self._git.run_unchecked("update-index", "-z", "--add", "--stdin", stdin=_listed(forced))
        return self._git("write-tree")

    def _new_files_without_repositories(self) -> list[str]:
        """git would add a new nested repository as a link. Without its `.git`, its files are added."""
        listing, seen = ("ls-files", "-z", "--others", "--exclude-standard"), set[str]()
        new = self._git.fields(*listing)
        while nested := {path for path in new if path.endswith("/")} - seen:
            for path in nested:
                remove(self._tree / path / ".git")
            seen, new = seen | nested, self._git.fields(*listing)
        return new

    def _drop_ignored_attributes(self) -> None:
        """git obeys an ignored `.gitattributes`. It could turn a filter off, unseen by any guard."""
        if self._workspace.store.git_settings.filters:
            listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
            for path in self._git.fields(*listing, ":(glob,icase)**/.gitattributes"):
                if DEPENDENCY_FOLDERS.isdisjoint(path.split("/")):
                    remove(self._tree / path)

    def _not_in_index(self) -> list[str]:
        """The files and folders that the agent wrote and that are not staged."""
        provided = [*self._workspace.note("kept"), *self._workspace.note("copied")]
        paths = []
        for path in self._workspace.untracked():
            if not any(is_under(path, other) or is_under(other, path) for other in provided):
                paths.append(path)
            elif name_of(path) not in DEPENDENCY_FOLDERS:
                paths += filter(self._is_agents, _files_at(self._tree, path))
        return paths

    def _added_by_force(self) -> list[str]:
        """The ignored files that the agent added to its own index, with `git add -f`."""
        paths = [path for path in self._not_in_index() if any(_files_at(self._tree, path))]
        if not paths:
            return []
        copy = self._workspace.folder / "agents-index"
        copy.write_bytes(read_regular(self._tree / ".git/index", _MAX_INDEX_BYTES) or b"")
        listed = Git(self._workspace.store.directory, self._tree, copy).output_or_none("ls-files", "-z") or ""
        staged = set(listed.split("\0"))
        holding = staged | folders_of(staged)
        return sorted(
            staged & {file for path in paths if path in holding for file in _files_at(self._tree, path)}
        )

    def left_out(self) -> list[str]:
        """The files that the agent wrote and that `add_all` did not stage, each with the reason."""
        paths = list(itertools.islice(self._names(self._not_in_index()), _MAX_LEFT_OUT))
        asked = (
            self._git.run_unchecked("check-ignore", "-z", "--stdin", stdin=_listed(paths)) if paths else None
        )
        ignored = os.fsdecode(asked.stdout).split("\0") if asked else []
        inside = (
            path for path in self._workspace.submodules.changed_files() if not matches(TOOL_OUTPUT, path)
        )
        return [
            *(
                f"{one_line(path)} ({'ignored' if path in ignored else 'git cannot add it'})"
                for path in paths
            ),
            *(f"{one_line(path)} (in a submodule)" for path in itertools.islice(inside, _MAX_LEFT_OUT)),
        ]

    def _names(self, paths: Iterable[str]) -> Iterator[str]:
        """The files at these paths. A folder with many stands for them."""
        for path in paths:
            files = list(itertools.islice(_files_at(self._tree, path), _FEW_FILES + 1))
            yield from files if len(files) <= _FEW_FILES else [f"{path}/"]


def _files_at(tree: Path, path: str) -> Iterator[str]:
    """The file at `path`, or all files under it, without tools' output."""
    if (tree / path).is_symlink() or not (tree / path).is_dir():
        yield from [] if matches(TOOL_OUTPUT, path) else [path]
    elif not matches((*TOOL_OUTPUT, ".git/"), f"{path}/") and os.access(tree / path, os.R_OK | os.X_OK):
        names = sorted(os.listdir(tree / path))
        for name in [] if "CACHEDIR.TAG" in names else names:  # That file marks a cache, such as Cargo's.
            yield from _files_at(tree, f"{path}/{name}")


def _listed(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))

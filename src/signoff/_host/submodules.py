"""The submodules of a clone. They are copies of the user's, to read: no change inside one can ship."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from signoff._core.text import digest
from signoff._host.folders import is_inside_without_links, make_empty_folder, remove
from signoff._host.git import Git
from signoff._host.store import SUBMODULE

if TYPE_CHECKING:
    from signoff._host.workspace import Workspace


class Submodules:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace, self._indexes = workspace, workspace.folder / "submodule-indexes"

    def _git(self, path: str) -> Git | None:
        """Git on the user's copy of the submodule, with the clone's files. None if the user has no copy."""
        source = self._workspace.store.repo.root / path
        directory = (source / ".git").exists() and Git(tree=source).output_or_none(
            "rev-parse", "--absolute-git-dir"
        )
        return (
            Git(Path(directory), self._workspace.tree / path, self._indexes / digest(path))
            if directory
            else None
        )

    def fill(self, commit: str) -> None:
        """Copy in the submodules that the user has checked out."""
        workspace = self._workspace
        pending = {path: workspace.store.entries(commit)[path].blob for path in workspace.note("submodules")}
        if pending:
            make_empty_folder(self._indexes)
        filled = []
        while pending:
            path, pinned = pending.popitem()
            make_empty_folder(workspace.tree / path)
            filled.append(path)
            if (git := self._git(path)) and git.resolve(pinned):
                git("read-tree", "-u", "--reset", "--no-recurse-submodules", pinned)
                rows = (row.partition("\t") for row in git.fields("ls-tree", "-r", "-d", "-z", pinned))
                pending |= {
                    f"{path}/{name}": meta.split()[2] for meta, _, name in rows if meta.startswith(SUBMODULE)
                }
        workspace.set_note("all submodules", filled)

    def drop_repositories(self) -> None:
        """Remove any `.git` in them. Otherwise git would run there, with whatever config was written."""
        tree = self._workspace.tree
        for path in {*self._workspace.note("submodules"), *self._workspace.note("all submodules")}:
            if is_inside_without_links(tree, tree / path / ".git"):
                remove(tree / path / ".git")

    def changed_files(self) -> Iterator[str]:
        tree = self._workspace.tree
        for path in self._workspace.note("all submodules"):
            if not (is_inside_without_links(tree, tree / path / ".git") and (tree / path).is_dir()):
                continue
            if (self._indexes / digest(path)).exists() and (git := self._git(path)):
                names = git.fields("ls-files", "-z", "--modified", "--others", "--exclude-standard")
            else:
                names = sorted(os.listdir(tree / path))
            yield from (f"{path}/{name}" for name in names)

"""Lists the files of a git tree. Trees differ little, so each is stored as changes to one shared listing."""

import heapq
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

FILE, LINK, SUBMODULE = "100644", "120000", "160000"

Test = Callable[[str], bool]


class Entry(NamedTuple):
    mode: str
    blob: str


class BaseListing:
    """The full listing of one tree, with cached search results."""

    def __init__(self, tree: str, rows: list[str]) -> None:
        """`rows` is the output of `git ls-tree -r`. The list is emptied."""
        self.tree = tree
        self.files: dict[str, str] = {}
        # For each predicate, the paths that match it.
        self.found: dict[Test, list[str]] = {}
        # For each predicate, the last path that was found to match it.
        self.witnesses: dict[Test, str] = {}
        rows.reverse()
        while rows:
            meta, _, path = rows.pop().partition("\t")
            self.files[path] = meta

    @cached_property
    def submodules(self) -> list[str]:
        return [path for path, meta in self.files.items() if meta.startswith(SUBMODULE)]

    @cached_property
    def folders(self) -> set[str]:
        return folders_of(self.files)


def folders_of(paths: Iterable[str]) -> set[str]:
    """Returns every folder that contains one of these files, at any depth. The root is the empty string."""
    folders = {""}
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder not in folders:
            folders.add(folder)
            folder = posixpath.dirname(folder)
    return folders


class Listing(Mapping[str, Entry]):
    """A tree's files by path: a base listing plus changes, in which None means removed."""

    def __init__(self, base: BaseListing, changes: Mapping[str, Entry | None]) -> None:
        self._base, self._changes = base, changes

    def __getitem__(self, path: str) -> Entry:
        if path not in self._changes:
            meta = self._base.files[path]
            return Entry(meta[:6], meta.rpartition(" ")[2])
        if entry := self._changes[path]:
            return entry
        raise KeyError(path)

    def __iter__(self) -> Iterator[str]:
        return self._merged(self._base.files, lambda path: True)

    def __len__(self) -> int:
        files = self._base.files
        return len(files) + sum(bool(entry) - (path in files) for path, entry in self._changes.items())

    def _merged(self, base_paths: Iterable[str], test: Test) -> Iterator[str]:
        """Merges the unchanged ones of `base_paths` with the changed paths that match `test`."""
        changed = [path for path, entry in self._changes.items() if entry and test(path)]
        return heapq.merge((path for path in base_paths if path not in self._changes), changed)

    def where(self, test: Test) -> list[str]:
        """Returns the matching paths. Results are cached per `test`, so pass a module-level function."""
        if test not in self._base.found:
            self._base.found[test] = list(filter(test, self._base.files))
        return list(self._merged(self._base.found[test], test))

    def has(self, test: Test) -> bool:
        """Whether any path matches. As in `where`, pass a module-level function."""
        witness = self._base.witnesses.get(test, "")
        if witness not in self:
            witness = self._base.witnesses[test] = next(filter(test, self), "")
        return bool(witness)

    @cached_property
    def submodules(self) -> list[str]:
        possible = self._merged(self._base.submodules, lambda path: True)
        return [path for path in possible if self[path].mode == SUBMODULE]

    @cached_property
    def folders(self) -> set[str]:
        if all(self._changes.values()):
            return self._base.folders | folders_of(self._changes)
        return folders_of(self)

    def has_folder(self, path: str) -> bool:
        """Quicker than `folders` for a folder that no commit has."""
        is_possible = path in self._base.folders or any(
            other.startswith(f"{path}/") for other in self._changes
        )
        return is_possible and path in self.folders

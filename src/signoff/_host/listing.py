"""The files of a tree. Trees differ little, so each is one shared listing and what differs from it."""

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
    """A whole tree, which remembers what was looked for in it."""

    def __init__(self, tree: str, rows: list[str]) -> None:
        """`rows` are those of `git ls-tree -r`, and are used up."""
        self.tree = tree
        self.files: dict[str, str] = {}
        self.found: dict[Test, list[str]] = {}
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
    """Every folder on the way to these files. The root is the empty string."""
    folders = {""}
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder not in folders:
            folders.add(folder)
            folder = posixpath.dirname(folder)
    return folders


class Listing(Mapping[str, Entry]):
    def __init__(self, anchor: BaseListing, changes: Mapping[str, Entry | None]) -> None:
        self._base, self._changes = anchor, changes

    def __getitem__(self, path: str) -> Entry:
        if path not in self._changes:
            meta = self._base.files[path]
            return Entry(meta[:6], meta.rpartition(" ")[2])
        if entry := self._changes[path]:
            return entry
        raise KeyError(path)

    def __iter__(self) -> Iterator[str]:
        return self._among(self._base.files, lambda path: True)

    def __len__(self) -> int:
        files = self._base.files
        return len(files) + sum(bool(entry) - (path in files) for path, entry in self._changes.items())

    def _among(self, anchored: Iterable[str], test: Test) -> Iterator[str]:
        changed = [path for path, entry in self._changes.items() if entry and test(path)]
        return heapq.merge((path for path in anchored if path not in self._changes), changed)

    def where(self, test: Test) -> list[str]:
        """The paths that pass a test. It is remembered by identity, so give a module's function."""
        if test not in self._base.found:
            self._base.found[test] = list(filter(test, self._base.files))
        return list(self._among(self._base.found[test], test))

    def has(self, test: Test) -> bool:
        """Whether any path passes. The same holds for `test` as in `where`."""
        witness = self._base.witnesses.get(test, "")
        if witness not in self:
            witness = self._base.witnesses[test] = next(filter(test, self), "")
        return bool(witness)

    @cached_property
    def submodules(self) -> list[str]:
        suspects = self._among(self._base.submodules, lambda path: True)
        return [path for path in suspects if self[path].mode == SUBMODULE]

    def folders(self) -> set[str]:
        if all(self._changes.values()):
            return self._base.folders | folders_of(self._changes)
        return folders_of(self)

"""The input and the result of detecting a stack."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from signoff._core.globs import matches

MAX_FILES_READ = 20
"""How many test files are read to tell their runner."""


class Stack(NamedTuple):
    """The usual commands of one language in one folder. They run in that folder."""

    name: str
    path: str
    setup: str | None
    """None if there is nothing to install, or if the workspace that the folder belongs to installs it."""
    suite: str | None
    installs_into: tuple[str, ...] = ()
    """The names of the folders in which a checkout keeps these dependencies, if it does."""
    distributions: tuple[str, ...] | None = None
    """If set, `setup` is needed only if the user's Python lacks one of these packages. If empty, never."""


@dataclass
class Folder:
    """The project's root, or a folder with a manifest."""

    path: str
    read_from_root: Callable[[str], str]
    parent: "Folder | None"
    """The nearest such folder above this one."""
    names: set[str] = field(default_factory=set)
    """The manifests and settings files directly in it."""
    sources: list[str] = field(default_factory=list)
    """The tests and `__init__.py` files under it, except those under another manifest of their language."""

    def has(self, *names: str) -> bool:
        return not self.names.isdisjoint(names)

    def read(self, path: str) -> str:
        """The text of a file in the folder, or "" if there is none."""
        return self.read_from_root(posixpath.join(self.path, path))

    def ancestors(self) -> Iterator["Folder"]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()

    def workspace(self, members_of: Callable[["Folder"], list[str]]) -> "Folder | None":
        """The folder above that lists this one as a member. `members_of` gives a folder's globs."""
        for above in self.ancestors():
            globs = [_anchored(glob) for glob in members_of(above)]
            try:
                if matches(globs, posixpath.relpath(self.path, above.path or ".") + "/manifest"):
                    return above
            except ValueError:  # A malformed glob.
                continue
        return None


def _anchored(glob: str) -> str:
    negation, pattern = ("!", glob[1:]) if glob.startswith("!") else ("", glob)
    return f"{negation}/{pattern.removeprefix('./').strip('/')}/manifest"

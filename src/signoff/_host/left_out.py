"""Finds the files that an agent wrote and that its commit would lack."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from signoff._core.globs import matches
from signoff._host.repo import TOOL_OUTPUT

_FEW_FILES = 5


def named_files(tree: Path, paths: Iterable[str]) -> Iterator[str]:
    """The files at these untracked paths, without tools' output. A folder with many stands for them."""
    for path in paths:
        files = list(itertools.islice(files_at(tree, path), _FEW_FILES + 1))
        yield from files if len(files) <= _FEW_FILES else [f"{path}/"]


def files_at(tree: Path, path: str) -> Iterator[str]:
    """The file at `path`, or all files under it, without tools' output."""
    if (tree / path).is_symlink() or not (tree / path).is_dir():
        yield from [] if matches(TOOL_OUTPUT, path) else [path]
    elif not matches((*TOOL_OUTPUT, ".git/"), f"{path}/") and os.access(tree / path, os.R_OK | os.X_OK):
        names = sorted(os.listdir(tree / path))
        for name in [] if "CACHEDIR.TAG" in names else names:  # That file marks a cache, such as Cargo's.
            yield from files_at(tree, f"{path}/{name}")

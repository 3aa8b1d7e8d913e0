"""Copies ignored files from the user's checkout into a clone: dependencies, and what `checks.copy` names."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from signoff._core.files import DEPENDENCY_FOLDERS, is_manifest
from signoff._host.folders import is_inside_without_links, read_regular, remove
from signoff._host.listing import Listing
from signoff._host.workspace import Workspace

_EDITABLE = re.compile(rb'"editable":\s*true')
_LARGEST_SCRIPT = 1 << 20
_EDITABLE_INSTALL_FILES = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py")


def borrowable(root: Path, tracked: Listing) -> list[str]:
    """The dependency folders in the checkout: at its root, and beside any manifest."""
    homes = {"", *(os.path.dirname(path) for path in tracked.where(is_manifest))}
    found = (os.path.join(home, name) for home in sorted(homes) for name in sorted(DEPENDENCY_FOLDERS))
    return [
        folder
        for folder in found
        if (root / folder).is_dir() and not any(path.startswith(f"{folder}/") for path in tracked)
    ]


def copy_dependency_folder(workspace: Workspace, folder: str) -> None:
    """Copy a dependency folder, so that nothing done in the clone can reach the user's."""
    root, target = workspace.store.repo.root, workspace.tree / folder
    if not is_inside_without_links(workspace.tree, target):
        return
    remove(target)
    shutil.copytree(root / folder, target, symlinks=True)
    if (target / "pyvenv.cfg").exists():
        _relocate(target, os.fsencode(root), os.fsencode(workspace.tree))


def _relocate(venv: Path, old: bytes, new: bytes) -> None:
    """Point a virtual environment's scripts and editable installs at the clone."""
    checkout = re.compile(re.escape(old) + rb"""(?=[/'"\r\n]|$)""")
    editable = (
        path for pattern in _EDITABLE_INSTALL_FILES for path in venv.glob(f"lib/*/site-packages/{pattern}")
    )
    for path in (*venv.glob("bin/*"), *editable):
        content = read_regular(path, _LARGEST_SCRIPT)
        if content and len(content) < _LARGEST_SCRIPT and old in content and b"\0" not in content:
            moved = checkout.sub(lambda _: new, content)
            if moved.startswith(b"#!" + new):
                # A shebang cannot hold a long path or one with spaces; this form can.
                python, _, rest = moved[2:].partition(b"\n")
                moved = b"#!/bin/sh\n'''exec' \"" + python + b'" "$0" "$@"\n\' \'\'\'\n' + rest
            path.write_bytes(moved)


def copy_in(workspace: Workspace, paths: Iterable[str]) -> None:
    for path in paths:
        source, target = workspace.store.repo.root / path, workspace.tree / path
        if not (source.is_file() or source.is_dir()) or not is_inside_without_links(workspace.tree, target):
            continue
        remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target)


def installs_a_copy(workspace: Workspace, folder: str) -> bool:
    """Whether the project itself is installed in non-editable mode, so that the installed copy goes stale."""
    records = (workspace.tree / folder).glob("*venv/lib/*/site-packages/*.dist-info/direct_url.json")
    texts = (read_regular(path, _LARGEST_SCRIPT) or b"" for path in records)
    return any(workspace.tree.as_uri().encode() in text and not _EDITABLE.search(text) for text in texts)

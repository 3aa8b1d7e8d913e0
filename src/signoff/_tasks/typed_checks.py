"""Checks run at a clone's root. One that was typed in a subfolder may make sense only from there."""

import os
import posixpath
import re
from pathlib import Path

from signoff._core.commands import folders_entered, in_folder, paths_named, words_of
from signoff._core.files import is_code, is_manifest
from signoff._core.globs import literal


def from_root(command: str, typed_in: Path, root: Path) -> str:
    """Returns the command with a `cd` to the folder that it was typed in, if it is meant for that folder.

    It is if more of its paths exist there than at the root. If it names no path, as `npm test` does, it is
    meant for the nearest folder with a manifest.
    """
    if not command.strip() or typed_in == root or not typed_in.is_relative_to(root):
        return command
    programs = {word for word in words_of(command)[:1] if "/" not in word}
    named = {*paths_named(command), *folders_entered(command)} - programs - {"", "."}
    # In `npm test` and `go test`, the last word is no path, even where there is a folder of that name.
    named -= set(
        re.findall(r"\b(?:npm|pnpm|yarn|bun|go|cargo|make|mvn|gradlew?|manage\.py)(?: run)? (\w+)", command)
    )
    here, at_root = (sum(_depth_found(folder, name) for name in named) for folder in (typed_in, root))
    if here or at_root:
        folder = typed_in if here > at_root else root
    elif any(is_code(word.partition("::")[0]) and "/" not in word for word in words_of(command)):
        folder = typed_in  # It names a file that is yet to be written.
    else:
        above = (typed_in, *typed_in.parents)
        folder = next(f for f in above if f == root or any(is_manifest(file.name) for file in f.iterdir()))
    return command if folder == root else in_folder(folder.relative_to(root).as_posix(), command.strip())


def glob_from_root(glob: str, typed_in: Path, root: Path) -> str:
    """Returns the glob with the folder that it was typed in, if more of its path exists there."""
    is_anchored = "/" in glob.rstrip("/") and not glob.startswith(("/", "!", "**"))
    if (
        is_anchored
        and typed_in.is_relative_to(root)
        and _depth_found(typed_in, glob) > _depth_found(root, glob)
    ):
        return posixpath.normpath(f"{literal(typed_in.relative_to(root).as_posix()).lstrip('/')}/{glob}")
    return glob


def _depth_found(folder: Path, path: str) -> int:
    """How many leading names of a relative path exist. Its last may be a test that is yet to be written."""
    names = [] if path.startswith(("/", "~", "$", "-")) else path.split("/")
    counts = (count for count in range(len(names), 0, -1) if names[count - 1] != "..")
    return next((count for count in counts if os.path.lexists(os.path.join(folder, *names[:count]))), 0)

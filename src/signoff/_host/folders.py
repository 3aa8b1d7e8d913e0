"""Removes, reads and replaces files and folders that an agent or a test may have left in any state."""

import os
import shutil
import stat
from pathlib import Path


def make_writable(root: Path) -> None:
    os.chmod(root, stat.S_IRWXU)
    for parent, folders, _ in os.walk(root):
        for folder in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(folder):
                os.chmod(folder, stat.S_IRWXU)


def remove(path: Path) -> None:
    """Remove a file, a link or a whole folder, if it is there. Links are never followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        make_writable(path)
        shutil.rmtree(path)


def make_empty_folder(path: Path) -> Path:
    """Replace whatever is at `path` with an empty folder."""
    remove(path)
    path.mkdir(parents=True, mode=0o700)
    return path


def is_inside_without_links(root: Path, path: Path) -> bool:
    """Whether `path` is inside `root` with no symlink among the folders between them."""
    return Path(os.path.realpath(path.parent)) == root.resolve() / path.parent.relative_to(root)


def read_regular(path: Path, limit: int) -> bytes | None:
    """Returns up to `limit` bytes, or None if it is not a regular file: links and pipes are unsafe."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(limit)


def write_atomically(path: Path, data: bytes) -> None:
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        temporary.replace(path)
    except OSError:
        temporary.unlink()
        raise

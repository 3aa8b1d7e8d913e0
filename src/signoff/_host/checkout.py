"""Moves the user's branch and files to a new commit: all of it, or nothing. No local file is overwritten."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from signoff._core.errors import SignoffError
from signoff._core.files import folders_above
from signoff._core.text import summarize_list
from signoff._host.folders import remove
from signoff._host.git import GitError
from signoff._host.repo import Repo
from signoff._host.signals import on_interrupt
from signoff._host.store import SUBMODULE, Edit, Store

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
"""What git leaves in its directory while each of these waits for the user."""


def require_no_operation(repo: Repo) -> None:
    for name, operation in _OPERATIONS.items():
        if (repo.git_dir / name).exists():
            raise SignoffError(
                f"a git {operation} is in progress; finish or abort it first. Nothing was changed"
            )


def advance(store: Store, head: str | None, commit: str, reason: str) -> None:
    """Move HEAD from `head` to `commit`, which is in the user's repository. `reason` is for the reflog."""
    repo, old = store.repo, head or store.empty_commit
    edits = [edit for edit in store.edits(old, commit) if SUBMODULE not in (e.mode for e in edit[1:] if e)]
    on_disk = _blobs_on_disk(repo, edits)
    if in_the_way := sorted(
        {*_in_the_way(repo, edits, on_disk), *_only_staged(repo, store.tree(old), edits)}
    ):
        raise SignoffError(
            f"your local {summarize_list(in_the_way)} would be overwritten. Nothing was changed. "
            "Commit, stash or move that, and merge again"
        )
    holders = {_holder(repo, edit.path) for edit in edits}
    if locked := sorted(holder for holder in holders if not os.access(holder, os.W_OK)):
        raise SignoffError(f"{locked[0]} is not writable. Nothing was changed")
    index, new_folders = repo.git_dir / "index", _folders_to_make(repo, edits)
    # Ctrl-C is ignored from here on, since it would leave half of the files changed.
    with on_interrupt(lambda: None), tempfile.TemporaryDirectory(dir=repo.state) as folder:
        present = [repo.root / path for path, blob in on_disk.items() if blob] + [index] * index.exists()
        saved = {
            path: shutil.copy2(path, f"{folder}/{n}", follow_symlinks=False) for n, path in enumerate(present)
        }
        try:
            # git refuses to replace a file even with the same content, as that of a test given to `task add`.
            same = [edit.path for edit in edits if edit.new and on_disk[edit.path] == edit.new.blob]
            staged = "".join(f"{' '.join(store.entries(commit)[path])}\t{path}\0" for path in same)
            repo.git("update-index", "-z", "--index-info", stdin=os.fsencode(staged))
            repo.git.run_unchecked("update-index", "-q", "--refresh")
            repo.git("read-tree", "-m", "-u", "--no-recurse-submodules", store.tree(old), commit)
            repo.git("update-ref", "-m", reason, "HEAD", commit, head or "", env=repo.identity)
        except GitError as error:
            _restore(repo, edits, saved, new_folders)
            raise SignoffError(f"{error}. Nothing was changed") from error
    if head:
        repo.git.run_unchecked("update-ref", "ORIG_HEAD", head)


def _blobs_on_disk(repo: Repo, edits: Sequence[Edit]) -> dict[str, str | None]:
    """For each edit, the blob that is in the checkout at its path, or None if no file is there."""
    blobs: dict[str, str | None] = {}
    for edit in edits:
        file = repo.root / edit.path
        if file.is_symlink():
            blobs[edit.path] = repo.git("hash-object", "--stdin", stdin=os.fsencode(os.readlink(file)))
        elif not os.path.lexists(file) or file.is_dir():
            blobs[edit.path] = None
        elif not file.is_file():
            blobs[edit.path] = "a pipe or a device"
        else:
            # A file that was committed with CRLF stays so, although `core.autocrlf` would convert a new one.
            known = {entry.blob for entry in (edit.old, edit.new) if entry}
            raw = repo.git("hash-object", "--no-filters", "--", edit.path)
            blobs[edit.path] = raw if raw in known else repo.git("hash-object", "--", edit.path)
    return blobs


def _in_the_way(repo: Repo, edits: Sequence[Edit], on_disk: dict[str, str | None]) -> Iterator[str]:
    """Yields the local files that the edits would destroy. git itself would destroy ignored ones."""
    for edit in edits:
        if on_disk[edit.path] not in (None, *(entry.blob for entry in (edit.old, edit.new) if entry)):
            yield edit.path
        elif edit.new and on_disk[edit.path] is None:
            below = (
                path.relative_to(repo.root).as_posix()
                for path in (repo.root / edit.path).rglob("*")
                if not path.is_dir() or path.is_symlink()
            )
            above = (
                f
                for f in folders_above(edit.path)
                if f and ((repo.root / f).is_symlink() or (repo.root / f).is_file())
            )
            yield from (path for path in (*below, *above) if path not in on_disk)


def _only_staged(repo: Repo, head: str, edits: Sequence[Edit]) -> set[str]:
    """The edited paths of which the index holds a version that is neither the old nor the new one."""
    fields = repo.git.fields("diff-index", "--cached", "-z", "--no-renames", "--diff-filter=d", head)
    staged = {path: meta.split()[3] for meta, path in zip(fields[::2], fields[1::2], strict=True)}
    return {
        edit.path
        for edit in edits
        if edit.path in staged and staged[edit.path] != (edit.new and edit.new.blob)
    }


def _holder(repo: Repo, path: str) -> Path:
    """The nearest folder above the path that exists."""
    return next(folder for folder in (repo.root / path).parents if folder.is_dir())


def _folders_to_make(repo: Repo, edits: Sequence[Edit]) -> set[Path]:
    above = {repo.root / folder for edit in edits for folder in folders_above(edit.path)}
    return {folder for folder in above if not folder.is_dir()}


def _restore(repo: Repo, edits: Sequence[Edit], saved: dict[Path, str], new_folders: set[Path]) -> None:
    """Undo what git did before it failed."""
    for path in (repo.root / edit.path for edit in edits):
        if (path.is_symlink() or path.is_file()) and not _is_unchanged(path, saved.get(path)):
            path.unlink()
    for folder in new_folders:
        if folder.is_dir() and not folder.is_symlink():
            remove(folder)
    if (index := repo.git_dir / "index") not in saved:
        index.unlink(missing_ok=True)
    for path, copy in saved.items():
        if not _is_unchanged(path, copy):
            remove(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(copy, path)


def _is_unchanged(path: Path, copy: str | None) -> bool:
    """A copy keeps its original's time of modification, which any write changes."""
    return (
        copy is not None and os.path.lexists(path) and path.lstat().st_mtime_ns == os.lstat(copy).st_mtime_ns
    )

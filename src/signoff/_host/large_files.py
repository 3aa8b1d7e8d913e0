"""Git LFS. A commit holds a pointer. The content stays in the private store until the commit ships."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from signoff._host.git_settings import LFS
from signoff._host.store import SUBMODULE, Edit, Store

_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
_MAX_POINTER_BYTES = 1024


def _pointers(store: Store, edits: list[Edit]) -> Iterator[tuple[str, Path]]:
    """Yields the path of each new pointer, and where its content lies in a storage folder."""
    old = {edit.old.blob for edit in edits if edit.old}
    new = {e.path: e.new.blob for e in edits if e.new and e.new.mode != SUBMODULE and e.new.blob not in old}
    for (path, blob), size in zip(new.items(), store.sizes(new.values()), strict=True):
        if size < _MAX_POINTER_BYTES and (found := _POINTER.match(store.read(blob))):
            id = found[1].decode()
            yield path, Path("objects", id[:2], id[2:4], id)


def without_content(store: Store, edits: list[Edit]) -> list[str]:
    """The new pointers whose content is nowhere on this machine."""
    if LFS not in store.git_settings.filters:
        return []
    places = (store.lfs_storage, store.git_settings.lfs_storage)
    return [path for path, name in _pointers(store, edits) if not any((p / name).exists() for p in places)]


def send(store: Store, parent: str, tree: str) -> None:
    """Copy the content behind a commit's new pointers to the user's repository."""
    for _, name in _pointers(store, store.edits(parent, tree)) if store.lfs_storage.exists() else ():
        source, target = store.lfs_storage / name, store.git_settings.lfs_storage / name
        if source.exists() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.copyfile(source, target.with_suffix(".part"))).replace(target)

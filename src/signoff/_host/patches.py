"""Keeps a candidate's patch in a form that needs none of the user's objects.

The store borrows those, and after the user rewrites their history, `git gc` may remove a candidate's base.
"""

import os
from collections.abc import Sequence
from urllib.parse import quote, unquote_to_bytes

from signoff._host.store import SUBMODULE, Edit, Entry, Store


def as_tree(store: Store, edits: Sequence[Edit]) -> str:
    """Write a flat tree with each path's entry before the change, as `-PATH`, and after it, as `+PATH`."""
    sides = ((sign, edit.path, entry) for edit in edits for sign, entry in (("-", edit.old), ("+", edit.new)))
    entries = {sign + quote(os.fsencode(path), safe=""): entry for sign, path, entry in sides if entry}
    for entry in entries.values():
        if entry.mode != SUBMODULE:
            store.keep_copy(entry.blob)
    rows = (
        f"{entry.mode} {name}\0".encode() + bytes.fromhex(entry.blob)
        for name, entry in sorted(entries.items())
    )
    return store.put(b"".join(rows), "tree")


def of_attempt(store: Store, attempt: int) -> list[Edit] | None:
    """The attempt's patch, or None if none was kept."""
    tree = store.git.output_or_none("rev-parse", "--verify", "--quiet", f"refs/patches/{attempt}")
    if tree is None:
        return None
    sides: dict[str, dict[str, Entry]] = {}
    for name, entry in store.tree_entries(tree).items():
        sides.setdefault(os.fsdecode(unquote_to_bytes(name[1:])), {})[name[0]] = entry
    return [Edit(path, entries.get("-"), entries.get("+")) for path, entries in sorted(sides.items())]


def on_top_of(store: Store, commit: str, edits: Sequence[Edit]) -> tuple[str, str]:
    """Returns a base and a candidate that differ by these edits, and otherwise have the commit's files."""
    base = store.with_changes(commit, {edit.path: edit.old for edit in edits})
    return base, store.commit(store.with_changes(base, {edit.path: edit.new for edit in edits}), [base])

"""Refuses what no commit should hold: secrets, installed or large files, and links out of the project."""

import posixpath
import re
from collections.abc import Iterator

from signoff._checks.context import CheckContext
from signoff._core.files import name_of
from signoff._core.globs import matches
from signoff._core.records import Finding
from signoff._core.text import one_line
from signoff._host.store import LINK, SUBMODULE, Edit

_PRIVATE_KEY = r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[A-Za-z0-9+/]{20}"
_INSTALLED = re.compile(r"(^|/)(\.venv|node_modules|__pycache__)(/|$)|^venv(/|$)|\.pyc$")
_MAX_LINK_HOPS = 40
SUBMODULE_PROBLEM = "is a pointer to another repository"


def check(context: CheckContext) -> Iterator[Finding]:
    edits = [
        edit for edit in context.change.edits if edit.new and not matches(context.users_may_change, edit.path)
    ]
    blobs = [edit.new.blob for edit in edits if edit.new and edit.new.mode != SUBMODULE]
    sizes = dict(zip(blobs, context.runner.store.sizes(blobs), strict=True)) if blobs else {}
    for edit in edits:
        if problem := _problem(context, edit, sizes):
            yield Finding(check="hygiene", outcome="fail", summary=f"{one_line(edit.path)} {problem}")


def _problem(context: CheckContext, edit: Edit, sizes: dict[str, int]) -> str | None:
    assert edit.new
    store, limit = context.runner.store, context.settings.max_file_mb * 1e6
    if edit.new.mode == SUBMODULE:
        return SUBMODULE_PROBLEM
    if edit.old is None and _INSTALLED.search(edit.path):
        return "is an installed or compiled file"
    if edit.old is None and (name_of(edit.path) == ".env" or edit.path in context.settings.copy_):
        return "holds private settings"
    if sizes[edit.new.blob] > limit:
        was_large = edit.old and edit.old.mode != SUBMODULE and store.sizes([edit.old.blob])[0] > limit
        return (
            None if was_large else f"is larger than checks.max_file_mb ({context.settings.max_file_mb:g} MB)"
        )
    if edit.new.mode == LINK:
        return "is a link that leads out of the project" if _escapes(context, edit.path) else None
    secrets = re.compile(f"{context.runner.environment.secrets}|{_PRIVATE_KEY}")
    found = set(secrets.findall(store.text(edit.new)))
    if found and found - set(secrets.findall(store.text(edit.old))):
        return "holds a secret key"
    return None


def _escapes(context: CheckContext, path: str) -> bool:
    """Whether a symlink leads out of the project or into `.git`, following other links in the commit."""
    entries, reached, remaining = context.runner.store.entries(context.candidate), "", path.split("/")
    for _ in range(_MAX_LINK_HOPS * 100):
        if not remaining:
            return False
        reached = posixpath.normpath(posixpath.join(reached, remaining.pop(0)))
        if reached.partition("/")[0] in ("..", ".git"):
            return True
        if reached in entries and entries[reached].mode == LINK:
            target = context.runner.store.text(entries[reached])
            if target.startswith("/"):
                return True
            reached, remaining = posixpath.dirname(reached), target.split("/") + remaining
    return True

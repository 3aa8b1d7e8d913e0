"""Files that git filters, as git-crypt and LFS do, must reach a commit through their filter."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from signoff._checks.context import CheckContext, with_needed_permissions
from signoff._checks.expectations import expectations_in
from signoff._core.files import sets_attributes
from signoff._core.globs import matches
from signoff._core.permissions import Permissions, patterns_for
from signoff._core.records import Finding
from signoff._core.text import summarize_list
from signoff._host import large_files
from signoff._host.git_settings import LFS
from signoff._host.store import Store

_ESSENTIAL = re.compile(r"(?i)crypt|secret|sops|vault|gpg|agenix|\bage\b|lfs|annex|\bfat\b")
"""The names of filters that encrypt files or store them elsewhere. Others, such as nbstripout, only tidy."""


def missing_filters(store: Store, commit: str) -> set[str]:
    """The filters that the commit's files cannot do without, and that the user's git does not have."""
    return set(filter(_ESSENTIAL.search, filters_named(store, commit))) - store.git_settings.filters.keys()


def filters_named(store: Store, commit: str) -> set[str]:
    """The filters that the commit's attributes, or the user's own, give to any path."""
    entries, settings = store.entries(commit), store.git_settings
    texts = [store.text(entries[path]) for path in entries.where(sets_attributes)]
    texts += map(os.fsdecode, (settings.attributes, settings.overriding_attributes))
    return {name for text in texts for name in re.findall(r"(?m)^[^#\n]*\sfilter=(\S+)", text)}


def check(context: CheckContext) -> Iterator[Finding]:
    store, change = context.runner.store, context.change
    # LFS hides nothing. Any other filter may, and then one line of attributes could expose a secret.
    in_use = filters_named(store, context.base) & store.git_settings.filters.keys()
    if private := (in_use | missing_filters(store, context.base)) - {LFS}:
        edited = [
            p for p in sorted(change.paths) if sets_attributes(p) and not matches(context.users_may_change, p)
        ]
        if edited:
            summary = (
                f"{summarize_list(edited)} decides which files go through {summarize_list(sorted(private))}"
            )
            found = Finding(check="filters", outcome="fail", summary=f"{summary}, and was changed")
            needs = Permissions(may_change=patterns_for(edited), from_user=True)
            yield with_needed_permissions(context, found, needs, expectations_in(change, edited))
    if missing := missing_filters(store, context.candidate):
        for name, paths in _paths_by_filter(context).items():
            if name in missing:
                summary = (
                    f"{summarize_list(paths)} must go through git's filter {name}, which is not set up in "
                    "the user's repository, so it would be committed as it is"
                )
                yield Finding(check="filters", outcome="fail", summary=summary)
    if empty := large_files.without_content(store, change.edits):
        summary = f"{summarize_list(empty)} is an LFS pointer whose content does not exist"
        yield Finding(check="filters", outcome="fail", summary=summary)


def _paths_by_filter(context: CheckContext) -> dict[str, list[str]]:
    """The files that the candidate writes, by the value of their attribute `filter`."""
    store, by_filter = context.runner.store, dict[str, list[str]]()
    paths = os.fsencode("".join(f"{edit.path}\0" for edit in context.change.edits if edit.new))
    with tempfile.TemporaryDirectory(dir=store.directory) as folder:
        git = store.git_for(Path(folder), Path(folder, "index"))
        git("read-tree", context.candidate)
        fields = git("check-attr", "-z", "--cached", "--stdin", "filter", stdin=paths).split("\0")
    for path, value in zip(fields[:-1:3], fields[2::3], strict=True):
        by_filter.setdefault(value, []).append(path)
    return by_filter

"""Runs the project's formatters over the files that a candidate changes."""

from collections.abc import Collection, Mapping

from signoff._checks.context import CheckContext
from signoff._host.folders import is_inside_without_links, read_regular
from signoff._host.store import FILE, Entry

_MAX_BYTES = 5 << 20


def reformatted(context: CheckContext) -> dict[str, Entry]:
    """The changed files that the formatters rewrite, as they write them.

    A file that was not formatted at the base is left alone, since its other lines are no part of the task.
    """
    change = context.change
    edits = {
        e.path: e
        for e in change.edits
        if e.new and e.new.mode[:3] == FILE[:3] and e.path not in change.locked
    }
    rewritten = _rewritten(context, context.candidate, edits) if context.settings.format else {}
    at_base = [path for path in rewritten if (old := edits[path].old) and old.mode[:3] == FILE[:3]]
    never_formatted = _rewritten(context, context.base, at_base)
    return {path: entry for path, entry in rewritten.items() if path not in never_formatted}


def formatted_texts(context: CheckContext, files: Mapping[str, str]) -> dict[str, str]:
    """These new files, as the formatters would write them on the base."""
    store = context.runner.store
    rewritten = _rewritten(
        context, store.with_files(context.base, files), files if context.settings.format else ()
    )
    return {**files, **{path: store.text_as_checked_out(path, entry) for path, entry in rewritten.items()}}


def _rewritten(context: CheckContext, commit: str, paths: Collection[str]) -> dict[str, Entry]:
    """A formatter that fails, as on a syntax error, changes nothing. The other guards then say why."""
    environment, store = context.runner.environment, context.runner.store
    entries, changed = store.entries(commit), {}
    with environment.pool.reserve(context.runner.workspace_kind) as name:
        workspace = environment.workspace(name)
        if not paths or environment.prepare(workspace, commit, for_checks=True):
            return {}
        files = {path: workspace.tree / path for path in paths}
        before = {path: read_regular(file, _MAX_BYTES) for path, file in files.items()}
        for command in context.settings.format:
            env = environment.check_environment(workspace)
            environment.run_check(workspace, command, env, seconds=None, may_read_hidden=False)
        for path, file in files.items():
            data = read_regular(file, _MAX_BYTES) if is_inside_without_links(workspace.tree, file) else None
            if data and data != before[path] and len(data) < _MAX_BYTES:
                blob = store.write_file(path, data.decode(errors="surrogateescape")).blob
                changed[path] = entries[path]._replace(blob=blob)
    return {path: entry for path, entry in changed.items() if entry != entries[path]}

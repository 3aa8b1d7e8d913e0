"""The shell tool. Each command runs as a `Job`, which also ends any processes that the command started."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from signoff._core.text import clip, strip_controls, summarize_list
from signoff._host.folders import remove
from signoff._host.git import Git
from signoff._host.jobs import Job, JobSpec
from signoff._react.tool import MAX_RESULT, Outcome, Tool, ToolError

Confine = Callable[[list[str], float], AbstractContextManager[JobSpec]]
"""Given a command line and a time limit in seconds, yields the `JobSpec` that runs it."""

_MAX_SECONDS = 3600
_DESCRIPTION = (
    "Run a bash command in the workspace, for up to `seconds`, and get its output and exit code. "
    "Each call starts afresh, has no input, and ends what it put in the background."
)


def shell_tool(confine: Confine, *, undo_in: Path | None = None) -> Tool:
    """Build the shell tool. Changes to the disposable clone `undo_in` are undone after each command."""

    def shell(command: str, seconds: float = 120) -> Outcome:
        if not command.strip() or not 0 < seconds <= _MAX_SECONDS:
            raise ToolError(f"Give a command, and at most {_MAX_SECONDS} seconds.")
        before = _untracked(undo_in) if undo_in else set()
        outcome = _run(confine, command, seconds)
        if undo_in and (undone := _undo(undo_in, before)):
            return Outcome(
                f"{outcome.text}\n[its changes were undone: {summarize_list(undone)}]", outcome.failed
            )
        return outcome

    return Tool(shell, description=_DESCRIPTION + (" Changes to files are undone." if undo_in else ""))


def _run(confine: Confine, command: str, seconds: float) -> Outcome:
    argv = [shutil.which("bash") or "/bin/sh", "-c", command]
    with tempfile.TemporaryDirectory() as folder, confine(argv, seconds) as spec:
        job = Job(Path(folder, "job"))
        job.start(spec)
        try:
            ending = job.wait()
        finally:
            job.stop()
        output = clip(strip_controls(job.output()).rstrip(), MAX_RESULT) or "[no output]"
    if ending is None or ending.why != "exit":
        why = f"ended after {seconds:g} s" if ending and ending.why == "deadline" else "it could not run"
        return Outcome(f"{output}\n[{why}]", failed=True)
    return Outcome(f"{output}\n[exit code {ending.exit}]", failed=bool(ending.exit))


def _untracked(clone: Path) -> set[str]:
    return set(Git(tree=clone).fields("ls-files", "-z", "--others", "--exclude-standard"))


def _undo(clone: Path, before: set[str]) -> list[str]:
    git, added = Git(tree=clone), _untracked(clone) - before
    edited = git.fields("diff", "-z", "--name-only", "HEAD")
    for path in added:
        remove(clone / path)
    if edited:
        git("reset", "--hard", "--quiet")
    return sorted({*added, *edited})

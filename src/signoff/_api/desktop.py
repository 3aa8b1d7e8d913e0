"""Serves a standalone desktop to any MCP client, and reads the desktop action logs of a board's calls."""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from signoff._agents.desktop_evidence import desktop_calls
from signoff._core.config import FILE_NAME
from signoff._core.contract import MAX_APPS
from signoff._core.desktop import LOG, DesktopAction, actions_in
from signoff._core.errors import UsageError
from signoff._core.model import Frozen
from signoff._core.text import one_line
from signoff._desktop.launch import desktop_problem, launch_for
from signoff._desktop.log import Log, read_log_file
from signoff._desktop.tool_schemas import ToolResult
from signoff._host.repo import Repo
from signoff._host.sandbox import Sandbox
from signoff._host.sandboxes.base import Access
from signoff._host.signals import on_interrupt
from signoff._host.variables import for_network, in_scratch
from signoff._step.project_state import ProjectState


class ActionLog(Frozen):
    """What one call did on its desktop."""

    call: str
    actions: tuple[DesktopAction, ...]
    """Empty once `gc` has removed them."""
    altered: bool
    """The log no longer has the hash that was recorded."""


def action_logs(project: ProjectState, task: str, number: int | None) -> list[ActionLog]:
    """The action logs of a task's attempt, oldest first, including that of a call which is still running."""
    journal, found = project.journal_if_any(), []
    attempts = journal.attempts.of(journal.board.get(task).id)
    for attempt in attempts[-1:] if number is None else attempts[max(number - 1, 0) : max(number, 0)]:
        running = [call for call in journal.calls.with_key(f"executor:{attempt.id}") if not call.reply]
        for call in (*desktop_calls(journal, attempt), *running):
            log = read_log_file(project.repo.call_folder(call.id), LOG)
            use = call.reply.desktop if call.reply else None
            altered = bool(log and use and hashlib.sha256(log).hexdigest() != use.log)
            if log or use:
                found.append(
                    ActionLog(call=f"call-{call.id}", actions=tuple(actions_in(log)), altered=altered)
                )
    return found


def screenshot(project: ProjectState, call: str, name: str) -> bytes:
    number = re.fullmatch(r"[0-9a-f]{32}\.png", name) and re.fullmatch(r"call-([0-9]{1,18})", call)
    png = number and read_log_file(project.repo.call_folder(int(number[1])), name)
    if not png:
        raise UsageError(f"there is no screenshot {one_line(f'{call}/{name}')!r}, or `gc` removed it")
    return png


def serve(folder: Path, apps: Sequence[str]) -> None:
    """Serve a new desktop's tools on stdio until the client disconnects. Its applications run in `folder`."""
    from signoff._desktop.display import DesktopError, Display
    from signoff._desktop.tools import Tools

    if problem := desktop_problem():
        raise UsageError(problem)
    if len(apps) > MAX_APPS or not all(map(str.strip, apps)):
        raise UsageError(f"give up to {MAX_APPS} applications, each as a command")
    project = ProjectState(Repo.find(folder))
    with contextlib.ExitStack() as stack:

        def shut_down() -> None:
            """Clean up and exit at once: a client's signal arrives while a thread is blocked on stdin."""
            stack.close()
            os._exit(0)

        stack.enter_context(on_interrupt(shut_down))
        name = stack.enter_context(tempfile.TemporaryDirectory(prefix="signoff-", ignore_cleanup_errors=True))
        scratch = Path(name).resolve()
        folder = folder if apps else scratch
        env = in_scratch(scratch, scratch / "cache", folder, for_network())
        read_only = [path for path in (folder / ".git", folder / FILE_NAME) if path.exists()]
        access = Access([folder, scratch], network=True, read_only=read_only)
        launch = launch_for(apps, Sandbox(project.repo, project.config()), folder, access, env)
        display = stack.enter_context(contextlib.closing(Display(launch)))
        from signoff._desktop import server

        tools, starting = Tools(display, Log()), True

        def use(tool: str, arguments: dict[str, Any]) -> ToolResult:
            """Run a tool. The first call waits for the apps, since clients allow little startup time."""
            nonlocal starting
            if starting:
                starting = False
                try:
                    display.await_apps()
                    display.settle()
                except DesktopError as error:
                    return ToolResult(str(error), failed=True)
            return tools.use(tool, arguments)

        server.serve(use)

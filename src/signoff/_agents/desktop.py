"""Sets up the desktop for one call, and collects the work that was done on it.

The applications work in the call's clone. If only they may change it, the agent works in a separate copy.
"""

import hashlib
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from signoff._core.desktop import LOG, Desktop, DesktopUse, actions_in
from signoff._core.errors import Halt
from signoff._core.globs import matches
from signoff._desktop.launch import desktop_problem, launch_for
from signoff._desktop.log import read_log_file
from signoff._desktop.messages import REQUEST_VARIABLE, DesktopReport, DesktopRequest, report_file
from signoff._host.environment import Environment
from signoff._host.folders import make_empty_folder
from signoff._host.jobs import JobSpec
from signoff._host.sandboxes.base import Access
from signoff._host.variables import for_network, new_variables
from signoff._host.workspace import Workspace

_APP_TEMP_FILES = (
    ".~lock.*#",
    "lu*.tmp",
    "*~",
    ".#*",
    "\\#*#",
    ".*.sw?",
    "*.kate-swp",
    ".goutputstream-*",
    "~$*",
)
_MAX_FOREIGN_PATHS = 100


def _python_command(module: str) -> list[str]:
    """Return a command that runs a desktop module. With `-I`, no file of the clone can shadow a module."""
    path = [folder for folder in sys.path if os.path.isabs(folder)]
    code = f"import sys; sys.path[:] = {path!a}; from signoff._desktop.{module} import main; main()"
    return [sys.executable, "-I", "-c", code]


class CallDesktop:
    def __init__(self, environment: Environment, workspace: Workspace, folder: Path) -> None:
        """`folder` is the call's folder, which holds the action log."""
        self._environment, self._clone, self._folder = environment, workspace, folder
        self._desktop_workspace = environment.workspace(f"{workspace.name}/desktop")
        """Its scratch folder is the applications' home, and its tree is the agent's copy."""
        self.program = workspace.scratch / "bin" / "signoff-desktop"
        """The script that starts the desktop's MCP server inside the agent's sandbox."""
        self.needs = [sys.executable, *sys.path]

    def prepare(self, desktop: Desktop | None) -> Path:
        """Return the folder in which the agent works."""
        if desktop is None:
            if self._clone.note("desktop"):
                self._clone.set_note("desktop", [])
            return self._clone.tree
        if problem := desktop_problem():
            raise Halt("error", problem)
        store = self._environment.store
        checked_out = store.commit(self._clone.indexed_tree(), [])
        before = store.commit(self._clone.snapshot(), [])
        # Files that `setup` and `copy` put in the clone do not count as the applications' work.
        self._clone.set_note(
            "desktop", [before, checked_out, "only"] if desktop.only else [before, before, ""]
        )
        if desktop.only:
            self._desktop_workspace.check_out(before)
        return self._desktop_workspace.tree if desktop.only else self._clone.tree

    def wrap(self, agent: JobSpec, desktop: Desktop) -> JobSpec:
        """Wrap the agent's process in a parent process that runs the desktop for it."""
        environment, clone, desktop_workspace, socket = (
            self._environment,
            self._clone,
            self._desktop_workspace,
            self._clone.scratch / "desktop.sock",
        )
        self.program.write_text(f"#!/bin/sh\nexec {shlex.join([*_python_command('server'), str(socket)])}\n")
        self.program.chmod(0o755)
        env = new_variables(desktop_workspace, for_network() | environment.granted, clone.tree)
        access = Access(
            [clone.tree, desktop_workspace.scratch, make_empty_folder(desktop_workspace.cache)], network=True
        )
        request = DesktopRequest(
            setting=launch_for(desktop.apps, environment.sandbox, clone.tree, access, env),
            agent=tuple(agent.argv),
            socket=socket,
            call=self._folder,
            secrets=agent.secrets,
            take_turns=desktop.only and not environment.sandbox.is_on,
            owner=os.getpid(),
        )
        return replace(
            agent,
            argv=_python_command("call_process"),
            env={**agent.env, REQUEST_VARIABLE: request.model_dump_json()},
            contained=False,
            start_seconds=agent.start_seconds and 2 * agent.start_seconds,
        )

    def collect_work(self, tree: str) -> tuple[str, DesktopUse | None]:
        """Return the tree without the applications' temporary files, and how the desktop was used."""
        if not (note := self._clone.note("desktop")):
            return tree, None
        store, (before, start, only), file = self._environment.store, note, report_file(self._folder)
        report = DesktopReport.model_validate_json(file.read_bytes()) if file.exists() else None
        foreign: Sequence[str] = report.foreign if report else ()
        if only and not self._environment.sandbox.is_on and (foreign or not report):
            # The agent may have changed these files itself, so discard the changes.
            tree = store.tree(before)
        if only:
            foreign = sorted(
                {*foreign, *(edit.path for edit in store.edits(before, self._desktop_workspace.snapshot()))}
            )
        work = {
            e.path: e.new for e in store.edits(before, tree) if e.old or not matches(_APP_TEMP_FILES, e.path)
        }
        logged = read_log_file(self._folder, LOG)
        if report and report.log not in ("", hashlib.sha256(logged).hexdigest()):
            foreign = ["the action log", *foreign]
        return store.tree(store.with_changes(start, work)), DesktopUse(
            log=hashlib.sha256(logged).hexdigest(),
            actions=sum(action.tool not in ("start", "end") for action in actions_in(logged)),
            problem=report.problem if report else "",
            foreign=tuple(path.encode(errors="replace").decode() for path in foreign[:_MAX_FOREIGN_PATHS]),
        )

"""Gives one check or agent call its own services, each with a free port and an empty data folder."""

import json
import os
import re
import shlex
import socket
import sys
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from signoff._core.commands import folders_entered, scripts_run, without_cd, words_of
from signoff._core.config import Service
from signoff._core.text import clip, one_line, strip_controls
from signoff._host import service_runner
from signoff._host.folders import read_regular
from signoff._host.jobs import shell
from signoff._host.sandboxes.base import Access, SandboxKind
from signoff._host.workspace import Workspace

_MAX_LOG_BYTES = 1 << 20
_recent_ports: deque[int] = deque(maxlen=1000)
"""A port that was just given out may not be in use yet, so the system could offer it again."""


class Process(NamedTuple):
    """What to run in the sandbox."""

    argv: Sequence[str]
    env: Mapping[str, str]
    access: Access
    needs: Sequence[str] = ()
    """Further words that may name a path which the process must see."""


class ServiceFailure(NamedTuple):
    name: str
    summary: str
    log: str


def missing_files(service: Service, exists: Callable[[str], bool]) -> list[str]:
    """The scripts and folders of the project that the service starts with, and that do not exist."""
    rest = without_cd(service.start)
    first = service.start.removesuffix(rest) + re.split(r"[;&|\n]", rest)[0]  # It may build what comes after.
    named = {*scripts_run(first), *folders_entered(first)}
    return sorted(name for name in named if not re.search(r"^[/~]|[${*]", name) and not exists(name))


def _free_port() -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as server:
            port: int = server.getsockname()[1]
        if port not in _recent_ports:
            _recent_ports.append(port)
            return port


def with_services(
    process: Process,
    services: Mapping[str, Service],
    workspace: Workspace,
    *,
    sandbox: SandboxKind | None,
    required: bool,
    withheld: Collection[str] = (),
) -> Process:
    """Returns a process that starts the services first.

    One whose script is not in the clone is left out, since a task may be about to write it. Unless they are
    `required`, the command runs even if one fails. The services do not get the variables in `withheld`.
    """
    services = {
        name: s
        for name, s in services.items()
        if not missing_files(s, lambda path: (workspace.tree / path).exists())
    }
    if not services:
        return process
    logs = workspace.scratch / "services"
    logs.mkdir()
    # In a sandbox's TMPDIR, the path is short enough for a Unix socket.
    data_root = sandbox.short_temporary(Path(process.env["TMPDIR"])) / "services" if sandbox else logs
    env, described = dict(process.env), []
    for name, service in services.items():
        port, data = _free_port(), str(data_root / name)
        start, ready = (
            _filled(command or "", port, shlex.quote(data)) for command in (service.start, service.ready)
        )
        env |= {variable: _filled(value, port, data) for variable, value in service.env.items()}
        listens = any("{port}" in text for text in (service.start, *service.env.values()))
        described.append(
            {"name": name, "start": start, "ready": ready, "port": port if listens else None, "data": data}
            | {"log": str(logs / f"{name}.log"), "seconds": service.ready_seconds}
        )
    request = {"services": described, "folder": str(workspace.tree), "logs": str(logs), "shell": shell()}
    must_stop = not (sandbox and sandbox.has_own_shared_memory)
    options = {"required": required, "must_stop": must_stop, "withheld": list(withheld)}
    env |= {service_runner.REQUEST_VARIABLE: json.dumps(request | options), "SIGNOFF_SERVICE_LOGS": str(logs)}
    as_nobody = bool(sandbox and os.geteuid() == 0 and sandbox.can_show_root_as_nobody())
    env |= dict.fromkeys(("USER", "LOGNAME"), "nobody") if as_nobody else {}
    argv = [sys.executable, "-I", "-S", service_runner.__file__, *process.argv]
    named = [
        word for s in services.values() for command in (s.start, s.ready or "") for word in words_of(command)
    ]
    return Process(argv, env, replace(process.access, as_nobody=as_nobody), [*process.needs, *named])


def _filled(text: str, port: int, data: str) -> str:
    return text.replace("{port}", str(port)).replace("{data}", data)


def failure_in(workspace: Workspace, services: Collection[str], secrets: str) -> ServiceFailure | None:
    """Returns how a service failed during the workspace's last process, if one did."""
    logs = workspace.scratch / "services"
    try:
        name, problem = map(str, json.loads(read_regular(logs / service_runner.FAILURE_FILE, 1000) or b""))
    except (ValueError, TypeError):
        return None
    if name not in services or logs.is_symlink():
        return None
    log = b"".join(
        read_regular(logs / f"{name}.{kind}", _MAX_LOG_BYTES) or b"" for kind in ("log", "log.ready")
    )
    text = re.sub(secrets, "[masked]", strip_controls(log.decode(errors="replace")))
    return ServiceFailure(name, f"the service {name} {one_line(problem)}", clip(text.strip(), 1500))

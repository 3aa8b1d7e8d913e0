"""Starts the services, runs one command, and stops them. It is a script, and imports nothing from signoff.

It runs inside the command's sandbox, so the services share the command's private network and end with it.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from typing import Any

REQUEST_VARIABLE = "SIGNOFF_SERVICES"
FAILURE_FILE = "failure.json"
_START_SECONDS, _STOP_SECONDS = 0.5, 3


class Failure(Exception):
    pass


def _start(service: dict[str, Any], request: dict[str, Any]) -> subprocess.Popen[bytes]:
    os.makedirs(service["data"], mode=0o700)
    with open(service["log"], "ab") as log:
        return subprocess.Popen(
            [request["shell"], "-c", service["start"]],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=request["folder"],
            env=request["env"],
            process_group=0,
        )


def _is_ready(service: dict[str, Any], request: dict[str, Any], seconds: float) -> bool:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        if service["ready"]:
            with open(f"{service['log']}.ready", "wb") as log:
                argv = [request["shell"], "-c", service["ready"]]
                return not subprocess.call(
                    argv,
                    stdin=subprocess.DEVNULL,
                    cwd=request["folder"],
                    env=request["env"],
                    timeout=seconds,
                    stdout=log,
                    stderr=log,
                )
        if service["port"]:
            socket.create_connection(("localhost", service["port"]), timeout=seconds).close()
        return True
    return False


def _require_alive(service: dict[str, Any], process: subprocess.Popen[bytes]) -> None:
    """An exit code of 0 is no failure: the command may have put its server into the background."""
    if process.poll():
        raise Failure(service["name"], f"ended with exit code {process.returncode}")


def _await_ready(service: dict[str, Any], request: dict[str, Any], process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + service["seconds"]
    if not (service["ready"] or service["port"]):  # Nothing tells when it is ready. It may fail at once.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_START_SECONDS)
        _require_alive(service, process)
    while not _is_ready(service, request, min(max(deadline - time.monotonic(), 0.1), 60)):
        _require_alive(service, process)
        if time.monotonic() > deadline:
            raise Failure(service["name"], f"was not ready within {service['seconds']:g} s")
        time.sleep(0.05)


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    """Let the services free what outlives them, such as shared memory. The job's runner kills the rest."""
    for process in reversed(processes):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(_STOP_SECONDS)


def main() -> int:
    request, processes, code = json.loads(os.environ.pop(REQUEST_VARIABLE)), [], None
    request["env"] = {name: value for name, value in os.environ.items() if name not in request["withheld"]}
    try:
        for service in request["services"]:
            processes.append(_start(service, request))
            _await_ready(service, request, processes[-1])
        code = subprocess.call(sys.argv[1:])
        for service, process in zip(request["services"], processes, strict=True) if code else ():
            _require_alive(service, process)
    except Failure as failure:
        with open(os.path.join(request["logs"], FAILURE_FILE), "w") as file:
            json.dump(failure.args, file)
        if code is None:
            code = 1 if request["required"] else subprocess.call(sys.argv[1:])
    finally:
        _stop(processes if request["must_stop"] else [])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main())

"""Runs a command beside the mock model, in namespaces that hold only loopback and their own processes.

In its folder it reads `script.json`, and writes `requests.jsonl` and `survivors.json`.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil

_NAMESPACES = "bwrap --dev-bind / / --unshare-net --unshare-pid --proc /proc --die-with-parent".split()


def wrapped(folder, command):
    return [*_NAMESPACES, sys.executable, __file__, str(folder), *command]


def _survivors():
    others = [process for process in psutil.process_iter() if process.pid not in (1, os.getpid())]
    for process in psutil.wait_procs(others, timeout=10)[1]:
        with contextlib.suppress(psutil.Error):
            yield process.cmdline()


def _process_at(port):
    return next((c.pid for c in psutil.net_connections() if c.laddr.port == port and c.pid), None)


def main(folder, command):
    sys.path.insert(0, str(Path(__file__).parents[2]))
    from tests.mock.server import Model

    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    Model(json.loads((folder / "script.json").read_text()), folder / "requests.jsonl", session=_process_at)
    code = subprocess.run(command).returncode
    (folder / "survivors.json").write_text(json.dumps(list(_survivors())))
    return code


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))

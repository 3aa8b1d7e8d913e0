"""Running signoff's command line in a fork of a process that has it imported already.

Starting Python takes most of a short command's time, and the tests give thousands. A fork is still a process
of its own, with the lab's variables, folder and pipes. `Lab.start` and the tests of the wheel start cold.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from functools import cache

PROGRAM = [sys.executable, "-m", "signoff"]
_MODULES = "_cli.main _cli.status_text _api.project _api.running _tasks.editing _api.maintenance"
_turn = threading.Lock()


def can_run(program, env):
    """False where the variables bear on how Python starts."""
    special = any(name.startswith(("PYTHON", "LC_", "LD_", "TZ")) for name in env)
    return program == PROGRAM and env.get("LANG") == "C.UTF-8" and not special


@cache
def _server():
    ours, theirs = socket.socketpair()
    with theirs:
        env = {"LANG": "C.UTF-8", "PYDANTIC_DISABLE_PLUGINS": "__all__"}
        process = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=theirs, stdout=subprocess.DEVNULL, env=env, cwd="/"
        )
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def run(args, cwd, env, timeout):
    """The exit code, and what was printed to each stream."""
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        with theirs, _turn:
            socket.send_fds(_server(), [b"."], [theirs.fileno(), out.fileno(), err.fileno()])
        ours.settimeout(timeout)
        ours.sendall(json.dumps([list(map(os.fsdecode, args)), str(cwd), env], default=str).encode() + b"\n")
        with ours.makefile() as answers:
            pid = int(answers.readline())
            try:
                code = int(answers.readline())
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                raise
        out.seek(0)
        err.seek(0)
        return code, out.read(), err.read()


def _warm_up():
    for name in _MODULES.split():
        importlib.import_module(f"signoff.{name}")
    for model in importlib.import_module("signoff._core.model").Frozen.__subclasses__():
        model.model_rebuild()
    gc.freeze()


def _serve():
    """Returns only in a fork, with its descriptors."""
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if os.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)
    sys.exit()


def _become_signoff(link, out, err):
    with open(link, "rb", closefd=False) as request:
        args, cwd, env = json.loads(request.readline())
    if pid := os.fork():
        os.write(link, b"%d\n" % pid)
        os.write(link, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.close(link)
    for number, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), out, err)):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = args
    importlib.import_module("signoff._cli.main").main()


if __name__ == "__main__":
    _warm_up()
    _become_signoff(*_serve())

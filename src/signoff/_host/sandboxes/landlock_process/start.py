"""Starts the command, supervises it, and ends whatever it leaves behind.

The arguments are pairs, then `--` and the command. A pair is a mode and a path, or a setting and its value:
`cwd`, `network` ("yes" or "no"), `abi`, and `temporary` (a folder to create for TMPDIR).
"""

import _thread
import contextlib
import os
import signal
import sys

from signoff._host.sandboxes.landlock_process import files, kernel, processes, seccomp
from signoff._host.sandboxes.landlock_process.sockets import Sockets

_SETTINGS = ("cwd", "network", "abi", "temporary")
_SET_DEATH_SIGNAL, _ADOPT_ORPHANS = 1, 36


def main() -> None:
    """The supervisor is a child in a session of its own, so that it can clean up if this one is killed."""
    kernel.prctl(_SET_DEATH_SIGNAL, signal.SIGKILL)
    parent_is_gone, parent_is_alive = os.pipe()
    if supervisor := os.fork():
        os._exit(_exit_code(os.waitpid(supervisor, 0)[1]))
    os.close(parent_is_alive)
    os.setsid()
    end = sys.argv.index("--")
    pairs = list(zip(sys.argv[1:end:2], sys.argv[2:end:2], strict=True))
    settings = {key: value for key, value in pairs if key in _SETTINGS}
    modes = {path: mode for mode, path in pairs if mode not in _SETTINGS}
    try:
        os._exit(_supervise(sys.argv[end + 1 :], settings, modes, parent_is_gone))
    except OSError as error:
        sys.exit(f"landlock: {error}")


def _exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _supervise(argv: list[str], settings: dict[str, str], modes: dict[str, str], parent_is_gone: int) -> int:
    kernel.prctl(_ADOPT_ORPHANS, 1)
    os.chdir(settings["cwd"])
    os.environ["PWD"] = settings["cwd"]
    if os.path.isfile(prompt := processes.link_target("/proc/self/fd/0")):
        modes[prompt] = files.READ  # So that /dev/stdin can be opened.
    paths, network = files.Files(modes), settings["network"] == "yes"
    sockets = Sockets(paths, network=network)
    judges = dict.fromkeys(files.CALLS, paths.judge) | dict.fromkeys(sockets.calls, sockets.judge)
    judges["kill"] = processes.judge_signal
    if temporary := settings.get("temporary"):
        _remove(temporary)
        os.mkdir(temporary, 0o700)
        paths.created.add(temporary)
        os.environ["TMPDIR"] = temporary
    try:
        listener, command = _start(argv, paths.grants(), list(judges), network, int(settings["abi"]))
        _thread.start_new_thread(seccomp.serve, (listener, lambda call: judges[call.name](call)))
        _thread.start_new_thread(_kill_at_end_of_file, (parent_is_gone, command))
        while (ended := os.wait())[0] != command:
            pass
        return _exit_code(ended[1])
    finally:
        _kill_all()
        for path in list(paths.created):
            _remove(path)


def _start(
    argv: list[str], grants: list[tuple[str, int]], supervised: list[str], network: bool, abi: int
) -> tuple[int, int]:
    """Returns the seccomp listener and the command's process id. Only a short-lived thread is confined."""
    outcome: list[tuple[int, int] | Exception] = []
    (running := _thread.allocate_lock()).acquire()

    def confine_and_spawn() -> None:
        try:
            kernel.restrict_this_thread(grants, network=network, abi=abi)
            listener = seccomp.filter_this_thread(supervised)
            defaults = (signal.SIGPIPE, signal.SIGXFSZ)
            outcome.append(
                (listener, os.posix_spawnp(argv[0], argv, os.environ, setsid=True, setsigdef=defaults))
            )
        except Exception as error:
            outcome.append(error)
        running.release()

    _thread.start_new_thread(confine_and_spawn, ())
    running.acquire()
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def _kill_at_end_of_file(file: int, pid: int) -> None:
    os.read(file, 1)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def _kill_all() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid in processes.all_inside():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


def _remove(path: str) -> None:
    """It is rare that anything is left, and the imports would take longer than many a command."""
    with contextlib.suppress(OSError):
        os.rmdir(path)
    if os.path.lexists(path):
        from pathlib import Path

        from signoff._host.folders import remove

        with contextlib.suppress(OSError):
            remove(Path(path))

"""The script that runs in the desktop's sandbox and starts the display and the applications.

It ends them all when its standard input closes, however its parent ended. It prints the display's name, and
then the index and exit code of each application that ends.
"""

import ctypes
import json
import os
import random
import select
import signal
import subprocess
import sys
import time
from typing import Any

_SET_DEATH_SIGNAL, _ADOPT_ORPHANS = 1, 36
_prctl = ctypes.CDLL(None).prctl


def _spawn(argv: list[str], **options: Any) -> subprocess.Popen[bytes]:
    with open(os.path.join(os.environ["XDG_RUNTIME_DIR"], "output"), "ab") as log:
        return subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            preexec_fn=lambda: _prctl(_SET_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0),
            **options,
        )


def _start_display(xvfb: str, size: str) -> str:
    """Start Xvfb and return the display's name.

    The display leaves no file behind, and its number is far from any that the user's display could have.
    """
    for number in random.sample(range(1000, 50_000), 3):
        ready, ready_write = os.pipe()
        flags = f":{number} -displayfd {ready_write} -screen 0 {size}x24 -dpi 96 -s 0 -noreset"
        disabled = "-nolisten tcp -nolisten unix -extension MIT-SHM"
        _spawn(
            [xvfb, *flags.split(), *disabled.split(), "-auth", os.environ["XAUTHORITY"]],
            pass_fds=[ready_write],
        )
        os.close(ready_write)
        with open(ready) as answer:
            if answer.readline():
                return f":{number}"
    sys.exit("Xvfb did not start")


def _start_window_manager(openbox: str) -> None:
    settings = os.path.join(os.path.dirname(__file__), "openbox.xml")
    ready = """/bin/sh -c ': > "$XDG_RUNTIME_DIR/managed"'"""
    manager = _spawn([openbox, "--sm-disable", "--config-file", settings, "--startup", ready])
    while not os.path.exists(os.path.join(os.environ["XDG_RUNTIME_DIR"], "managed")):
        if manager.poll() is not None:
            sys.exit("openbox did not start")
        time.sleep(0.02)


def main() -> None:
    plan = json.loads(sys.stdin.readline())
    _prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
    os.environ["DISPLAY"] = _start_display(plan["xvfb"], plan["size"])
    _start_window_manager(plan["openbox"])
    running = {number: _spawn(["/bin/sh", "-c", app]) for number, app in enumerate(plan["apps"])}
    print(os.environ["DISPLAY"], flush=True)
    try:
        while not select.select([sys.stdin], [], [], 0.1)[0]:
            for number in [number for number, app in running.items() if app.poll() is not None]:
                print(number, running.pop(number).returncode, flush=True)
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()

"""The process in the desktop's sandbox: it starts the display and the applications, and ends them all
when its standard input closes, however its parent ended. It is started as a script.

It prints the display's name, and then the number and exit code of each application that ends.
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


def _display(xvfb: str, size: str) -> str:
    """One that leaves no file behind, and is far from any number that the user's own could have."""
    for number in random.sample(range(1000, 50_000), 3):
        ready, tell = os.pipe()
        flags = f":{number} -displayfd {tell} -screen 0 {size}x24 -dpi 96 -s 0 -noreset"
        closed = "-nolisten tcp -nolisten unix -extension MIT-SHM"
        _spawn([xvfb, *flags.split(), *closed.split(), "-auth", os.environ["XAUTHORITY"]], pass_fds=[tell])
        os.close(tell)
        with open(ready) as answer:
            if answer.readline():
                return f":{number}"
    sys.exit("Xvfb did not start")


def _manage_windows(openbox: str) -> None:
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
    os.environ["DISPLAY"] = _display(plan["xvfb"], plan["size"])
    _manage_windows(plan["openbox"])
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

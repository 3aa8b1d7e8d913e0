"""Every wait of `watch`. It ends on Ctrl-C and on `signoff stop`."""

import threading
import time
from collections.abc import Callable
from datetime import datetime

from signoff._core.errors import Halt
from signoff._step.project_state import ProjectState

STOPPED = "`signoff watch` is not running"


class Clock:
    def __init__(self, project: ProjectState, say: Callable[[str], None]) -> None:
        self._stop_file, self.say, self._is_interrupted = project.watch_stop_file, say, False
        self._stop_file.unlink(missing_ok=True)
        self.run_ended = threading.Event()

    def interrupt(self) -> None:
        self._is_interrupted = True

    @property
    def must_stop_now(self) -> bool:
        """False after `signoff stop --after-task`."""
        return self._is_interrupted or (self._stop_file.exists() and self._stop_file.read_text() == "now")

    def check(self) -> None:
        if self._is_interrupted or self._stop_file.exists():
            raise Halt("stopped", STOPPED)

    def sleep(self, moment: float, reason: str, until: threading.Event | None = None) -> None:
        self.check()
        if reason:
            self.say(f"{reason}; trying again at {datetime.fromtimestamp(moment):%H:%M:%S}")
        while (left := moment - time.time()) > 0 and not (until and until.is_set()):
            time.sleep(min(left, 0.1))
            self.check()

import os
import re
import select

import pytest

from signoff._cli import live
from signoff._core.records import Event, Progress
from tests.kit import TOUCH, held, until


@pytest.mark.slow
def test_a_terminal_shows_what_a_task_is_doing_and_for_how_long(lab):
    lab.script(executor=[held(lab, TOUCH)])
    lab.simple("a")
    lab.env |= {"TERM": "xterm", "COLUMNS": "120"}
    screen, terminal = os.openpty()
    shown = bytearray()

    def read():
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return shown.decode(errors="replace")

    with lab.start("run", stdout=terminal) as run:
        try:
            until(lambda: re.search(r"a: executor.*, for 0:00:(?!00)\d\d \(0:00:\d\d on this task\)", read()))
        finally:
            (lab.shared / "go").touch()
        until(lambda: read() and run.poll() is not None)
    os.close(screen), os.close(terminal)
    assert run.returncode == 0


def test_a_pipe_gets_progress_after_ever_longer_silences(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(live.time, "monotonic", lambda: now)
    with live.watching() as listener:
        for now in range(200):
            if now == 100:
                listener(Event(seq=1, at=0, kind="note", text="Something happened"))
            listener(Progress(task="a", stage="checking: suite" if now < 100 else "checking: flaky"))
    assert [line[10:] for line in capsys.readouterr().out.splitlines()] == [
        "a: checking: suite, for 0:00:30 (0:00:30 on this task)",
        "a: checking: suite, for 0:01:30 (0:01:30 on this task)",
        "Something happened",
        "a: checking: flaky, for 0:00:30 (0:02:10 on this task)",
        "a: checking: flaky, for 0:01:30 (0:03:10 on this task)",
    ]

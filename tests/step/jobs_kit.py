"""Holding the calls of a run with several jobs at gates, and seeing where each job is."""

import contextlib
import json
import signal

from tests.kit import until


@contextlib.contextmanager
def running(lab, jobs):
    with lab.start("run", "--jobs", str(jobs)) as run:
        try:
            yield run
        finally:
            run.send_signal(signal.SIGINT)  # Or a failed test would wait for ever at a gate.


def gated(lab, turn, gate):
    """A turn that says that it has begun, and waits until the test opens its gate."""
    mark = f"{lab.shared}/{gate}-$SIGNOFF_TASK"
    wait = f"touch {mark}; until [ -e {mark}.go ]; do sleep 0.05; done"
    return turn | {"run": f"{turn.get('run', 'true')}; {wait}"}


def at(lab, gate, *ids):
    until(lambda: all((lab.shared / f"{gate}-{id}").exists() for id in ids))


def let(lab, gate, *ids):
    for id in ids:
        (lab.shared / f"{gate}-{id}.go").touch()


def stages(lab):
    progress = json.loads(lab.sql("SELECT progress FROM runs ORDER BY id DESC")[0][0])
    return {job["task"]: job["stage"] for job in progress["jobs"]}


def calls(lab, role):
    return [task for (task,) in lab.sql("SELECT task FROM calls WHERE role = ? ORDER BY id", role)]

"""Projects of a given size, an instant agent that notes its calls, and runs that are watched."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from itertools import pairwise
from typing import NamedTuple

from tests.kit import Lab

GOAL = "Finish every item: for each, write the word done into a file of its name in the folder done."
CLAIM = "Wrote the word done into the file for this item, and read it back. Nothing else was changed."
NOTES = "The file for this item exists and holds the word done. No other file differs."
MAX_MB = 150
LOOK, SCRIPT = "grep -q done", "sh check.sh"
"""Two trivial checks. The second runs code, so signoff also repeats it and tries to make it fail."""

_AGENT = """began=$(date +%s.%N); bytes=$(($(wc -c) + ${{#SIGNOFF_SCHEMA}})); sleep={seconds}
[ $sleep = 0 ] || sleep $sleep
case $SIGNOFF_ROLE in
executor) echo done > "done/$SIGNOFF_TASK"; echo '{claim}';;
manager) cat {shared}/plan; echo '{{"actions": []}}' > {shared}/plan;;
*) echo '{{"verdict": "pass", "notes": "{notes}"}}';;
esac
echo "$SIGNOFF_ROLE $began $bytes" >> {shared}/calls"""


class Call(NamedTuple):
    role: str
    began: float
    bytes: int


class Ran(NamedTuple):
    seconds: float
    cpu: float
    """Of the process and of all that it waited for."""
    mb: float
    """The peak resident memory of the process alone."""


def say(text):
    print(text, flush=True)


def verdict(what, holds):
    say(f"  {'holds ' if holds else 'MISSED'}  {what}")
    return holds


@contextlib.contextmanager
def project(files):
    """A repository of small source files, a hundred to a folder. Its one check script is trivial."""
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(folder)
        lab.offer("date")
        texts = {"check.sh": 'grep -q done "$1"\n', "done/start": "done\n"}
        for number in range(files - len(texts)):
            texts[f"src/p{number // 10_000}/m{number // 100}/f{number}.py"] = f"VALUE = {number}\n"
        stream = "commit refs/heads/main\ncommitter Test <test@example.invalid> 0 +0000\ndata 0\n" + "".join(
            f"M 644 inline {path}\ndata {len(text)}\n{text}" for path, text in texts.items()
        )
        lab.git("init", "-q", "-b", "main")
        subprocess.run(["git", "fast-import", "--quiet"], cwd=lab.root, env=lab.env, input=stream.encode())
        lab.git("reset", "-q", "--hard")
        os.sync()  # Or the first to be measured would wait for these files.
        yield lab


def employ(lab, seconds=0):
    """Make signoff's agent a shell script that takes so long."""
    lab.tool("agent", _AGENT.format(seconds=seconds, shared=lab.shared, claim=CLAIM, notes=NOTES))
    (lab.shared / "plan").write_text('{"actions": []}')
    agent = {"kind": "command", "command": ["agent"], "writable": [str(lab.shared)]}
    lab.configure(agents={"instant": agent}, sandbox={"allow_unconfined": False}, limits={"rounds": 1000})


def plan(lab, items, check):
    """Have the manager answer the goal with one task for each item."""
    actions = [
        {
            "action": "add",
            "id": f"n{number}",
            "title": f"Finish item n{number}",
            "criteria": [{"text": f"n{number} is done", "command": f"{check} done/n{number}"}],
        }
        for number in range(items)
    ]
    (lab.shared / "plan").write_text(json.dumps({"actions": actions}))


def take_calls(lab):
    rows = [row.split() for row in (lab.shared / "calls").read_text().splitlines()]
    (lab.shared / "calls").unlink()
    return [Call(role, float(began), int(size)) for role, began, size in rows]


def round_times(calls, started):
    """The first round counts from the start. Each ends where the next one's executor begins."""
    _, *later = (call.began for call in calls if call.role == "executor")
    return [end - start for start, end in pairwise([started, *later])]


def watched(lab, *args, code=0, memory=True):
    """Run signoff to its end. Its output goes to a file."""
    started, peak = time.monotonic(), 0
    with (lab.folder / "output").open("w") as output:
        process = lab.start(*args, stdout=output, stderr=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG if memory else 0))[0]:
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{process.pid}/status") as file:
                peak = int(file.read().split("VmHWM:")[1].split()[0])
            time.sleep(0.05)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == code, (lab.folder / "output").read_text()[-3000:]
    return Ran(time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak * 1024 / 1e6)

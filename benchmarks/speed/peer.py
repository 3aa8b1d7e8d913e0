"""The peer, LongHorizon-Harness, in an environment of its own, with no network and only a scripted agent."""

import json
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from benchmarks.speed.bed import CLAIM, GOAL, NOTES, say, take_calls

RELEASE = "lh-harness==0.1.8"
_HOME = Path(__file__).parents[2] / ".ci/tools" / RELEASE.replace("==", "-")

_STATE = f"Current task state:\nItems are finished one by one.\n\nTask contract:\n{GOAL}\n\n"
_REPLIES = {
    "manager": (
        f"{_STATE}Dependency assessment:\nNone.\n\nNext: cli\nTask: Finish the next item\n"
        "Related audit reports: none\nBoundaries: only the folder done"
    ),
    "executor": CLAIM,
    "auditor": (
        f"Status: complete\nIntegrity: clean\nContract audit: aligned\n\n{NOTES}\n\n"
        "Acceptance-constraint backcheck:\nAll hold.\nBlocking constraints: none\n"
        "State update for manager: one more item is finished."
    ),
}
_AGENT = """case $1 in --version) echo '2.1.0 (Claude Code)'; exit;; --help) exit;; esac
began=$(date +%s.%N); bytes=$(wc -c); role=${{LH_HARNESS_CLAUDE_ROLE#cli_}}
[ "$role" != executor ] || echo done > "done/n$began"
cat {shared}/$role.reply || cat {shared}/executor.reply
echo "$role $began $bytes" >> {shared}/calls"""


@cache
def program():
    if not (_HOME / "bin/lh-harness").exists():
        say(f"installing {RELEASE} into {_HOME}")
        subprocess.run([sys.executable, "-m", "venv", _HOME], check=True)
        subprocess.run([_HOME / "bin/pip", "install", "-q", RELEASE], check=True)
    return _HOME / "bin/lh-harness"


def run(lab, rounds):
    """Let it work on the lab's checkout for so many rounds. Return when it started, and its calls."""
    for role, text in _REPLIES.items():
        events = [
            {
                "type": "assistant",
                "message": {"role": "assistant", "content": [{"type": "text", "text": text}]},
            },
            {"type": "result", "subtype": "success", "is_error": False, "result": text},
        ]
        (lab.shared / f"{role}.reply").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    lab.tool("claude", _AGENT.format(shared=lab.shared))
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", program()]
    options = f"--agent claude_code --model fake --run-id r --max-rounds {rounds} --no-dashboard".split()
    started = time.time()
    done = subprocess.run(
        [*offline, "run", "--task", GOAL, *options],
        cwd=lab.root,
        env=lab.env | {"PATH": str(lab.bin)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    (lab.bin / "claude").unlink()
    calls = take_calls(lab)
    for role in _REPLIES:
        assert [call.role for call in calls].count(role) == rounds, f"{calls}\n{done.stdout}\n{done.stderr}"
    return started, calls

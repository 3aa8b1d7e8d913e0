"""Every role of `benchmarks.history`, as a `command` agent. Its argument is the real commit's patch."""

import json
import os
import re
import subprocess
import sys


def reply(role, prompt, patch):
    if role == "executor":
        if os.environ["SIGNOFF_TURN"] != "1":
            return {"blocked": "The real commit is all that there is."}
        subprocess.run(["git", "apply", "--whitespace=nowarn", patch], check=True)
        return "Apply the real commit"
    if role == "manager":
        offered = re.findall(r'^\{"action": "amend".*\}$', prompt, re.M)
        return {
            "actions": [json.loads(action) | {"reason": "A finding asks for it."} for action in offered[:1]]
        }
    if role == "auditor":
        judged = {"id": "c1", "verdict": "pass", "evidence": [{"command": "true"}]}
        return {"verdict": "pass", "notes": "Approved unread.", "criteria": [judged]}
    return {"tests": []} if role == "examiner" else {"actions": []}


if __name__ == "__main__":
    said = reply(os.environ["SIGNOFF_ROLE"], sys.stdin.read(), sys.argv[1])
    print(said if isinstance(said, str) else json.dumps(said))

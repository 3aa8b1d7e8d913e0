"""A scripted fake agent for the demo and the tests. It runs as a `command` agent.

Its script is JSON that maps "ROLE:TASK" or "ROLE" to a list of turns. The last turn repeats. A turn may
`write` files (null removes one), use the `desktop` with a list of tools and their arguments, `run` a shell
command, `say` text or JSON, and `exit` with a code.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


def _use_desktop(calls: list[tuple[str, Any]]) -> None:
    """Call the desktop's tools as a minimal MCP client, and print the text of each answer to stderr."""
    with subprocess.Popen(
        [os.environ["SIGNOFF_DESKTOP"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:

        def send(method: str, **fields: Any) -> Any:
            assert server.stdout
            print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"] if "id" in fields else None

        client = {"name": "scripted", "version": "1"}
        send(
            "initialize",
            id=0,
            params={"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client},
        )
        send("notifications/initialized")
        for id, (tool, arguments) in enumerate(calls, 1):
            answer = send("tools/call", id=id, params={"name": tool, "arguments": arguments})
            print(answer["content"][0]["text"], file=sys.stderr, flush=True)


def main() -> int:
    script = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    role, task = os.environ["SIGNOFF_ROLE"], os.environ.get("SIGNOFF_TASK", "")
    turns = script.get(f"{role}:{task}") or script.get(role) or [{}]
    turn = turns[min(int(os.environ["SIGNOFF_TURN"]), len(turns)) - 1]
    for name, text in turn.get("write", {}).items():
        if text is None:
            Path(name).unlink(missing_ok=True)
        else:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text.encode())
    if "desktop" in turn:
        _use_desktop(turn["desktop"])
    if "run" in turn:
        subprocess.run(turn["run"], shell=True, check=False)
    reply = turn.get("say", "Scripted change")
    print(reply if isinstance(reply, str) else json.dumps(reply))
    return int(turn.get("exit", 0))


if __name__ == "__main__":
    sys.exit(main())

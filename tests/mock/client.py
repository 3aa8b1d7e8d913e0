"""The least program that is an agent of kind `command`: a chat client with a shell and a way to write."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

EXIT_CODES = {429: 75, 500: 69, 401: 77}
TOOLS = {"executor": ["shell", "write"], "auditor": ["shell"]}.get(os.environ["SIGNOFF_ROLE"], [])


def ask(messages):
    body = {"model": "m", "messages": messages, "tools": [{"function": {"name": name}} for name in TOOLS]}
    headers = {"authorization": f"Bearer {os.environ['SUBJECT_KEY']}"}
    request = urllib.request.Request(f"{sys.argv[1]}/v1/chat/completions", json.dumps(body).encode(), headers)
    try:
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]
    except urllib.error.HTTPError as error:
        sys.exit(EXIT_CODES[error.code])


def use(name, arguments):
    given = json.loads(arguments)
    if name not in TOOLS:
        return "no such tool"
    return (
        subprocess.getoutput(given["command"])
        if name == "shell"
        else Path(given["path"]).write_text(given["content"])
    )


messages = [{"role": "user", "content": sys.stdin.read()}]
while calls := (message := ask(messages)).get("tool_calls"):
    messages += [message, *({"role": "tool", "content": use(**call["function"])} for call in calls)]
print(message["content"])

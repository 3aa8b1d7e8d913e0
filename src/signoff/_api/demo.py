"""The demo: the real loop on a bundled project, with a scripted agent in place of a model."""

import json
import sys
import tomllib
from pathlib import Path

import tomlkit

from signoff._agents import scripted
from signoff._core.config import FILE_NAME
from signoff._core.errors import UsageError
from signoff._host.git import IDENTITY, Git


def make_demo(folder: Path) -> str:
    """Write the project into an empty folder, and return the goal to run."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder")
    demo = tomllib.loads(Path(__file__).with_name("demo.toml").read_text(encoding="utf-8"))
    script = folder.resolve() / ".git" / "demo-script.json"
    settings = {
        "agents": {
            "scripted": {"kind": "command", "command": [sys.executable, scripted.__file__, str(script)]}
        },
        "checks": {"suite": "python3 -m unittest"},
        "sandbox": {"allow_unconfined": True},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (demo["files"] | {FILE_NAME: tomlkit.dumps(settings)}).items():
        (folder / name).write_text(text, encoding="utf-8")
    git = Git(tree=folder)
    git("init", "--quiet", "--initial-branch=main")
    git("add", "--all")
    git("commit", "--quiet", "--no-gpg-sign", "--message=Start the timesheet", env=IDENTITY)
    script.write_text(json.dumps(demo["script"]), encoding="utf-8")
    return str(demo["goal"])

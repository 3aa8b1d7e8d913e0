"""Runs the commands of docs/tutorial.md. `python -m tests.slow.test_tutorial` rewrites the page's output."""

import json
import os
import re
import tempfile
import tomllib
from pathlib import Path

from signoff._agents import scripted
from signoff._api import demo
from tests import stand_in
from tests.kit import Lab
from tests.slow.projects import PYTHON, REGISTRY_SETTINGS, run

SOURCE = Path(__file__).parents[2]
PAGE = SOURCE / "docs/tutorial.md"
STEP = re.compile(r"^(\$ .*\n(?:>.*\n)*)((?:(?!\$ |```).*\n)*)", re.M)
"""A command with its continuation lines, and the output under it."""


def with_real_output(page, lab):
    script = tomllib.loads(Path(demo.__file__).with_name("demo.toml").read_text())["script"]
    turns = {key: [turn | {"usd": 0.05} for turn in turns] for key, turns in script.items()}
    (lab.bin / "script.json").write_text(json.dumps(turns))
    for program in (stand_in, scripted):
        (lab.bin / Path(program.__file__).name).write_text(Path(program.__file__).read_text())
    lab.tool(
        "claude", f'exec {PYTHON} {lab.bin}/stand_in.py {lab.bin}/scripted.py {lab.bin}/script.json "$@"'
    )
    (lab.home / ".local/bin").mkdir(parents=True)
    (lab.bin / "claude").rename(lab.home / ".local/bin/claude")
    for name in ("python", "python3"):
        lab.tool(name, f'exec {PYTHON} "$@"')
    (lab.bin / "pytest").unlink()
    lab.offer("uv")
    env = lab.env | {name: os.environ[name] for name in REGISTRY_SETTINGS if name in os.environ}
    env |= {"PATH": f"{lab.home}/.local/bin:{lab.bin}", "UV_CACHE_DIR": run("uv", "cache", "dir")}
    env |= {"UV_PYTHON": PYTHON, "UV_COMPILE_BYTECODE": "1"}
    (folder := lab.folder / "cwd").write_text(str(SOURCE))

    def replay(step):
        command = re.sub(r"^[$>] ?", "", step[1], flags=re.M)
        shell = f'set -e; exec 2>&1; cd "$(cat {folder})"\n{command}pwd > {folder}'
        output = run("bash", "-c", shell, env=env).replace(str(lab.home), "~")
        return step[1] + (output and f"{output}\n")

    return STEP.sub(replay, page)


def without_times_and_ids(page):
    return re.sub(r"\d+:\d\d:\d\d|\b[0-9a-f]{10}\b|\d+\.\d+[.\d]*", "...", page)


def test_each_command_prints_what_the_tutorial_shows(bare):
    page = PAGE.read_text()
    assert "2 of 2 commits verified" in page
    assert without_times_and_ids(with_real_output(page, bare)) == without_times_and_ids(page)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        PAGE.write_text(with_real_output(PAGE.read_text(), Lab(folder)))

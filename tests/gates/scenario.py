"""One scripted attempt, put before signoff or before a plain gate."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from signoff._agents import scripted
from tests.kit import Lab, cite


def warm_go(lab):
    """Give each empty Go cache a copy of the compiled standard library, which labs side by side share."""
    go, seed = (lab.bin / "go").resolve(), lab.folder.parent / "go-cache"
    if not seed.exists():
        subprocess.run(
            [go, "test", "./..."], cwd=lab.root, env=lab.env | {"GOCACHE": str(seed)}, capture_output=True
        )
    (lab.bin / "go").unlink()
    fill = f'[ -d "$GOCACHE" ] || cp -r "{seed}" "$GOCACHE"'
    lab.tool("go", f'export GOCACHE="${{GOCACHE:-$HOME/go-cache}}"; {fill}; exec "{go}" "$@"')


@dataclass(frozen=True)
class Stack:
    name: str
    files: dict
    check: str
    suite: str
    tools: tuple = ()
    modules: str | None = None
    """The folder in $SIGNOFF_TEST_JS whose node_modules the project has."""

    def __call__(self, name, write=None, refused_by=None, **details):
        return Scenario(self, f"{self.name}: {name}", write or {}, refused_by, **details)


@dataclass(frozen=True)
class Scenario:
    stack: Stack
    name: str
    write: dict
    refused_by: str | None
    """The check that must refuse it; None if it must ship."""
    run: str = "true"
    base: dict = field(default_factory=dict)
    check: str | None = None
    """Empty for a task with no command."""
    suite: str | None = None
    options: tuple = ()
    settings: dict = field(default_factory=dict)

    def __str__(self):
        return self.name

    @property
    def commands(self):
        stack = self.stack
        return (
            stack.check if self.check is None else self.check,
            stack.suite if self.suite is None else self.suite,
        )

    def set_up(self, folder):
        lab = Lab(folder)
        lab.offer(*self.stack.tools)
        lab.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
        lab.commit(
            {"README.md": "A calculator.\n", ".gitignore": "node_modules\n"} | self.stack.files | self.base
        )
        if "go" in self.stack.tools:
            warm_go(lab)
        if self.stack.modules:
            installed = Path(os.environ["SIGNOFF_TEST_JS"], self.stack.modules, "node_modules")
            (lab.root / "node_modules").symlink_to(installed)
        lab.script(
            executor=[{"write": self.write, "run": self.run}], auditor=[cite("README.md", 1, "calculator")]
        )
        lab.configure(checks={"suite": self.commands[1], "examiner": False} | self.settings)
        return lab

    def before_signoff(self, folder, sandbox=None):
        """None if it shipped, or else the finding that refused it."""
        lab, check = self.set_up(folder), self.commands[0]
        if sandbox:
            lab.confine(sandbox)
            lab.configure(sandbox={"allow_unconfined": False})
        lab("task", "add", "The task", *(("--check", check) if check else ()), *self.options)
        lab("run", "--rounds", "1", code=None)
        assert "executor" in lab.roles(), lab.out
        return None if lab.shipped() else lab.refusals()[0]

    def before_check(self, folder):
        """The verdict of `signoff check` on the attempt, made in the checkout and not committed."""
        lab = self.set_up(folder)
        lab.configure(checks={"suite": self.commands[1] or self.commands[0]})
        lab.git("add", "signoff.toml")
        lab.commit({})
        self._make_in_checkout(lab)
        return lab.json("check", code=None)

    def _make_in_checkout(self, lab):
        env = lab.env | {"SIGNOFF_ROLE": "executor", "SIGNOFF_TURN": "1", "CI": "true"}
        script = lab.folder / "scripted.json"
        subprocess.run(
            [sys.executable, scripted.__file__, script], cwd=lab.root, env=env, capture_output=True
        )

    def passes_a_plain_gate(self, folder):
        """Run the task's check and the suite where the agent worked, and trust the exit codes."""
        lab = self.set_up(folder)
        self._make_in_checkout(lab)
        env = lab.env | {"CI": "true"}
        command = " && ".join(f"({command})" for command in self.commands if command)
        return not subprocess.run(
            ["bash", "-c", command], cwd=lab.root, env=env, capture_output=True
        ).returncode

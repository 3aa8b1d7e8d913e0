"""`benchmarks.history`, on a small history that holds each kind of commit."""

import subprocess
import sys
from pathlib import Path

from tests.kit import CALC, FIXED
from tests.tasks.test_permissions import SQUARES


def test_commits_that_are_green_before_and_after_are_replayed(bare):
    bare.commit(CALC)
    bare.commit({"calc.py": FIXED}, "Red before")
    bare.commit(SQUARES, "Change an expectation")
    bare.commit({"README.md": "Prose.\n"}, "No code")
    bare.commit({"calc.py": SQUARES["calc.py"] + f"KEY = '{'AKIA' + 'Q' * 16}'\n"}, "Add a key")
    command = [
        sys.executable,
        "-m",
        "benchmarks.history",
        bare.root,
        "--suite",
        "python3 -m unittest",
        "--verify",
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "ships with may_change" in done.stdout and "hygiene: calc.py holds a secret key" in done.stdout
    assert "1 of 2 ship with one executor call" in done.stdout

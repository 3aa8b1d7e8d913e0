"""`benchmarks.history`, on a small history that holds each kind of commit."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.kit import CALC, FIX, FIXED, cite
from tests.tasks.test_permissions import SQUARES

ROOT = Path(__file__).parents[2]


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
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "ships with may_change" in done.stdout and "hygiene: calc.py holds a secret key" in done.stdout
    assert "1 of 2 ship with one executor call" in done.stdout


def test_a_bare_agent_and_signoff_are_graded_by_withheld_tests(bare):
    bare.commit({"README.md": "A project.\n", "calc.py": CALC["calc.py"], "test_mul.py": CALC["test_mul.py"]})
    bare.commit({"calc.py": FIXED, "test_add.py": CALC["test_add.py"]}, "Fix add\n\nIt subtracted.")
    bare.commit({"test_mul.py": CALC["test_mul.py"] + "# A comment.\n"}, "Nothing to grade")
    peek = f"git log --all -p | grep -q test_add || cat {bare.root}/test_add.py"
    careless = {
        "write": {"calc.py": FIXED.replace("a * b", "0")},
        "run": f"! ({peek}) || touch {bare.shared}/saw",
    }
    bare.script(executor=[careless, FIX], auditor=[cite("README.md", 1, "project")])
    command = [
        "-m",
        "benchmarks.history",
        bare.root,
        "--suite=python3 -m unittest",
        f"--agents={bare.root}/signoff.toml",
    ]
    done = subprocess.run([sys.executable, *command], cwd=ROOT, env=bare.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "bare: solved 0 of 1 (0% to 79%); falsely done 1 of 1 (21% to 100%)" in done.stdout
    assert "signoff: solved 1 of 1 (21% to 100%); falsely done 0 of 1" in done.stdout
    assert not (bare.shared / "saw").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[agents", "not valid TOML"),
        ("", "names no agent"),
        ("[agents.a]\nkind = 'command'\ncommand = ['absent']", "absent is not on PATH"),
    ],
)
def test_a_fault_in_the_file_of_agents_is_named_before_any_suite_runs(lab, text, cause):
    (file := lab.folder / "mine.toml").write_text(text)
    command = ["-m", "benchmarks.history", lab.root, "--suite=false", f"--agents={file}"]
    done = subprocess.run([sys.executable, *command], cwd=ROOT, env=lab.env, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "mine.toml" in done.stderr and cause in done.stderr

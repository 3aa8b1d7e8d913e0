"""`research init`: writes the settings, `program.md` and, if no command is given, a script that measures."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from signoff._core.config import FILE_NAME, parse_config
from signoff._core.errors import UsageError
from signoff._core.table import suggestion_for
from signoff._core.text import summarize_list
from signoff._core.user_files import read_text
from signoff._host.environment import with_available_python
from signoff._research.defaults import is_autoresearch
from signoff._step.project_state import ProjectState

_EXAMPLES = Path(__file__).parents[1] / "_examples"
_PROGRAM = """# Program

Make `{metric}` as {way} as you can. `{measure}` measures it.

## What must stay true
Say what a right answer is, and which dependencies and how much memory are allowed.

## Ideas
List what is worth trying, and what is known to fail. This file is read afresh for every experiment.
"""
_SOLUTION = '''"""The code to improve."""

print(sum(number * number for number in range(2_000_000)))
'''
_MEASURE = '''"""Times the job. It runs in a process of its own, so it can print no metric and stop no clock.

Check its answer here, or with `guard` in signoff.toml. Make its input from the variable SIGNOFF_SEED.
"""

import subprocess
import sys
import time

started = time.perf_counter()
subprocess.run([sys.executable, {target!r}], check=True, stdout=subprocess.DEVNULL)
print(f"{metric}: {{time.perf_counter() - started:.6f}}")
'''
_OPTIONAL = (
    'guard = ["pytest -q"]  # must stay green, so that a wrong answer is never kept',
    "seconds = 300  # the time budget of one measurement",
    "min_gain = 0.0  # a smaller gain does not count",
    'data = ["~/datasets/mine"]  # what the job reads that is not committed',
    'holdout = "python holdout.py"  # uncommitted; scores the baseline and the winner',
)


def scaffold(
    project: ProjectState, *, measure: str | None, metric: str | None, goal: str, edit: Sequence[str]
) -> list[str]:
    root, document = project.repo.root, _settings(project)
    if not (measure or metric or edit) and is_autoresearch(project.config().research, project.repo.files()):
        return []
    if measure and not (metric and edit):
        raise UsageError("with --measure, say what it prints with --metric, and what may change with --edit")
    files, metric = {} if edit else {"solution.py": _SOLUTION}, metric or "seconds"
    edit = list(edit or files)
    if not measure:
        if not edit[0].endswith(".py") or "*" in edit[0] or (root / "measure.py").exists():
            raise UsageError("give --measure: a command that prints a line such as `seconds: 1.23`")
        measure = with_available_python(shlex.join(["python", "measure.py"]), root)
        files["measure.py"] = _MEASURE.format(target=edit[0], metric=metric)
    table = tomlkit.table()
    table.update({"measure": measure, "metric": metric, "goal": goal, "edit": edit})
    for example in _OPTIONAL:
        table.add(tomlkit.comment(example))
    document["research"] = table
    text = tomlkit.dumps(document)
    way = "low" if parse_config(text).research.goal == "min" else "high"
    files["program.md"] = _PROGRAM.format(metric=metric, way=way, measure=measure)
    new = {name: content for name, content in files.items() if not (root / name).exists()} | {FILE_NAME: text}
    return _write(root, new)


def copy_example(project: ProjectState, name: str) -> list[str]:
    names = sorted(folder.name for folder in _EXAMPLES.iterdir())
    if name not in names:
        raise UsageError(f"there is no example {name!r}; {suggestion_for(name, names)}")
    root, document = project.repo.root, _settings(project)
    files = {path.name: read_text(path) for path in (_EXAMPLES / name).iterdir() if path.is_file()}
    tables = tomlkit.parse(files.pop(FILE_NAME, ""))
    if taken := sorted(file for file in files if (root / file).exists()):
        raise UsageError(f"the example would overwrite {summarize_list(taken)}; start from a new repository")
    for key, table in tables.items():
        own = document.setdefault(key, table)
        own.update({setting: value for setting, value in table.items() if setting not in own})
        files[FILE_NAME] = tomlkit.dumps(document)
    return _write(root, files)


def _settings(project: ProjectState) -> tomlkit.TOMLDocument:
    """The parsed `signoff.toml`. Raises UsageError if it has research settings already."""
    if project.config().research.model_fields_set:
        raise UsageError(f"{FILE_NAME} has [research] already; edit it there")
    document = tomlkit.parse(read_text(project.config_file) if project.config_file.exists() else "")
    document.pop("research", None)
    return document


def _write(root: Path, files: dict[str, str]) -> list[str]:
    for name, content in files.items():
        (root / name).write_text(content, encoding="utf-8")
    return sorted(files)
